#include "producer/drivers/sampling_requests.h"

#include "lib/core/random.h"
#include "lib/core/wire.h"
#include "lib/env/environment.h"
#include "lib/job/policies.h"

namespace rollq {
namespace {

/// Each checkpoint holds the lanes' histories.
constexpr std::int64_t kMaxHistoryOfJob = std::int64_t{256} << 20;

int first_env_of(const RolloutSettings& settings, int lane) {
  return static_cast<int>(std::int64_t{lane} * settings.envs / settings.lanes);
}

std::unique_ptr<wire::PolicyMappingT> policy_mapping_of(
    const JobSettings& settings, std::int64_t updates,
    const std::vector<AgentMapping>& agent_mappings) {
  auto policy_mapping = std::make_unique<wire::PolicyMappingT>();
  int blobs = 0;
  for (const PolicySlot& slot : policy_slots(settings, updates)) {
    wire::PlayerT& player = *policy_mapping->players.emplace_back(boxed(wire::PlayerT()));
    player.policy = slot.policy;
    player.blob = slot.section.empty() ? -1 : blobs++;
    player.trains = slot.trains;
    player.age = slot.age;
    player.vacant = slot.is_vacant;
    player.is_function = slot.is_function;
  }
  for (const AgentMapping& agent_mapping : agent_mappings) {
    wire::AgentMappingT& sent =
        *policy_mapping->agent_mappings.emplace_back(boxed(wire::AgentMappingT()));
    for (const auto& [agent, policies] : agent_mapping) {
      wire::AgentPoliciesT& entry = *sent.agents.emplace_back(boxed(wire::AgentPoliciesT()));
      entry.agent = agent;
      entry.policies = policies;
    }
  }
  return policy_mapping;
}

bool names_policies(const JobSettings& settings) {
  return !settings.policies.empty() || !settings.agents.empty();
}

std::unique_ptr<wire::PolicyMappingT> evaluation_policies(const JobSettings& settings,
                                                          std::int64_t updates) {
  const bool is_named = names_policies(settings) || !settings.evaluation.agents.empty() ||
                        !settings.evaluation.env.function.empty();
  return is_named ? policy_mapping_of(settings, updates, evaluation_agents(settings)) : nullptr;
}

}  // namespace

std::unique_ptr<wire::PolicyMappingT> training_policies(const JobSettings& settings,
                                                        std::int64_t updates) {
  if (!names_policies(settings)) return nullptr;
  return policy_mapping_of(settings, updates, training_agents(settings));
}

PolicyMapping training_mapping(const JobSettings& settings, const EnvSpec& spec) {
  return {training_policies(settings).get(), spec};
}

PolicyMapping evaluation_mapping(const JobSettings& settings, const EnvSpec& spec) {
  return {evaluation_policies(settings, 0).get(), spec};
}

bool pins_lanes(const JobSettings& settings) {
  // Between complete episodes no state is saved.
  const bool is_saved =
      settings.env.save_state && settings.rollout.batch_mode == BatchMode::truncate_episodes;
  return !is_offline(settings) && is_hosted(settings.env) && !is_saved;
}

int envs_in_lane(const RolloutSettings& settings, int lane) {
  return first_env_of(settings, lane + 1) - first_env_of(settings, lane);
}

wire::RolloutT rollout_request(const JobSettings& settings, std::int64_t batch, int lane,
                               Bytes lane_state, std::int64_t steps) {
  const RolloutSettings& rollout = settings.rollout;
  const auto lane_set = static_cast<int>(batch % (rollout.lag + 1));
  wire::RolloutT request;
  // Batches of complete episodes are longer than they were asked to be, often many times.
  const std::int64_t asked = batch * rollout.envs * rollout.steps;
  request.env =
      environment_of(settings.env, settings.env.first_release ? asked : std::max(asked, steps));
  request.seed = static_cast<std::uint64_t>(settings.seed);
  request.first_env = lane_set * rollout.envs + first_env_of(rollout, lane);
  request.envs = envs_in_lane(rollout, lane);
  request.steps = rollout.steps;
  request.complete_episodes = rollout.batch_mode == BatchMode::complete_episodes;
  request.lane_state = std::move(lane_state);
  request.policy_mapping =
      training_policies(settings, std::max<std::int64_t>(batch - rollout.lag, 0));
  request.recorded = !rollout.record.empty();
  request.pinned = pins_lanes(settings);
  if (request.pinned) {
    request.turn = batch / (rollout.lag + 1);
    request.history_limit = kMaxHistoryOfJob / (std::int64_t{rollout.lanes} * (rollout.lag + 1));
  }
  return request;
}

RolloutSettings planned_rollout(const JobSettings& settings) {
  RolloutSettings rollout = settings.rollout;
  if (!sends_gradients(settings)) return rollout;
  const int sets = std::exchange(rollout.lag, 0) + 1;
  rollout.envs *= sets;
  rollout.lanes *= sets;
  return rollout;
}

wire::RolloutT gradient_request(const JobSettings& settings, const LaneTurn& turn,
                                Bytes lane_state) {
  wire::RolloutT request =
      rollout_request(settings, turn.updates, turn.lane, std::move(lane_state));
  request.env = environment_of(settings.env, turn.steps);
  if (request.pinned) request.turn = turn.turn;
  const WorkerGradients loss = settings.algorithm->needs().worker_gradients.value();
  wire::LearningT& learning = *(request.learning = boxed(wire::LearningT()));
  learning.gamma = settings.train.gamma;
  learning.gae_lambda = loss.gae_lambda;
  learning.reward_scale = settings.train.reward_scale;
  learning.value_loss = static_cast<float>(loss.value_loss);
  learning.entropy = static_cast<float>(settings.train.entropy.at(turn.steps));
  learning.keeps_rows = !settings.rollout.record.empty();
  return request;
}

wire::RolloutT collection_request(const JobSettings& settings, const Collection& collection,
                                  std::int64_t task) {
  const std::int64_t first = task * settings.rollout.envs;
  wire::RolloutT request;
  request.env = environment_of(settings.env, kPastSchedules);
  // Episodes that neither training nor an evaluation has seen.
  request.seed = derive_key(static_cast<std::uint64_t>(settings.seed), Purpose::evaluation, 1);
  request.first_env = static_cast<int>(first);
  request.envs =
      static_cast<int>(std::min<std::int64_t>(settings.rollout.envs, collection.episodes - first));
  request.steps = 1;
  request.complete_episodes = true;
  request.greedy = collection.greedy;
  request.recorded = true;
  request.policy_mapping = training_policies(settings, collection.policies.updates);
  return request;
}

wire::EvaluationT evaluation_request(const JobSettings& settings, std::int64_t updates) {
  wire::EvaluationT request;
  request.env = environment_of(settings.evaluation.env, kPastSchedules);
  request.env->first_number = (settings.rollout.lag + 1) * settings.rollout.envs;
  request.seed = static_cast<std::uint64_t>(settings.seed);
  request.episodes = settings.evaluation.episodes;
  request.greedy = settings.evaluation.greedy;
  request.policy_mapping = evaluation_policies(settings, updates);
  return request;
}

}  // namespace rollq
