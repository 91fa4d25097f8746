// A linear policy that plays without a back end, and requests for it.
#pragma once

#include <string>
#include <vector>

#include "lib/env/registry.h"
#include "lib/job/seat_model.h"
#include "lib/rollout/sampler.h"

namespace rollq {

class LinearActor final : public Actor {
 public:
  explicit LinearActor(const Policy& policy) : spec_(policy.model), weights_(policy.weights) {}

  void load(const Columns& weights) override { weights_ = weights; }

  void act(const ActorInput& in, const ActorOutput& out) override {
    const auto matrix = weights_.get<float>("actor.0.weight");
    std::vector<float> outputs(out.log_probs.size() * spec_.outputs());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::size_t row = i / spec_.outputs();
      const std::size_t output = i % spec_.outputs();
      for (int input = 0; input < spec_.input().size; ++input) {
        outputs[i] += matrix[output * spec_.input().size + input] *
                      in.observations[row * spec_.input().size + input];
      }
    }
    const Column* log_std = weights_.find("actor.log_std");
    choose_actions(spec_, outputs,
                   log_std == nullptr ? std::span<const float>() : log_std->as<float>(), in, out);
  }

 private:
  ModelSpec spec_;
  Columns weights_;
};

/// Five environments with a time limit of 20 steps, under a filter and seeded weights.
struct Playing {
  explicit Playing(const std::string& id)
      : env{id, R"({"max_episode_steps": 20})"}, seat(only_seat(env_spec(env))) {
    policy.model = model_for(seat, {.hidden = {}}, /*critic=*/false);
    policy.weights = initial_weights(policy.model, 1);
    Column matrix = policy.weights.at("actor.0.weight");
    for (float& weight : matrix.as<float>()) weight *= 50;
    policy.filter.mean.assign(seat.observation.size(), 0.25F);
    policy.filter.scale.assign(seat.observation.size(), 2);
    address(request);
    request.first_env = 3;
    request.envs = 5;
    request.steps = 60;
  }

  template <class Request>
  void address(Request& message) const {
    message.env = std::make_unique<wire::EnvironmentT>();
    message.env->id = env.id;
    message.env->params = env.params;
    message.seed = 11;
  }

  wire::FragmentT roll(const OnStep& on_step = {}) const {
    LinearActor actor(policy);
    return run_rollout(request, policy, actor, on_step);
  }

  /// Rolls, and makes the request go on from there.
  Columns next_rows() {
    const wire::FragmentT fragment = roll();
    request.lane_state = fragment.lane_state;
    return decode_columns(fragment.rows);
  }

  wire::FragmentT evaluate(int episodes, bool greedy) const {
    wire::EvaluationT evaluation;
    address(evaluation);
    evaluation.episodes = episodes;
    evaluation.greedy = greedy;
    LinearActor actor(policy);
    return run_evaluation(evaluation, policy, actor, {});
  }

  EnvSettings env;
  Seat seat;
  Policy policy;
  wire::RolloutT request;
};

}  // namespace rollq
