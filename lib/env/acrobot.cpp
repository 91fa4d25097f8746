// Two hanging links with a motor at the joint between them, which must swing the tip one link's
// length above the pivot: Sutton and Barto (1998), section 11.3, in one Runge-Kutta step.
#include <numbers>

#include "lib/core/portable_math.h"
#include "lib/env/rules_group.h"

namespace rollq {
namespace {

struct Acrobot {
  /// The first link's angle from hanging, the second's from the first, and the rate of each.
  using State = std::array<double, 4>;

  static constexpr double kGravity = 9.8;
  static constexpr double kSeconds = 0.2;
  static constexpr double kMaxShoulderSpin = 4 * std::numbers::pi;
  static constexpr double kMaxElbowSpin = 9 * std::numbers::pi;

  static FlatSpace observation_space() {
    return symmetric_box({1, 1, 1, 1, kMaxShoulderSpin, kMaxElbowSpin});
  }

  static FlatSpace action_space() { return FlatSpace::discrete(3); }

  static State start(RandomStream& random) {
    State state;
    for (double& part : state) part = random.uniform(-0.1, 0.1);
    return state;
  }

  /// Solves M a = f for the accelerations. Each link has a length, mass and moment of inertia of 1,
  /// and its centre of mass halfway along, which gives the numbers here.
  static State rates(const State& state, double torque) {
    const auto [shoulder, elbow, shoulder_spin, elbow_spin] = state;
    const portable::SinCos bend = portable::sin_cos(elbow);
    const double m11 = 3.5 + bend.cos;
    const double m12 = 1.25 + 0.5 * bend.cos;
    const double m22 = 1.25;
    const double coupling = 0.5 * bend.sin;
    const double outer_weight = 0.5 * kGravity * portable::sin(shoulder + elbow);
    const double f1 = coupling * elbow_spin * (elbow_spin + 2 * shoulder_spin) -
                      1.5 * kGravity * portable::sin(shoulder) - outer_weight;
    const double f2 = torque - coupling * shoulder_spin * shoulder_spin - outer_weight;
    const double determinant = m11 * m22 - m12 * m12;
    return {shoulder_spin, elbow_spin, (m22 * f1 - m12 * f2) / determinant,
            (m11 * f2 - m12 * f1) / determinant};
  }

  static State moved(State state, const State& rate, double time) {
    for (std::size_t i = 0; i < state.size(); ++i) state[i] += time * rate[i];
    return state;
  }

  static Outcome advance(State& state, std::int32_t action) {
    const double torque = action - 1;
    const State k1 = rates(state, torque);
    const State k2 = rates(moved(state, k1, kSeconds / 2), torque);
    const State k3 = rates(moved(state, k2, kSeconds / 2), torque);
    const State k4 = rates(moved(state, k3, kSeconds), torque);
    for (std::size_t i = 0; i < state.size(); ++i) {
      state[i] += kSeconds / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i]);
    }
    auto& [shoulder, elbow, shoulder_spin, elbow_spin] = state;
    shoulder = std::remainder(shoulder, 2 * std::numbers::pi);
    elbow = std::remainder(elbow, 2 * std::numbers::pi);
    shoulder_spin = std::clamp(shoulder_spin, -kMaxShoulderSpin, kMaxShoulderSpin);
    elbow_spin = std::clamp(elbow_spin, -kMaxElbowSpin, kMaxElbowSpin);
    const bool high_enough = -portable::cos(shoulder) - portable::cos(shoulder + elbow) > 1;
    return {high_enough ? 0.0 : -1.0, high_enough};
  }

  static auto observe(const State& state) {
    const auto [shoulder, elbow, shoulder_spin, elbow_spin] = state;
    const portable::SinCos swing = portable::sin_cos(shoulder);
    const portable::SinCos bend = portable::sin_cos(elbow);
    return floats(swing.cos, swing.sin, bend.cos, bend.sin, shoulder_spin, elbow_spin);
  }
};

}  // namespace

Builtin acrobot_v1() { return builtin<Acrobot>("Acrobot-v1", 500); }

}  // namespace rollq
