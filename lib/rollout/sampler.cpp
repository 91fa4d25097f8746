#include "lib/rollout/sampler.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/core/clock.h"
#include "lib/core/error.h"
#include "lib/env/registry.h"
#include "lib/rollout/lane.h"
#include "lib/rollout/rows.h"
#include "lib/rollout/seat_model.h"

namespace rollq {
namespace {

/// As many as row::kEpisode has room for.
constexpr std::int64_t kMaxJobEnvs = (std::int64_t{1} << (63 - row::kEpisodeCountBits)) - 1;
constexpr std::int64_t kMaxLaneEnvs = 1 << 20;
constexpr std::int64_t kEvaluationGroup = 256;

/// Steps lanes and shares the time between inference and environment. A clock read costs about as
/// much as one environment's step, so in a small group only some steps are timed, and they give the
/// proportion in which the whole time is split.
class TimedStepper {
 public:
  TimedStepper(std::size_t envs, bool greedy)
      : stride_(std::clamp<std::size_t>(128 / envs, 1, 16)), greedy_(greedy) {}

  void step(Lane& lane, bool last_episodes) {
    if (--until_timed_ > 0) {
      lane.act(greedy_);
      lane.advance(last_episodes);
      return;
    }
    until_timed_ = stride_;
    const Time before = Clock::now();
    lane.act(greedy_);
    const Time between = Clock::now();
    lane.advance(last_episodes);
    acting_ += between - before;
    timed_ += Clock::now() - before;
  }

  void report(wire::FragmentT& fragment) const {
    const double whole = seconds_since(start_);
    fragment.inference_seconds = whole * seconds(acting_) / seconds(timed_);
    fragment.env_seconds = whole - fragment.inference_seconds;
  }

 private:
  std::size_t stride_;
  bool greedy_;
  std::size_t until_timed_ = 1;
  Time start_ = Clock::now();
  Duration acting_{};
  Duration timed_{1};
};

void require_range(std::string_view field, std::int64_t value, std::int64_t low,
                   std::int64_t high) {
  if (value >= low && value <= high) return;
  throw FormatError(
      fmt::format("the request's {} is {}, and must be from {} to {}", field, value, low, high));
}

std::unique_ptr<EnvGroup> group_for(const wire::EnvironmentT* env, std::size_t envs,
                                    const Policy& policy) {
  if (env == nullptr) throw FormatError("the request names no environment");
  std::unique_ptr<EnvGroup> group;
  try {
    group = make_env_group({env->id, env->params.empty() ? "{}" : env->params}, envs);
  } catch (const InputError& error) {
    throw FormatError(error.what());
  }
  require_fit(policy.model, only_seat(group->spec()));
  return group;
}

void add_episodes(const FinishedEpisodes& finished, wire::FragmentT& fragment) {
  std::ranges::copy(finished.returns, std::back_inserter(fragment.episode_returns));
  std::ranges::copy(finished.lengths, std::back_inserter(fragment.episode_lengths));
}

}  // namespace

wire::FragmentT run_rollout(const wire::RolloutT& request, const Policy& policy, Actor& actor,
                            const OnStep& on_step) {
  require_range("envs", request.envs, 1, kMaxLaneEnvs);
  require_range("first_env", request.first_env, 0, kMaxJobEnvs - request.envs);
  require_range("steps", request.steps, 1, kMaxFragmentRows / request.envs);
  const auto envs = static_cast<std::size_t>(request.envs);
  const auto group = group_for(request.env.get(), envs, policy);

  TimedStepper stepper(envs, /*greedy=*/false);
  Recorder recorder(only_seat(group->spec()), envs, envs * static_cast<std::size_t>(request.steps));
  Lane lane(*group, {request.seed, request.first_env, envs}, policy, actor, &recorder);
  lane.start(request.lane_state.empty() ? Columns() : decode_columns(request.lane_state));
  for (int step = 1; request.complete_episodes ? lane.playing() : step <= request.steps; ++step) {
    stepper.step(lane, request.complete_episodes && step >= request.steps);
    if (recorder.size() > std::size_t{kMaxFragmentRows}) {
      throw Error(fmt::format(
          "a lane's complete episodes are past the limit of {} steps; lower "
          "env.params.max_episode_steps, raise rollout.lanes, or set rollout.batch_mode = "
          "\"truncate_episodes\"",
          kMaxFragmentRows));
    }
    if (on_step) on_step();
  }
  lane.cut();

  wire::FragmentT fragment;
  stepper.report(fragment);
  fragment.rows = encode_columns(recorder.rows());
  fragment.lane_state = encode_columns(lane.save());
  add_episodes(lane.finished(), fragment);
  return fragment;
}

wire::FragmentT run_evaluation(const wire::EvaluationT& request, const Policy& policy, Actor& actor,
                               const OnStep& on_step) {
  require_range("episodes", request.episodes, 1, kMaxEvaluationEpisodes);
  const std::uint64_t seed = derive_key(request.seed, Purpose::evaluation);
  TimedStepper stepper(static_cast<std::size_t>(request.episodes), request.greedy);
  wire::FragmentT fragment;
  // Each episode has an environment to itself, so short ones cannot crowd out long ones.
  for (std::int64_t first = 0; first < request.episodes; first += kEvaluationGroup) {
    const auto envs =
        static_cast<std::size_t>(std::min(kEvaluationGroup, request.episodes - first));
    const auto group = group_for(request.env.get(), envs, policy);
    Lane lane(*group, {seed, first, envs}, policy, actor, nullptr);
    lane.start({});
    while (lane.playing()) {
      stepper.step(lane, /*last_episodes=*/true);
      if (on_step) on_step();
    }
    add_episodes(lane.finished(), fragment);
  }
  stepper.report(fragment);
  return fragment;
}

}  // namespace rollq
