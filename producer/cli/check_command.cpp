#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/task_defaults.h"
#include "producer/cli/data_check.h"
#include "producer/cli/dry_run.h"
#include "producer/cli/env_check.h"
#include "producer/cli/job_view.h"
#include "producer/drivers/requirements.h"
#include "producer/submission/submission.h"

namespace rollq {

Output check_command(const Options& options) {
  JobSettings settings = read_job_file(options.target, options.overrides);
  if (is_offline(settings)) return check_offline_job(settings, options.target);
  const Submission submission = new_submission(settings);
  EnvCheck env;
  if (is_hosted(settings.env)) env = check_hosted_env(settings, options.episodes.value_or(3));
  const EnvSpec spec = is_hosted(settings.env) ? env.spec : env_spec(settings.env);
  std::optional<Checkpoint> start;
  if (submission.job.init_from) start = decode_checkpoint(submission.checkpoint);
  fit_to_spaces(settings, spec, start ? &*start : nullptr);
  dry_run(settings, spec);
  const std::string resolved = resolved_job(settings);
  std::string irreproducible = why_irreproducible(settings, settings.stop.time.has_value());
  if (irreproducible.empty()) irreproducible = env.irreproducible;
  say("{} is a valid job", options.target);
  if (!irreproducible.empty()) say("it is not reproducible: {}", irreproducible);
  return {
      {{"ok", true},
       {"name", settings.name},
       {"env", settings.env.id},
       {"batch_steps", std::int64_t{settings.rollout.envs} * settings.rollout.steps},
       {"reproducible", irreproducible.empty()},
       {"not_reproducible_because",
        irreproducible.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(irreproducible)},
       {"played", env.played},
       {"resolved", resolved}},
      printable(resolved, true)};
}

}  // namespace rollq
