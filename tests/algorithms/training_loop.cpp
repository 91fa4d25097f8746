#include "tests/algorithms/training_loop.h"

#include <numeric>

#include "lib/backends/backend.h"
#include "lib/batch/replay.h"
#include "lib/batch/rows.h"
#include "lib/job/seat_model.h"
#include "lib/rollout/sampler.h"

namespace rollq {
namespace {

std::unique_ptr<wire::EnvironmentT> environment(const EnvSettings& settings) {
  auto env = std::make_unique<wire::EnvironmentT>();
  env->id = settings.id;
  env->params = settings.params;
  return env;
}

}  // namespace

TrainingLoop::TrainingLoop(const JobSettings& job, const BackendChoice& backend)
    : job_(job),
      seat_(only_seat(env_spec(job.env))),
      algorithm_(make_algorithm(job, seat_, backend)),
      policies_(job.rollout.lag + 1, algorithm_->policy()),
      actor_(make_actor(policies_.front().model, backend)),
      lane_states_(policies_.size() * job.rollout.lanes) {}

Columns TrainingLoop::sample() {
  const RolloutSettings& rollout = job_.rollout;
  const int set = batches_++ % (rollout.lag + 1);
  const Policy policy = decode_policy(encode_policy(policies_.front()));
  actor_->load(policy.weights);
  std::vector<Columns> parts;
  for (int lane = 0; lane < rollout.lanes; ++lane) {
    Bytes& state = lane_states_[set * rollout.lanes + lane];
    const int first = lane * rollout.envs / rollout.lanes;
    wire::RolloutT request;
    request.env = environment(job_.env);
    request.seed = job_.seed;
    request.first_env = set * rollout.envs + first;
    request.envs = (lane + 1) * rollout.envs / rollout.lanes - first;
    request.steps = rollout.steps;
    request.complete_episodes = rollout.batch_mode == BatchMode::complete_episodes;
    request.lane_state = state;
    const wire::FragmentT fragment = run_rollout(request, policy, *actor_, {});
    state = fragment.lane_state;
    check_rows(parts.emplace_back(decode_columns(fragment.rows)), seat_);
    std::ranges::copy(fragment.episode_returns, std::back_inserter(returns_));
  }
  return concatenate(parts);
}

Metrics TrainingLoop::learn(const Columns& rows) {
  Metrics metrics = algorithm_->update(rows, steps_);
  steps_ += std::ssize(rows.get<float>(row::kReward));
  policies_.pop_front();
  policies_.push_back(algorithm_->policy());
  return metrics;
}

double TrainingLoop::evaluate() {
  wire::EvaluationT request;
  request.env = environment(job_.env);
  request.seed = job_.seed;
  request.episodes = job_.evaluation.episodes;
  request.greedy = job_.evaluation.greedy;
  actor_->load(policies_.back().weights);
  const auto returns = run_evaluation(request, policies_.back(), *actor_, {}).episode_returns;
  return std::accumulate(returns.begin(), returns.end(), 0.0) / request.episodes;
}

void TrainingLoop::restart(const BackendChoice& backend) {
  const Bytes saved = encode_columns(algorithm_->save());
  const auto old = std::exchange(algorithm_, make_algorithm(job_, seat_, backend));
  algorithm_->load(decode_columns(saved));
  if (Replay* replay = algorithm_->replay()) replay->load(old->replay()->save());
}

}  // namespace rollq
