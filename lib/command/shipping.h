// Sends a command's files to the broker.
#pragma once

#include <optional>

#include "lib/broker/broker.h"
#include "lib/command/command_settings.h"
#include "schema/common_generated.h"

namespace rollq {

/// Stores the files and their list where workers can read them, and returns the list's name;
/// nothing if there are no files. Throws UnavailableError, and can be repeated.
std::optional<wire::BlobRefT> ship_bundle(Broker& broker, const std::string& job,
                                          const Packed& packed);

/// Brings the files of a job that the first release stored to where workers now read them. Throws
/// UnavailableError, and can be repeated.
void migrate_bundle(Broker& broker, const std::string& job, const wire::BlobRefT& bundle);

/// Migrates the files of a command, if it is of that release and has files.
inline void migrate_command(Broker& broker, const wire::CommandT& command) {
  if (command.secret.empty() && command.bundle)
    migrate_bundle(broker, command.job, *command.bundle);
}

/// The files under `base` that the command names and that were not shipped, which is why most
/// commands work in a shell and not on a worker.
std::vector<std::string> files_left_behind(const CommandSettings& settings, const Packed& packed,
                                           const std::filesystem::path& base);

/// The blob that holds one of a file bundle's files.
wire::BlobRefT blob_of_file(const wire::FileBundleT& bundle, std::size_t index);

}  // namespace rollq
