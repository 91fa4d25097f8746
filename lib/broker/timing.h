// How long the programs wait for each other and for the broker.
#pragma once

#include <algorithm>

#include "lib/core/clock.h"

namespace rollq {

/// Every time-out derives from the lease.
struct Timing {
  /// How long the holder of a task or job may be silent before it goes to another.
  Duration lease = std::chrono::seconds(10);

  Duration heartbeat() const { return lease / 10; }
  Duration renewal() const { return lease / 3; }
  /// Without a heartbeat for so long, a worker or learner counts as gone.
  Duration silence() const { return lease / 2; }
  /// For an answer from the broker. A short lease does not make a busy broker any faster.
  Duration request() const { return std::max<Duration>(lease / 2, std::chrono::seconds(2)); }
  /// How long a transfer's messages may queue on a link.
  Duration queueing() const { return request() / 5; }
  /// Between repeats of a reason for waiting.
  Duration reminder() const { return lease * 3; }

  /// With the lease that ROLLQ_LEASE gives, if it is set. Throws InputError.
  static Timing from_environment();
};

}  // namespace rollq
