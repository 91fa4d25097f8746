// The commands that need no broker.
#include "lib/backend/backend.h"
#include "lib/core/duration.h"
#include "lib/core/error.h"
#include "lib/core/setting_value.h"
#include "lib/core/statistics.h"
#include "lib/core/text.h"
#include "lib/job/checkpoint.h"
#include "lib/job/checkpoint_files.h"
#include "lib/job/job_file.h"
#include "lib/rollout/sampler.h"
#include "lib/tracking/requirements.h"
#include "lib/tracking/sampling_requests.h"
#include "lib/tracking/submission.h"
#include "producer/cli/job_view.h"
#include "producer/cli/table.h"

namespace rollq {
namespace {

std::filesystem::path checkpoint_to_evaluate(const Options& options) {
  if (!options.best) return options.target;
  std::filesystem::path best =
      std::filesystem::path(options.target) / kCheckpointsFolder / kBestCheckpoint;
  std::error_code unreadable;
  if (std::filesystem::exists(best, unreadable)) return best;
  throw InputError(
      fmt::format("--best: there is no {}; only a run folder whose job has [evaluation] keeps one",
                  best.string()));
}

void refuse_idle_overrides(const std::vector<std::string>& overrides) {
  for (const std::string& argument : overrides) {
    const SettingValue layer = parse_override(argument);
    const SettingValue& top = layer.items.at(0);
    const bool is_backend = top.name == "train" && top.partial && top.items.at(0).name == "backend";
    if (is_backend || top.name == "seed" || top.name == "env" || top.name == "evaluation") continue;
    throw InputError(fmt::format(
        "{}: this key has no effect on an evaluation; the ones that do are seed, env.*, "
        "evaluation.* and train.backend",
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

}  // namespace

Output check_command(const Options& options) {
  const JobSettings settings = read_job_file(options.target, options.overrides);
  const std::string resolved = new_submission(settings).job.settings;
  const std::string irreproducible = why_irreproducible(settings);
  say("{} is a valid job", options.target);
  if (!irreproducible.empty()) say("it is not reproducible: {}", irreproducible);
  return {{{"ok", true},
           {"name", settings.name},
           {"env", settings.env.id},
           {"batch_steps", std::int64_t{settings.rollout.envs} * settings.rollout.steps},
           {"reproducible", irreproducible.empty()},
           {"resolved", resolved}},
          printable(resolved, true)};
}

Output eval_command(const Options& options) {
  const CheckpointFile file = read_checkpoint(checkpoint_to_evaluate(options));
  const JobSettings settings =
      parse_job(file.checkpoint.settings, file.path.string(), options.overrides);
  refuse_idle_overrides(options.overrides);
  const Policy policy = decode_policy(file.checkpoint.section(policy_section(kDefaultPolicy)));
  // On the CPU, so that a run evaluates on any machine that it is moved to.
  const bool with_torch = settings.train.backend == Backend::torch && torch_installed();
  if (settings.train.backend == Backend::torch && !with_torch && !policy.model.needs_torch()) {
    say("LibTorch is not installed here, so the fused back end evaluates");
  }
  const auto actor = make_actor(policy.model, {with_torch ? Backend::torch : Backend::automatic});
  actor->load(policy.weights);
  wire::EvaluationT request = evaluation_request(settings);
  request.episodes = options.episodes.value_or(request.episodes);
  const wire::FragmentT result = run_evaluation(request, policy, *actor, progress_of_evaluation());

  const std::vector<double>& returns = result.episode_returns;
  const auto [least, most] = std::ranges::minmax(returns);
  return {
      {{"episodes", returns.size()},
       {"return_mean", mean_of(returns)},
       {"return_std", deviation_of(returns)},
       {"return_min", least},
       {"return_max", most},
       {"length_mean", mean_of(result.episode_lengths)},
       {"greedy", request.greedy},
       {"checkpoint", file.path.string()},
       {"updates", file.checkpoint.updates}},
      render_table({{"checkpoint",
                     fmt::format("{} (update {})", file.path.string(), file.checkpoint.updates)},
                    {"episodes", fmt::format("{}, {}", returns.size(),
                                             request.greedy ? "greedy" : "with drawn actions")},
                    {"return", fmt::format("{:.5g} ± {:.3g}, from {:.5g} to {:.5g}",
                                           mean_of(returns), deviation_of(returns), least, most)},
                    {"length", fmt::format("{:.5g}", mean_of(result.episode_lengths))}})};
}

}  // namespace rollq
