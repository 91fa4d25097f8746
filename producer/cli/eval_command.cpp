#include <deque>

#include "lib/backends/backend.h"
#include "lib/backends/python/interpreter.h"
#include "lib/core/duration.h"
#include "lib/core/error.h"
#include "lib/core/setting_value.h"
#include "lib/core/statistics.h"
#include "lib/core/text.h"
#include "lib/job/checkpoint_files.h"
#include "lib/job/policies.h"
#include "lib/jobfile/job_file.h"
#include "lib/rollout/sampler.h"
#include "producer/cli/episode_video.h"
#include "producer/cli/job_view.h"
#include "producer/cli/policy_environment.h"
#include "producer/cli/table.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

bool sets_policy_function(const std::string& argument) {
  const std::string key = argument.substr(0, argument.find('='));
  return key.starts_with("policies.") && key.ends_with(".function");
}

/// With what a job of one policy must say before it can have a function beside that one.
std::vector<std::string> overrides_for(const CheckpointFile& file,
                                       std::vector<std::string> overrides) {
  if (std::ranges::none_of(overrides, sets_policy_function)) return overrides;
  const JobSettings run = parse_stored_job(file.checkpoint.settings, file.path.string());
  const std::string only = policies_of(run).front().name;
  if (run.policies.empty()) overrides.push_back(fmt::format("policies.{}.train=true", only));
  if (run.agents.empty()) overrides.push_back(fmt::format(R"(agents={{ "*" = "{}" }})", only));
  return overrides;
}

void refuse_idle_overrides(const std::vector<std::string>& overrides) {
  for (const std::string& argument : overrides) {
    if (sets_policy_function(argument)) continue;
    const SettingValue layer = parse_override(argument);
    const SettingValue& top = layer.items.at(0);
    const bool is_backend = top.name == "train" && top.partial && top.items.at(0).name == "backend";
    if (is_backend || top.name == "seed" || top.name == "env" || top.name == "evaluation") continue;
    throw InputError(fmt::format(
        "{}: this key has no effect on an evaluation; the ones that do are seed, env.*, "
        "evaluation.*, policies.NAME.function and train.backend",
        layer.origin));
  }
}

OnStep progress_of_evaluation() {
  constexpr auto kPeriod = std::chrono::seconds(5);
  return [kPeriod, start = Clock::now(), said = Clock::now(), steps = std::int64_t{0}]() mutable {
    ++steps;
    if (Clock::now() - said < kPeriod) return;
    said = Clock::now();
    say("evaluating: {} of its environments in {}", counted(steps, "step"),
        format_duration(seconds_since(start)));
  };
}

wire::FragmentT evaluate_here(const Checkpoint& checkpoint, const JobSettings& settings,
                              const HostingOptions& hosting = {}) {
  // On the CPU, so that a run evaluates on any machine that it is moved to.
  const bool with_torch = settings.train.backend == Backend::torch && torch_installed();
  python::prefer_program(settings.env.python);
  std::deque<Policy> policies;
  std::vector<std::unique_ptr<Actor>> actors;
  std::vector<LoadedPolicy> loaded;
  for (const std::string& section : policy_sections(settings, checkpoint.updates)) {
    const Policy& policy = policies.emplace_back(decode_policy(checkpoint.section(section)));
    actors.push_back(make_actor(policy.model, {with_torch ? Backend::torch : Backend::automatic}));
    actors.back()->load(policy.weights);
    loaded.push_back({&policy, actors.back().get()});
  }
  if (settings.train.backend == Backend::torch && !with_torch) {
    say("LibTorch is not installed here, so the fused back end evaluates");
  }
  EnvFactory factory(hosting);
  const auto fetch = [&](const wire::BlobRefT&) { return settings.env.source->sealed; };
  return run_evaluation(evaluation_request(settings, checkpoint.updates),
                        {loaded, progress_of_evaluation(), &factory, {.fetch = fetch}});
}

Output evaluation_output(const wire::FragmentT& result, const CheckpointFile& file,
                         const EvaluationSettings& evaluation) {
  const Metrics metrics = MetricSums(result).means();
  const std::int64_t updates = file.checkpoint.updates;
  // An evaluation function gives whichever of these it likes.
  const auto given = [&](const char* name) {
    return metrics.contains(name) ? Json(metrics.at(name)) : Json();
  };
  Json data{{"episodes", evaluation.episodes},
            {"return_mean", given("return_mean")},
            {"return_std", given("return_std")}};
  std::vector<TableRow> lines{
      {"checkpoint", fmt::format("{} (update {})", file.path.string(), updates)},
      {"episodes", fmt::format("{}, {}", evaluation.episodes,
                               evaluation.greedy ? "greedy" : "with drawn actions")}};
  if (const std::vector<double>& returns = result.episode_returns; !returns.empty()) {
    const auto [least, most] = std::ranges::minmax(returns);
    data.update({{"return_mean", mean_of(returns)},
                 {"return_std", deviation_of(returns)},
                 {"return_min", least},
                 {"return_max", most},
                 {"length_mean", mean_of(result.episode_lengths)}});
    lines.push_back({"return", fmt::format("{:.5g} ± {:.3g}, from {:.5g} to {:.5g}",
                                           mean_of(returns), deviation_of(returns), least, most)});
    lines.push_back({"length", fmt::format("{:.5g}", mean_of(result.episode_lengths))});
  }
  data.update({{"greedy", evaluation.greedy},
               {"checkpoint", file.path.string()},
               {"updates", updates},
               {"metrics", metrics}});
  for (const auto& [name, value] : metrics) {
    lines.push_back({name, fmt::format("{:.5g}", value)});
  }
  return {data, render_table(lines)};
}

}  // namespace

std::filesystem::path chosen_checkpoint(const Options& options) {
  if (!options.best) return options.target;
  std::filesystem::path best =
      std::filesystem::path(options.target) / kCheckpointsFolder / kBestCheckpoint;
  std::error_code unreadable;
  if (std::filesystem::exists(best, unreadable)) return best;
  throw InputError(
      fmt::format("--best: there is no {}; only a run folder whose job has [evaluation] keeps one",
                  best.string()));
}

Output eval_command(const Options& options) {
  CheckpointFile file = read_checkpoint(chosen_checkpoint(options));
  Checkpoint& checkpoint = file.checkpoint;
  JobSettings settings = parse_stored_job(checkpoint.settings, file.path.string(),
                                          overrides_for(file, options.overrides));
  refuse_idle_overrides(options.overrides);
  settings.evaluation.episodes = options.episodes.value_or(settings.evaluation.episodes);
  move_into_environment(checkpoint, settings);
  std::optional<EpisodeVideo> video;
  if (!options.video.empty()) video.emplace(options.video, settings);
  Output output = evaluation_output(evaluate_here(checkpoint, settings), file, settings.evaluation);
  if (video) video->film(std::bind_front(evaluate_here, std::cref(checkpoint)), output);
  return output;
}

}  // namespace rollq
