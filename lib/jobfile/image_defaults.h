// The network that a policy gets by default if it sees images, whatever its algorithm.
#pragma once

#include <string>
#include <vector>

#include "lib/core/settings.h"
#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// The keys of [model], and of each policy's model, that images may yet decide.
std::vector<std::string> open_network_keys(const JobSettings& job, const SettingKeys& keys);

/// As KEY = VALUE, for those of the `open` keys that the images of `spec` decide. `start` holds the
/// weights that the job starts from, or is null.
std::vector<std::string> network_defaults(const JobSettings& job, const EnvSpec& spec,
                                          const std::vector<std::string>& open,
                                          const Checkpoint* start);

}  // namespace rollq
