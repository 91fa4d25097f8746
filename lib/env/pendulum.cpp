// A uniform rod of unit mass and length, to be swung upright and held there by a weak motor.
#include <numbers>

#include "lib/core/portable_math.h"
#include "lib/env/rules_group.h"

namespace rollq {
namespace {

struct Pendulum {
  /// The angle from upright, and its rate.
  using State = std::array<double, 2>;

  static constexpr double kGravity = 10;
  static constexpr double kSeconds = 0.05;
  static constexpr double kMaxSpin = 8;
  static constexpr double kMaxTorque = 2;

  static FlatSpace observation_space() { return symmetric_box({1, 1, kMaxSpin}); }

  static FlatSpace action_space() { return symmetric_box({kMaxTorque}); }

  static State start(RandomStream& random) {
    return {random.uniform(-std::numbers::pi, std::numbers::pi), random.uniform(-1, 1)};
  }

  static Outcome advance(State& state, std::span<const float> action) {
    auto& [angle, spin] = state;
    const double torque = std::clamp<double>(action[0], -kMaxTorque, kMaxTorque);
    const double cost = angle * angle + 0.1 * spin * spin + 0.001 * torque * torque;
    // The rod's moment of inertia about its end is 1/3, and its weight acts halfway along.
    const double spin_rate = 3 * (0.5 * kGravity * portable::sin(angle) + torque);
    spin = std::clamp(spin + kSeconds * spin_rate, -kMaxSpin, kMaxSpin);
    angle += kSeconds * spin;
    if (std::abs(angle) > std::numbers::pi) angle -= std::copysign(2 * std::numbers::pi, angle);
    return {-cost, false};
  }

  static auto observe(const State& state) {
    const auto [sine, cosine] = portable::sin_cos(state[0]);
    return floats(cosine, sine, state[1]);
  }
};

}  // namespace

Builtin pendulum_v1() { return builtin<Pendulum>("Pendulum-v1", 200); }

}  // namespace rollq
