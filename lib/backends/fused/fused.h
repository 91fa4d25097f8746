// Actors and trainers for MLPs on a CPU, in Highway kernels chosen at run time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/model/actor.h"
#include "lib/model/trainer.h"

namespace rollq::fused {

/// The instruction sets that this build and processor share, best first.
std::vector<std::string> instruction_sets();

/// `instruction_set` is one of the above, or empty for the default. That is the one which the
/// environment variable ROLLQ_INSTRUCTION_SET names, or else the best.
std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const std::string& instruction_set = "");
std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, int threads,
                                      const std::string& instruction_set = "");

/// Names for users, which are equal wherever the bits are. `most_rows` is the most that the trainer
/// is given at a time.
std::string actor_arithmetic(const std::string& instruction_set = "");
std::string trainer_arithmetic(const ModelSpec& spec, std::size_t most_rows,
                               const std::string& instruction_set = "");

}  // namespace rollq::fused
