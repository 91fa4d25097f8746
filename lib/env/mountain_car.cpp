// A car too weak to climb out of a valley without swinging first: Moore (1990).
#include "lib/core/portable_math.h"
#include "lib/env/rules_group.h"

namespace rollq {
namespace {

struct Valley {
  /// Position and velocity.
  using State = std::array<double, 2>;

  static constexpr double kLeftWall = -1.2;
  static constexpr double kRightEnd = 0.6;
  static constexpr double kMaxSpeed = 0.07;

  static FlatSpace observation_space() {
    return FlatSpace::box({kLeftWall, -kMaxSpeed}, {kRightEnd, kMaxSpeed});
  }

  static State start(RandomStream& random) { return {random.uniform(-0.6, -0.4), 0}; }

  /// Returns whether the car has reached `goal`.
  static bool drive(State& state, double thrust, double goal) {
    auto& [position, velocity] = state;
    const double slope = 0.0025 * portable::cos(3 * position);
    velocity = std::clamp(velocity + (thrust - slope), -kMaxSpeed, kMaxSpeed);
    position = std::clamp(position + velocity, kLeftWall, kRightEnd);
    if (position == kLeftWall) velocity = std::max(velocity, 0.0);
    return position >= goal && velocity >= 0;
  }

  static auto observe(const State& state) { return floats(state[0], state[1]); }
};

struct MountainCar : Valley {
  static FlatSpace action_space() { return FlatSpace::discrete(3); }

  static Outcome advance(State& state, std::int32_t action) {
    return {-1, drive(state, 0.001 * (action - 1), 0.5)};
  }
};

struct ContinuousMountainCar : Valley {
  static FlatSpace action_space() { return symmetric_box({1}); }

  static Outcome advance(State& state, std::span<const float> action) {
    const double throttle = action[0];
    const bool arrived = drive(state, 0.0015 * std::clamp(throttle, -1.0, 1.0), 0.45);
    return {(arrived ? 100 : 0) - 0.1 * throttle * throttle, arrived};
  }
};

}  // namespace

Builtin mountain_car_v0() { return builtin<MountainCar>("MountainCar-v0", 200); }

Builtin mountain_car_continuous_v0() {
  return builtin<ContinuousMountainCar>("MountainCarContinuous-v0", 999);
}

}  // namespace rollq
