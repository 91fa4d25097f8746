// Reads the checkpoints that model.init_from names.
#pragma once

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// A checkpoint with the weights that each policy starts from, under that policy's own name. Empty
/// if none has an init_from. Throws InputError if one cannot be read.
std::optional<Checkpoint> read_init_from(const JobSettings& job);

}  // namespace rollq
