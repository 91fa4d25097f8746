#include "lib/rollout/evaluation_function.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/job/seat_model.h"

namespace rollq {
namespace {

std::optional<std::size_t> first_fitting_seat(const ModelSpec& model, const EnvSpec& spec) {
  for (std::size_t seat = 0; seat < spec.seats.size(); ++seat) {
    try {
      require_fit(model, spec.seats[seat]);
      return seat;
    } catch (const FormatError&) {
      continue;
    }
  }
  return std::nullopt;
}

/// `loaded` is null for a random policy. `noise` is shared by all of an evaluation's calls.
void answer_call(const PolicyCall& call, const Seat& seat, const LoadedPolicy* loaded,
                 RandomStream& noise) {
  if (!call.mask.empty() && !allows_some_action(seat.action, call.mask)) {
    throw Error("the evaluation function asked for an action where action_mask allows none");
  }
  if (loaded == nullptr) return pass_random_action(seat.action, call.mask, noise, call.action, 0);
  InferenceBatch inference(*loaded);
  inference.add(call.observation.bytes(), call.mask, call.memory, noise);
  inference.act(call.greedy);
  noise = inference.noise(0);
  std::ranges::copy(inference.memory(0), call.memory.begin());
  pass_action(seat.action, inference.action(0), call.action, 0);
}

}  // namespace

Metrics run_evaluation_function(const wire::EvaluationT& request, const SamplingTools& tools) {
  // Its host then waits in the pool, and the function runs in that one.
  const EnvSpec spec =
      tools.factory->make(*request.env, {request.seed, 0, 1}, tools.context)->spec();
  const PolicyMapping mapping(request.policy_mapping.get(), spec);
  RandomStream noise(derive_key(request.seed, Purpose::evaluation, 1));
  std::vector<CallablePolicy> policies;
  for (const wire::PlayerT& player : mapping.players()) {
    if (player.vacant || player.age > 1) continue;
    const LoadedPolicy* loaded = player.blob < 0 ? nullptr : &tools.policies[player.blob];
    std::optional<std::size_t> seat = mapping.seat_of(player.policy);
    if (!seat) seat = loaded == nullptr ? 0 : first_fitting_seat(loaded->policy->model, spec);
    if (!seat) continue;
    if (loaded != nullptr) require_fit(loaded->policy->model, spec.seats[*seat]);
    policies.push_back({player.policy, *seat,
                        loaded == nullptr ? 0 : memory_form_of(loaded->policy->model).size,
                        [&, loaded, place = *seat](const PolicyCall& call) {
                          answer_call(call, spec.seats[place], loaded, noise);
                          if (tools.on_step) tools.on_step();
                        }});
  }
  return tools.factory->evaluate(*request.env,
                                 {request.seed, request.episodes, request.greedy, policies,
                                  normalizers_of_task(mapping, tools.policies)},
                                 tools.context);
}

}  // namespace rollq
