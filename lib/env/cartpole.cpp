// A pole hinged on a cart that is pushed left or right: Barto, Sutton and Anderson (1983), without
// friction, in Euler steps.
#include <limits>
#include <numbers>

#include "lib/core/portable_math.h"
#include "lib/env/rules_group.h"

namespace rollq {
namespace {

struct CartPole {
  /// The cart's position and velocity; the pole's angle from upright and its rate.
  using State = std::array<double, 4>;

  static constexpr double kGravity = 9.8;
  static constexpr double kPoleMass = 0.1;
  static constexpr double kTotalMass = 1 + kPoleMass;
  static constexpr double kHalfLength = 0.5;
  static constexpr double kPush = 10;
  static constexpr double kSeconds = 0.02;
  static constexpr double kTrackEnd = 2.4;
  static constexpr double kFallen = 12 * std::numbers::pi / 180;

  static FlatSpace observation_space() {
    constexpr float kAny = std::numeric_limits<float>::infinity();
    return symmetric_box({2 * kTrackEnd, kAny, 2 * kFallen, kAny});
  }

  static FlatSpace action_space() { return FlatSpace::discrete(2); }

  static State start(RandomStream& random) {
    State state;
    for (double& part : state) part = random.uniform(-0.05, 0.05);
    return state;
  }

  static Outcome advance(State& state, std::int32_t action) {
    constexpr double kPoleShare = kPoleMass / kTotalMass;
    auto& [position, velocity, angle, spin] = state;
    const auto [sine, cosine] = portable::sin_cos(angle);
    const double drive =
        (2 * action - 1) * (kPush / kTotalMass) + kPoleShare * kHalfLength * spin * spin * sine;
    const double spin_rate = (kGravity * sine - drive * cosine) /
                             (kHalfLength * (4.0 / 3 - kPoleShare * cosine * cosine));
    const double acceleration = drive - kPoleShare * kHalfLength * spin_rate * cosine;
    position += kSeconds * velocity;
    velocity += kSeconds * acceleration;
    angle += kSeconds * spin;
    spin += kSeconds * spin_rate;
    return {1, std::abs(position) > kTrackEnd || std::abs(angle) > kFallen};
  }

  static auto observe(const State& state) { return floats(state[0], state[1], state[2], state[3]); }
};

}  // namespace

Builtin cartpole_v0() { return builtin<CartPole>("CartPole-v0", 200); }
Builtin cartpole_v1() { return builtin<CartPole>("CartPole-v1", 500); }

}  // namespace rollq
