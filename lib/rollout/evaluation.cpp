#include <fmt/format.h>

#include "lib/core/log.h"
#include "lib/core/text.h"
#include "lib/env/env_settings.h"
#include "lib/rollout/evaluation_function.h"
#include "lib/rollout/task_setup.h"
#include "lib/rollout/timed_stepper.h"

namespace rollq {
namespace {

constexpr std::int64_t kEvaluationGroup = 256;
constexpr std::int64_t kLongestHostedEvaluation = 100'000;

template <class AnyLane>
void play_to_the_end(AnyLane& lane, TimedStepper& stepper, const OnStep& on_step,
                     const wire::EnvironmentT& env) {
  const std::int64_t longest = kLongestHostedEvaluation + time_limit_in(env.params);
  for (std::int64_t steps = 0; lane.playing(); ++steps) {
    // A built-in environment always has a time limit.
    if (steps == longest && env.kind != wire::EnvKind::builtin) {
      throw Error(
          fmt::format("an episode of an evaluation has not ended after {} steps; give it a time "
                      "limit with evaluation.params.max_episode_steps",
                      with_commas(steps)));
    }
    stepper.step(lane, /*last_episodes=*/true);
    if (on_step) on_step();
  }
}

/// The first release's checkpoints hold no statistics, and nothing can bring those back.
void tell_of_missing(const Normalizers& normalizers, const EnvSpec& spec) {
  for (const Normalizer& own : spec.normalizers) {
    if (own.of_rewards || own.moments.count() > 0) continue;
    if (find_normalizer(normalizers, own.name) != nullptr) continue;
    say("the policy has no statistics for {} of {}, so that wrapper adapts from nothing and the "
        "return may be too low; resume the run for a few updates, and it will have them",
        own.name, spec.id);
  }
}

/// Plays one episode in each of the first `count` environments.
void evaluate_in(LiveGroup& live, const LanePlace& place, std::size_t count,
                 const wire::EvaluationT& request, const SamplingTools& tools,
                 TimedStepper& stepper, EpisodeStats& scores) {
  if (!is_plain(request, live.group->spec(), tools)) {
    const PolicyMapping mapping(request.policy_mapping.get(), live.group->spec());
    const Normalizers normalizers = normalizers_of_task(mapping, tools.policies);
    if (place.first_env == 0) tell_of_missing(normalizers, live.group->spec());
    live.group->set_normalizers(normalizers);
    GeneralLane lane(live, place, mapping, tools.policies, scores, Keeping::nothing);
    lane.start({}, /*is_as_saved=*/false);
    lane.narrow_to(count);
    return play_to_the_end(lane, stepper, tools.on_step, *request.env);
  }
  const auto [policy, actor] = tools.policies.front();
  Lane lane(*live.group, place, *policy, *actor, nullptr);
  lane.start({});
  play_to_the_end(lane, stepper, tools.on_step, *request.env);
  std::ranges::copy(lane.finished().returns, std::back_inserter(scores.finished.returns));
  std::ranges::copy(lane.finished().lengths, std::back_inserter(scores.finished.lengths));
}

}  // namespace

wire::FragmentT run_evaluation(const wire::EvaluationT& request, const SamplingTools& tools) {
  require_range("episodes", request.episodes, 1, kMaxEvaluationEpisodes);
  const bool hosted = is_hosted_request(request, tools);
  wire::FragmentT fragment;
  EpisodeStats scores{.scores_every_episode = true};
  if (hosted && !request.env->function.empty()) {
    for (const auto& [name, value] : run_evaluation_function(request, tools)) {
      scores.metric_sums.add(name, value);
    }
    scores.write_to(fragment);
    return fragment;
  }
  const std::uint64_t seed = derive_key(request.seed, Purpose::evaluation);
  const std::int64_t most = hosted ? kHostedEvaluationEnvs : kEvaluationGroup;
  TimedStepper stepper(static_cast<std::size_t>(request.episodes), request.greedy);
  std::optional<LiveGroup> live;
  // Each episode has an environment to itself, so short ones cannot crowd out long ones.
  for (std::int64_t first = 0; first < request.episodes; first += most) {
    const auto count = static_cast<std::size_t>(std::min(most, request.episodes - first));
    if (!live || !hosted) live.emplace(group_for(*request.env, {seed, first, count}, tools), count);
    const LanePlace place{seed, first, live->output.restarted.size()};
    evaluate_in(*live, place, count, request, tools, stepper, scores);
  }
  scores.write_to(fragment);
  stepper.report(fragment);
  return fragment;
}

wire::FragmentT run_evaluation(const wire::EvaluationT& request, const Policy& policy, Actor& actor,
                               const OnStep& on_step) {
  const LoadedPolicy loaded{&policy, &actor};
  return run_evaluation(request, {{&loaded, 1}, on_step});
}

}  // namespace rollq
