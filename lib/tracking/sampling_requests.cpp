#include "lib/tracking/sampling_requests.h"

#include "lib/env/environment.h"

namespace rollq {
namespace {

int first_env_of(const RolloutSettings& settings, int lane) {
  return static_cast<int>(std::int64_t{lane} * settings.envs / settings.lanes);
}

}  // namespace

int envs_in_lane(const RolloutSettings& settings, int lane) {
  return first_env_of(settings, lane + 1) - first_env_of(settings, lane);
}

wire::RolloutT rollout_request(const JobSettings& settings, std::int64_t batch, int lane,
                               Bytes lane_state) {
  const RolloutSettings& rollout = settings.rollout;
  const auto lane_set = static_cast<int>(batch % (rollout.lag + 1));
  wire::RolloutT request;
  request.env = environment_of(settings.env, batch * rollout.envs * rollout.steps);
  request.seed = static_cast<std::uint64_t>(settings.seed);
  request.first_env = lane_set * rollout.envs + first_env_of(rollout, lane);
  request.envs = envs_in_lane(rollout, lane);
  request.steps = rollout.steps;
  request.complete_episodes = rollout.batch_mode == BatchMode::complete_episodes;
  request.lane_state = std::move(lane_state);
  return request;
}

wire::EvaluationT evaluation_request(const JobSettings& settings) {
  wire::EvaluationT request;
  request.env = environment_of(settings.evaluation.env, kPastSchedules);
  request.env->first_number = (settings.rollout.lag + 1) * settings.rollout.envs;
  request.seed = static_cast<std::uint64_t>(settings.seed);
  request.episodes = settings.evaluation.episodes;
  request.greedy = settings.evaluation.greedy;
  return request;
}

}  // namespace rollq
