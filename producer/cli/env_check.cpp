#include "producer/cli/env_check.h"

#include <set>

#include "lib/core/log.h"
#include "lib/core/statistics.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/env/environment.h"
#include "lib/hosted/env_factory.h"
#include "lib/hosted/env_source.h"
#include "lib/hosted/random_play.h"
#include "lib/job/policies.h"
#include "lib/jobfile/job_checks.h"
#include "lib/jobfile/task_defaults.h"
#include "lib/rollout/evaluation_function.h"
#include "lib/rollout/policy_mapping.h"
#include "lib/rollout/rebuild.h"
#include "producer/cli/policy_commands.h"
#include "producer/drivers/sampling_requests.h"
#include "producer/submission/local_description.h"

namespace rollq {
namespace {

constexpr int kLongestCheckedEpisode = 10'000;
constexpr RepeatTrial kCheckTrial{.episodes = 6, .steps = 500, .resets = 100'000, .seconds = 0.5};

struct RandomEpisodes {
  /// For each seat, the sum over the episodes.
  std::vector<double> returns;
  std::vector<std::int32_t> lengths;
  std::map<std::string, std::vector<double>> metrics;
  int unfinished = 0;
};

/// The name of a policy that is a function, and a seat that it may play.
using FunctionSeats = std::set<std::pair<std::string, std::uint32_t>>;

FunctionSeats function_seats(const JobSettings& settings, const EnvSpec& spec) {
  if (settings.env.policy_functions.empty()) return {};
  std::vector<PolicyMapping> mappings{training_mapping(settings, spec)};
  // With other parameters, an evaluation's environment may have other agents.
  if (settings.evaluation.env.params == settings.env.params) {
    mappings.push_back(evaluation_mapping(settings, spec));
  }
  FunctionSeats seats;
  for (const PolicyMapping& mapping : mappings) {
    for (std::size_t index = 0; index < mapping.players().size(); ++index) {
      const wire::PlayerT& player = mapping.players()[index];
      for (std::uint32_t seat = 0; seat < spec.seats.size() && player.is_function; ++seat) {
        if (mapping.may_play(index, seat)) seats.emplace(player.policy, seat);
      }
    }
  }
  return seats;
}

/// Policies' functions are asked at each of their turns, to show their faults, and not followed.
RandomEpisodes play_at_random(EnvGroup& group, const JobSettings& settings, int episodes,
                              const EnvContext& context) {
  const auto seed = static_cast<std::uint64_t>(settings.seed);
  const FunctionSeats functions = function_seats(settings, group.spec());
  const EnvSpec& spec = group.spec();
  RandomStream random(seed);
  EnvActions actions(spec, 1);
  EnvOutput out(spec, 1);
  RandomEpisodes played{std::vector<double>(spec.seats.size())};
  group.reset({&seed, 1}, out);
  for (std::int32_t length = 0; std::ssize(played.lengths) < episodes;) {
    const auto acts = [](const SeatOutput& seat) { return seat.acts[0] != 0; };
    length += std::ranges::any_of(out.seats, acts) ? 1 : 0;
    for (const auto& [policy, seat] : functions) {
      const FunctionTurn turn{0, seat, static_cast<std::uint64_t>(length)};
      if (acts(out.seats[seat])) group.decide(policy, {&turn, 1}, actions);
    }
    draw_actions(spec, out, random, actions);
    group.step(actions, out);
    context.pulse(false);
    for (std::size_t seat = 0; seat < spec.seats.size(); ++seat) {
      played.returns[seat] += out.seats[seat].earned(0);
    }
    if (out.restarted[0] == 0 && length < kLongestCheckedEpisode) continue;
    played.lengths.push_back(std::exchange(length, 0));
    for (const auto& [name, value] : out.metrics[0]) played.metrics[name].push_back(value);
    if (out.restarted[0] != 0) continue;
    ++played.unfinished;
    group.reset(actions.next_seeds, out);
  }
  return played;
}

nlohmann::ordered_json report_of(const EnvSpec& spec, const RandomEpisodes& played) {
  nlohmann::ordered_json report{{"episodes", played.lengths.size()},
                                {"unfinished", played.unfinished},
                                {"length_mean", mean_of(played.lengths)},
                                {"metrics", nlohmann::ordered_json::object()}};
  say("played {} at random, of {:.4g} steps on average",
      counted(std::ssize(played.lengths), "episode"), mean_of(played.lengths));
  if (played.unfinished > 0) {
    say("{} of them did not end within {} steps; evaluations and complete episodes need an end, "
        "which env.params.max_episode_steps gives",
        played.unfinished, with_commas(kLongestCheckedEpisode));
  }
  for (std::size_t index = 0; index < spec.seats.size(); ++index) {
    const Seat& seat = spec.seats[index];
    const std::string sees = describe(seat.observation.dtype, seat.observation.shape);
    const double mean = played.returns[index] / static_cast<double>(played.lengths.size());
    say("  {} sees {}, acts in {}{}, and got {:.4g} on average", seat.agent,
        seat.spaces().observation.describe(), seat.spaces().action.describe(),
        seat.masked ? " under a mask" : "", mean);
    report["agents"].push_back({{"agent", seat.agent},
                                {"observation", sees},
                                {"action", seat.action.describe()},
                                {"observation_space", space_value(seat.spaces().observation)},
                                {"action_space", space_value(seat.spaces().action)},
                                {"masked", seat.masked},
                                {"return_mean", mean}});
  }
  if (const std::string note = note_of_left_out(spec); !note.empty()) say("  {}", note);
  for (const auto& [name, values] : played.metrics) {
    say("  the metric {} was {:.4g} on average", name, mean_of(values));
    report["metrics"][name] = mean_of(values);
  }
  return report;
}

/// What the learner would refuse once a worker has described the environment.
void check_mapping(JobSettings settings, const EnvSpec& spec) {
  fit_to_spaces(settings, spec);
  const PolicyMapping mapping = training_mapping(settings, spec);
  for (const PolicySettings& policy : policies_of(settings)) {
    const std::optional<std::size_t> seat = mapping.seat_of(policy.name);
    if (seat && policy.train) check_sizes(job_of_policy(settings, policy), spec.seats[*seat]);
  }
}

std::string why_episodes_differ(const JobSettings& settings, const wire::EnvironmentT& env,
                                const EnvSpec& spec, const EnvContext& context) {
  // Its episodes have been shown once already, so these hosts are in the background.
  const std::string found =
      EnvFactory()
          .describe_for_job(env, static_cast<std::uint64_t>(settings.seed), context, kCheckTrial)
          .irreproducible;
  if (!found.empty()) return fmt::format("{}: {}", spec.id, found);
  if (!keeps_history(spec) && settings.rollout.batch_mode == BatchMode::truncate_episodes) {
    say("it chooses the seeds of its own episodes, so they cannot be rebuilt: the job is "
        "reproducible only until a lane moves or the run is resumed");
  }
  return "";
}

/// With each policy acting at random, in the seats that it has in an evaluation or in training.
Metrics try_function(const JobSettings& settings, int episodes, const SamplingTools& tools) {
  wire::EvaluationT request = evaluation_request(settings, 0);
  request.episodes = episodes;
  if (const auto training = training_policies(settings)) {
    std::ranges::move(training->agent_mappings,
                      std::back_inserter(request.policy_mapping->agent_mappings));
  }
  for (const auto& player : request.policy_mapping->players) player->blob = -1;
  Metrics metrics = run_evaluation_function(request, tools);
  say("with policies that act at random, {} gave {}", request.env->function,
      metrics.empty() ? "no number" : nlohmann::json(metrics).dump());
  return metrics;
}

}  // namespace

EnvCheck check_hosted_env(JobSettings settings, int episodes) {
  attach_source(settings.env, settings.evaluation.env,
                seal_source(settings.env, settings.evaluation.env));
  const auto env = environment_of(settings.env, 0);
  const auto seed = static_cast<std::uint64_t>(settings.seed);
  Pulse note = note_of_waiting(env->id);
  const EnvContext context{[&](const wire::BlobRefT&) { return settings.env.source->sealed; },
                           std::ref(note)};
  EnvFactory factory({.foreground = true});
  if (settings.env.save_state) factory.describe(*env, seed, context);
  auto group = factory.make(*env, {seed, 0, 1}, context);
  EnvCheck check{group->spec(),
                 report_of(group->spec(), play_at_random(*group, settings, episodes, context))};
  group.reset();
  check_mapping(settings, check.spec);
  if (pins_lanes(settings)) {
    factory.keep_only({});
    check.irreproducible = why_episodes_differ(settings, *env, check.spec, context);
  }
  if (!settings.evaluation.env.function.empty()) {
    check.played["evaluation"] =
        try_function(settings, episodes, {{}, [&] { note(false); }, &factory, context});
  }
  return check;
}

}  // namespace rollq
