#include <fmt/ranges.h>

#include <array>
#include <map>

#include "lib/core/duration.h"
#include "lib/core/log.h"
#include "lib/core/periodic.h"
#include "lib/core/text.h"
#include "lib/datasets/log_reader.h"
#include "lib/hosted/env_source.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/job_keys.h"
#include "lib/ope/estimate.h"
#include "producer/cli/policy_commands.h"
#include "producer/cli/table.h"
#include "producer/submission/local_description.h"

namespace rollq {
namespace {

/// Keys, or with a point at their end whole tables.
constexpr std::array<std::string_view, 5> kEstimateInputs{
    "seed", "train.gamma", "evaluation.greedy", "estimate.", "data."};
constexpr std::array<std::string_view, 3> kOtherKeysOfThose{"data.train", "data.test",
                                                            "estimate.best_by"};

/// Straight into the settings, since [data] and [estimate] need not suit the checkpoint's job.
void override_estimate_inputs(JobSettings& settings, const std::vector<std::string>& overrides) {
  SettingKeys keys = job_keys(settings);
  for (const std::string& argument : overrides) keys.read(parse_override(argument));
  for (const SettingKey& key : keys.all()) {
    const auto covers_it = [&](std::string_view name) {
      return name.ends_with('.') ? key.name.starts_with(name) : key.name == name;
    };
    if (!keys.stated(key.name)) continue;
    if (std::ranges::any_of(kEstimateInputs, covers_it) && !holds(kOtherKeysOfThose, key.name)) {
      continue;
    }
    throw InputError(fmt::format(
        "{}: this key has no effect on an estimate; the ones that do are seed, train.gamma, "
        "evaluation.greedy, estimate.* and those of [data] that say how to read --data",
        keys.origin(key.name)));
  }
}

/// For a checkpoint that holds only the rows of its spaces.
Seat as_declared_now(const Seat& saved, const Checkpoint& checkpoint, JobSettings settings) {
  if (!is_python(settings.env)) return saved.with_spaces_declared();
  if (checkpoint.sections.contains(kEnvSourceSection)) {
    attach_source(settings.env, settings.evaluation.env, checkpoint.section(kEnvSourceSection));
  }
  try {
    for (const Seat& seat : describe_env_here(settings).seats) {
      if (seat.agent == saved.agent && seat.has_rows_of(saved)) return seat;
    }
  } catch (const Error& error) {
    say("the environment cannot be asked for its spaces here, so the log must hold the policy's "
        "rows: {}",
        error.what());
  }
  return saved.with_spaces_declared();
}

Seat seat_to_judge(const PolicySlot& slot, const Checkpoint& checkpoint,
                   const JobSettings& settings) {
  Seat seat = seat_of_slot(slot, checkpoint, settings);
  if (!seat.declared && !is_offline(settings)) seat = as_declared_now(seat, checkpoint, settings);
  if (seat.action.kind != FlatSpace::Kind::composite) return seat;
  throw InputError(
      fmt::format("estimates need one discrete action or a box of continuous ones, and this policy "
                  "has {}; run it with `rollq eval`",
                  seat.action.describe()));
}

std::string data_to_estimate_on(const Options& options, const JobSettings& settings) {
  if (!options.data.empty()) return std::filesystem::absolute(options.data).lexically_normal();
  if (!settings.data.test.empty()) return settings.data.test;
  throw InputError("name the logs to judge the policy on with --data PATH");
}

/// Makes a policy that learnt in `learnt` take observations as the log has them.
Policy in_units_of(const Log& log, Policy policy, const Seat& learnt, const DataSettings& data) {
  const bool sees_normalized = learnt.normalized || normalizes_observations(policy.normalizers);
  if (log.seat.normalized == sees_normalized) return policy;
  if (log.seat.normalized) {
    throw InputError(
        "the log's observations have passed a normalising wrapper, and the policy learnt without "
        "one; record a log without the wrapper");
  }
  if (!data.observations_normalized) {
    throw InputError(
        "the policy learnt under a normalising wrapper, and the log does not say whether its "
        "observations have passed that; add --set data.observations_normalized=true if they have, "
        "and false if they are the bare environment's");
  }
  const bool has_statistics = normalizes_observations(policy.normalizers);
  policy = with_normalizer_inside(std::move(policy));
  if (has_statistics && policy.normalizers.empty()) return policy;
  throw InputError(
      "only the environment can normalise observations as this policy needs; record a log under "
      "its wrappers with `rollq collect`");
}

Estimate estimate_aloud(const Policy& policy, const Log& log, const JobSettings& settings) {
  constexpr auto kPeriod = std::chrono::seconds(5);
  const Periodic progress(kPeriod, [&, start = Clock::now()] {
    if (Clock::now() - start < kPeriod) return;
    say("estimating on {} for {}; smaller estimate.hidden or fewer estimate.resamples are faster",
        counted(static_cast<std::int64_t>(log.steps()), "step"),
        format_duration(seconds_since(start)));
  });
  return estimate_policy(policy, log, settings);
}

std::string deployment_text(const JobSettings& settings) {
  const std::string way = settings.evaluation.greedy ? "greedy" : "with drawn actions";
  const double epsilon = settings.estimate.epsilon;
  return epsilon == 0 ? way : fmt::format("{}, but {:g} of its actions random", way, epsilon);
}

Output estimate_output(const Estimate& estimate, const CheckpointFile& file,
                       const JobSettings& settings) {
  const std::map<std::string, std::string> meanings{
      {"behaviour", "what the logging policy earned"},
      {"pdis", "per-decision importance sampling"},
      {"wis", "its weighted form"},
      {"dm", "direct method; the interval leaves out the error of its fit"},
      {"dr", "doubly robust"}};
  Json data;
  std::vector<TableRow> figures{{"", "value", "95% interval", ""}};
  for (const auto& [name, interval] : estimate.intervals()) {
    data[name] = {{"value", interval.value}, {"low", interval.low}, {"high", interval.high}};
    figures.push_back({name, fmt::format("{:.5g}", interval.value),
                       fmt::format("{:.5g} to {:.5g}", interval.low, interval.high),
                       meanings.at(name)});
  }
  if (estimate.has_weights) {
    data["effective_sample_size"] = estimate.effective_sample_size;
    data["mean_weight"] = estimate.mean_weight;
  }
  data.update({{"episodes", estimate.episodes},
               {"unfinished_episodes", estimate.unfinished},
               {"horizon", estimate.horizon},
               {"gamma", settings.train.gamma},
               {"greedy", settings.evaluation.greedy},
               {"epsilon", settings.estimate.epsilon},
               {"settled", estimate.settled},
               {"rounds", estimate.rounds},
               {"warnings", estimate.warnings},
               {"checkpoint", file.path.string()},
               {"updates", file.checkpoint.updates}});
  const std::string left_out =
      estimate.unfinished == 0 ? "" : fmt::format("; {} unfinished left out", estimate.unfinished);
  std::vector<TableRow> facts{
      {"checkpoint", fmt::format("{} (update {})", file.path.string(), file.checkpoint.updates)},
      {"policy", deployment_text(settings)},
      {"return", fmt::format("discounted by {:g}, over up to {}", settings.train.gamma,
                             counted(static_cast<std::int64_t>(estimate.horizon), "step"))},
      {"episodes", fmt::format("{}{}", estimate.episodes, left_out)}};
  if (estimate.has_weights) {
    facts.push_back(
        {"effective sample size", fmt::format("{:.1f}", estimate.effective_sample_size)});
  }
  facts.push_back(
      {"fitted Q", fmt::format("{} {}", estimate.settled ? "settled in" : "not settled after",
                               counted(estimate.rounds, "round"))});
  return {data, render_table(facts) + "\n" + render_table(figures)};
}

}  // namespace

Output estimate_command(const Options& options) {
  const CheckpointFile file = read_checkpoint(chosen_checkpoint(options));
  JobSettings settings = parse_stored_job(file.checkpoint.settings, file.path.string());
  const PolicySlot slot = slot_named(options.policy, settings, file.checkpoint.updates);
  const Seat seat = seat_to_judge(slot, file.checkpoint, settings);
  for (const PolicySettings& own : settings.policies) {
    if (own.name == slot.policy && own.training) settings.train.gamma = own.training->train.gamma;
  }
  override_estimate_inputs(settings, options.overrides);
  settings.data.test = data_to_estimate_on(options, settings);
  const Log log = read_log(settings.data.test, settings.data, &seat);
  say_notes(log);
  const Policy policy =
      in_units_of(log, decode_policy(file.checkpoint.section(slot.section)), seat, settings.data);
  require_fit(policy.model, log.seat, "the log");
  if (seat.masked && !log.seat.masked && !holds(settings.data.columns.mask, "none")) {
    throw InputError(
        "the policy plays with action masks and the log has none; name their column with --set "
        "data.columns.mask=NAME, or judge it as if every action were legal with --set "
        "data.columns.mask=none");
  }
  const Estimate estimate = estimate_aloud(policy, log, settings);
  for (const std::string& warning : estimate.warnings) say("warning: {}", warning);
  return estimate_output(estimate, file, settings);
}

}  // namespace rollq
