// Steps lanes, and shares the time between inference and environment.
#pragma once

#include <algorithm>

#include "lib/core/clock.h"
#include "lib/rollout/usage.h"
#include "schema/fragment_generated.h"

namespace rollq {

/// A clock read costs about as much as one environment's step, so in a small group only some steps
/// are timed, and they give the proportion in which the whole time is split.
class TimedStepper {
 public:
  TimedStepper(std::size_t envs, bool greedy)
      : stride_(std::clamp<std::size_t>(128 / envs, 1, 16)), greedy_(greedy) {}

  template <class AnyLane>
  void step(AnyLane& lane, bool last_episodes) {
    const bool is_timed = --until_timed_ == 0;
    if (is_timed) until_timed_ = stride_;
    for (std::size_t part = 0; part < lane.parts(); ++part) {
      if (is_timed) {
        timed_step(lane, last_episodes);
      } else {
        lane.act(greedy_);
        lane.advance(last_episodes);
      }
    }
  }

  void report(wire::FragmentT& fragment) const {
    const double whole = seconds_since(start_);
    fragment.inference_seconds = whole * wall_.acting_share();
    fragment.env_seconds = whole - fragment.inference_seconds;
    const double used = thread_cpu_seconds() - start_cpu_;
    add_usage(fragment.usage, {.environment_cpu = used * (1 - cpu_.acting_share()),
                               .inference_cpu = used * cpu_.acting_share()});
  }

 private:
  /// A step that is shorter waits for nothing, and would notice reads of the processor's clock.
  static constexpr double kSlowStep = 50e-6;

  struct Split {
    double acting = 0;
    double whole = 1e-9;

    void add(double before, double between, double after) {
      acting += between - before;
      whole += after - before;
    }
    double acting_share() const { return acting / whole; }
  };

  struct Reading {
    double wall;
    double cpu;
  };

  Reading read() const {
    const double wall = seconds_since(start_);
    return {wall, is_slow_ ? thread_cpu_seconds() : wall};
  }

  template <class AnyLane>
  void timed_step(AnyLane& lane, bool last_episodes) {
    const Reading before = read();
    lane.act(greedy_);
    const Reading between = read();
    lane.advance(last_episodes);
    const Reading after = read();
    wall_.add(before.wall, between.wall, after.wall);
    cpu_.add(before.cpu, between.cpu, after.cpu);
    is_slow_ = after.wall - before.wall > kSlowStep;
  }

  std::size_t stride_;
  bool greedy_;
  std::size_t until_timed_ = 1;
  bool is_slow_ = true;
  Time start_ = Clock::now();
  double start_cpu_ = thread_cpu_seconds();
  Split wall_;
  Split cpu_;
};

}  // namespace rollq
