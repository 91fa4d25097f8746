// Makes a group of single-agent environments out of the rules of one, adding the time limit,
// restarts, save and load. The rules are a struct such as the one in cartpole.cpp:
//
//   using State = std::array<double, N>;     all that changes during an episode
//   FlatSpace observation_space(), action_space()
//   State start(RandomStream&)
//   Outcome advance(State&, Action)          std::int32_t, or std::span<const float> for a box
//   std::array<float, M> observe(const State&)
//
// Optionally also a constructor from EnvParams, and `void before_group_step()`.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>

#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/env/builtins.h"

namespace rollq {

struct Outcome {
  double reward = 0;
  bool terminated = false;
};

template <class Rules>
class RulesGroup final : public EnvGroup {
 public:
  RulesGroup(const std::string& id, const EnvParams& params, std::size_t envs)
      : rules_(make_rules(params)),
        spec_{id, {{"agent", rules_.observation_space(), rules_.action_space()}}, true},
        time_limit_(static_cast<std::int32_t>(params.at("max_episode_steps"))),
        states_(envs),
        elapsed_(envs) {}

  const EnvSpec& spec() const override { return spec_; }

  void reset(std::span<const std::uint64_t> seeds, EnvOutput& out) override {
    if (seeds.size() != states_.size()) {
      throw Error(fmt::format("{} seeds for {} environments", seeds.size(), states_.size()));
    }
    for (std::size_t env = 0; env < states_.size(); ++env) start(env, seeds[env]);
    show_all(out);
  }

  void step(const EnvActions& actions, EnvOutput& out) override {
    if constexpr (requires { rules_.before_group_step(); }) rules_.before_group_step();
    SeatOutput& seat = out.seats.front();
    const auto chosen = actions.seats.front().as<ActionElement>();
    const auto observations = seat.observations.as<float>();
    for (std::size_t env = 0; env < states_.size(); ++env) {
      Outcome outcome;
      bool ended = false;
      if (actions.stepping[env] != 0) {
        outcome = rules_.advance(states_[env], action_of(chosen, env));
        ended = ++elapsed_[env] == time_limit_ || outcome.terminated;
      }
      seat.rewards[env] = static_cast<float>(outcome.reward);
      seat.terminated[env] = outcome.terminated;
      seat.truncated[env] = ended && !outcome.terminated;
      out.restarted[env] = ended;
      if (ended) {
        show(env, seat.final_observations.as<float>());
        start(env, actions.next_seeds[env]);
      }
      if (actions.stepping[env] != 0) show(env, observations);
    }
  }

  Columns save() const override {
    Columns saved;
    saved.set("id", Column::of(bytes_of(spec_.id)));
    saved.set("elapsed", Column::of(elapsed_));
    auto next = saved.add<double>("state", state_shape()).begin();
    for (const State& state : states_) next = std::ranges::copy(state, next).out;
    return saved;
  }

  void load(const Columns& saved, EnvOutput& out) override {
    const std::string_view id = text_of(saved.get<std::uint8_t>("id"));
    if (id != spec_.id) {
      throw FormatError(fmt::format("a saved state of {:.80} does not fit {}", id, spec_.id));
    }
    const auto values = saved.get<double>("state", state_shape());
    const auto elapsed = saved.get<std::int32_t>("elapsed", {state_shape().front()});
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); }) ||
        !std::ranges::all_of(elapsed,
                             [&](int steps) { return steps >= 0 && steps < time_limit_; })) {
      throw FormatError(
          fmt::format("a saved state of {} is not finite, or is outside its time limit of {} steps",
                      spec_.id, time_limit_));
    }
    for (std::size_t env = 0; env < states_.size(); ++env) {
      std::ranges::copy(values.subspan(env * kStateSize, kStateSize), states_[env].begin());
    }
    std::ranges::copy(elapsed, elapsed_.begin());
    show_all(out);
  }

 private:
  using State = typename Rules::State;
  static constexpr std::size_t kStateSize = std::tuple_size_v<State>;
  static constexpr bool kDiscrete = requires(Rules rules, State state) { rules.advance(state, 0); };
  using ActionElement = std::conditional_t<kDiscrete, std::int32_t, float>;

  static Rules make_rules(const EnvParams& params) {
    if constexpr (std::constructible_from<Rules, const EnvParams&>) {
      return Rules(params);
    } else {
      return Rules();
    }
  }

  Shape state_shape() const { return {std::ssize(states_), std::int64_t{kStateSize}}; }

  auto action_of(std::span<const ActionElement> all, std::size_t env) const {
    const FlatSpace& space = spec_.seats.front().action;
    if constexpr (kDiscrete) {
      if (all[env] < 0 || all[env] >= space.choices) {
        throw Error(fmt::format("{} is no action of {}, which takes {}", all[env], spec_.id,
                                space.describe()));
      }
      return all[env];
    } else {
      return all.subspan(env * space.low.size(), space.low.size());
    }
  }

  void start(std::size_t env, std::uint64_t seed) {
    RandomStream random(seed);
    states_[env] = rules_.start(random);
    elapsed_[env] = 0;
  }

  void show(std::size_t env, std::span<float> rows) const {
    const auto observation = rules_.observe(states_[env]);
    for (std::size_t i = 0; i < observation.size(); ++i) {
      rows[env * observation.size() + i] = observation[i];
    }
  }

  void show_all(EnvOutput& out) const {
    SeatOutput& seat = out.seats.front();
    for (std::size_t env = 0; env < states_.size(); ++env) {
      show(env, seat.observations.as<float>());
      seat.acts[env] = 1;
      seat.rewards[env] = 0;
      seat.terminated[env] = seat.truncated[env] = out.restarted[env] = 0;
    }
  }

  Rules rules_;
  EnvSpec spec_;
  std::int32_t time_limit_;
  std::vector<State> states_;
  std::vector<std::int32_t> elapsed_;
};

/// An observation from double-precision parts.
template <class... Parts>
std::array<float, sizeof...(Parts)> floats(Parts... parts) {
  return {static_cast<float>(parts)...};
}

/// A box from -high to high.
inline FlatSpace symmetric_box(std::vector<float> high) {
  std::vector<float> low = high;
  for (float& bound : low) bound = -bound;
  return FlatSpace::box(std::move(low), std::move(high));
}

/// The registry's entry for `Rules`, which takes `max_episode_steps` besides its own `parameters`.
template <class Rules>
Builtin builtin(std::string id, double time_limit, std::vector<EnvParameter> parameters = {}) {
  parameters.push_back({"max_episode_steps", time_limit, 1, 1e9, true,
                        "Steps after which an episode is truncated."});
  return {std::move(id), std::move(parameters),
          [](const std::string& name, const EnvParams& params,
             std::size_t envs) -> std::unique_ptr<EnvGroup> {
            return std::make_unique<RulesGroup<Rules>>(name, params, envs);
          }};
}

}  // namespace rollq
