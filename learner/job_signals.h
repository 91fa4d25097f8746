// What can reach a job's update loop.
#pragma once

#include <variant>

#include "lib/core/mailbox.h"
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
    /// It is another learner's now, or nobody's.
    lost,
  };

  Kind kind = Kind::done;
  std::string detail;
};

using JobSignal = std::variant<Batch, Evaluated, EnvSpec, Ending>;
using JobInbox = Mailbox<JobSignal>;

}  // namespace rollq
