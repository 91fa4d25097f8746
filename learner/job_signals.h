// What can reach a job's update loop.
#pragma once

#include <variant>

#include "lib/core/mailbox.h"
#include "lib/core/memory.h"
#include "lib/hosted/env_factory.h"
#include "producer/drivers/rollout_driver.h"

namespace rollq {

/// Why a job's process stops.
struct Ending {
  enum class Kind : std::uint8_t {
    /// A key of [stop] was reached, which `detail` names.
    done,
    failed,
    cancelled,
    /// Its learner is stopping, and another may go on.
    released,
    /// Its learner lacks the memory, as `detail` says, and a larger one may go on.
    set_aside,
    /// The process of its Python code has died, and it may go on from a checkpoint.
    crashed,
    /// It is another learner's now, or nobody's.
    lost,
  };

  Kind kind = Kind::done;
  std::string detail;
};

/// `what` is what was being made, in case that was too large.
inline Ending ending_by(const std::exception& error, std::string_view what) {
  // Its next try has more of the GPU to itself.
  if (dynamic_cast<const EnvFault*>(&error) != nullptr || is_out_of_gpu_memory(error))
    return {Ending::Kind::crashed, explain(error, what)};
  return {is_out_of_memory(error) ? Ending::Kind::set_aside : Ending::Kind::failed,
          explain(error, what)};
}

using JobSignal = std::variant<Batch, Evaluated, EnvSpec, Ending>;
using JobInbox = Mailbox<JobSignal>;

}  // namespace rollq
