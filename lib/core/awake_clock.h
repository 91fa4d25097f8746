// A stopwatch for stalls and time-outs, which must not count the time that a process was frozen.
#pragma once

#include <utility>

#include "lib/core/clock.h"

namespace rollq {

/// A scheduler that suspends a job, or a host that pauses a virtual machine, sends no notice. So a
/// gap between two readings that is far longer than their period counts as one period.
class AwakeClock {
 public:
  /// It is to be read at least once in each `period`.
  explicit AwakeClock(Duration period) : period_(period) {}

  /// Since it was made or restarted.
  Duration elapsed(Time now = Clock::now()) {
    const Duration gap = now - std::exchange(read_, now);
    return elapsed_ += gap > kPeriodsInFreeze * period_ ? period_ : gap;
  }

  void restart(Time now = Clock::now()) {
    read_ = now;
    elapsed_ = {};
  }

 private:
  static constexpr int kPeriodsInFreeze = 5;

  Duration period_;
  Time read_ = Clock::now();
  Duration elapsed_{};
};

}  // namespace rollq
