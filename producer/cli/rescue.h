// Saves a local run's results when their own folder cannot be written, since its private broker
// has the only copy and ends with the command.
#pragma once

#include "producer/cli/client.h"

namespace rollq {

bool is_failure_to_write(const std::exception& error);

/// Has `fetch` write the job's results in a new folder under TMPDIR, and waits aloud until that
/// works. Throws Error with `cause` and where they are.
[[noreturn]] void rescue(Client& client, const std::string& job, const std::string& cause,
                         const std::function<void(const std::filesystem::path&)>& fetch);

}  // namespace rollq
