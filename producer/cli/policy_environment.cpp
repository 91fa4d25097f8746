#include "producer/cli/policy_environment.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/hosted/env_source.h"
#include "lib/job/saved_spaces.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/job_file.h"
#include "lib/model/policy.h"
#include "producer/submission/local_description.h"

namespace rollq {
namespace {

Bytes environment_files(const Checkpoint& saved, const JobSettings& trained,
                        const JobSettings& now) {
  const auto named = [](const JobSettings& job) {
    const EnvSettings& env = job.evaluation.env;
    return std::tie(env.kind, env.id, env.arguments, env.files, env.callbacks, env.function,
                    env.policy_functions);
  };
  const auto own = saved.sections.find(kEnvSourceSection);
  if (own != saved.sections.end() && named(trained) == named(now)) return own->second;
  try {
    return seal_source(now.env, now.evaluation.env);
  } catch (const InputError&) {
    // A run that was moved has only its own copy, which may hold what --set names as well.
    if (own == saved.sections.end()) throw;
    return own->second;
  }
}

bool may_have_other_spaces(const JobSettings& trained, const JobSettings& now) {
  const auto shaping = [](const EnvSettings& env) {
    return std::tie(env.kind, env.id, env.arguments, env.params, env.channels);
  };
  return shaping(trained.evaluation.env) != shaping(now.evaluation.env);
}

void require_statistics(const Policy& policy, const EnvSpec& spec) {
  for (const Normalizer& own : spec.normalizers) {
    if (own.of_rewards || own.moments.count() > 0) continue;
    if (find_normalizer(policy.normalizers, own.name) != nullptr) continue;
    throw InputError(fmt::format(
        "{} normalises its observations, and a policy that learnt from logs has no statistics for "
        "that. If the logs are normalised, give {} the mean, var and count that they were made "
        "with; if not, remove the wrapper",
        spec.id, own.name));
  }
}

void fit_logged_policy(Checkpoint& checkpoint, const JobSettings& settings, const EnvSpec& spec) {
  const std::string section = policy_section(kDefaultPolicy);
  require_statistics(decode_policy(checkpoint.section(section)), spec);
  // Among several agents it plays those that evaluation.agents leaves to it.
  const std::vector<AgentMapping>& agent_mappings = settings.evaluation.agents;
  const auto seat = std::ranges::find_if(spec.seats, [&](const Seat& one) {
    return agent_mappings.empty() || !agent_mappings.front().contains(one.agent) ||
           std::ranges::count(agent_mappings.front().at(one.agent), kDefaultPolicy) > 0;
  });
  if (seat == spec.seats.end()) return;
  fit_policy(checkpoint, section, only_seat(saved_spec(checkpoint, settings)), *seat,
             /*from_logs=*/true);
  try {
    require_fit(decode_policy(checkpoint.section(section)).model, *seat, spec.id);
  } catch (const FormatError& error) {
    throw InputError(fmt::format(
        "{}. Name the environment that made the log. If it is this one, name it under [env] beside "
        "[data] and train again, so that the log is read in its spaces",
        error.what()));
  }
}

}  // namespace

void move_into_environment(Checkpoint& checkpoint, JobSettings& settings) {
  if (settings.env.id.empty()) {
    throw InputError(
        "this policy learnt from logs, so it has no environment; name one, as in --set "
        "env.id=CartPole-v1 or --set env.gymnasium=ID, or judge it on logs with `rollq estimate`");
  }
  const JobSettings trained = parse_stored_job(checkpoint.settings, "the checkpoint's job");
  if (is_hosted(settings.env)) {
    attach_source(settings.env, settings.evaluation.env,
                  environment_files(checkpoint, trained, settings));
  }
  if (!is_offline(settings) && !may_have_other_spaces(trained, settings)) return;
  const EnvSpec spec = describe_env_here(settings);
  if (is_offline(settings)) return fit_logged_policy(checkpoint, settings, spec);
  const EnvSpec learnt = saved_spec(checkpoint, trained);
  for (const Seat& seat : spec.seats) {
    const auto own = std::ranges::find(learnt.seats, seat.agent, &Seat::agent);
    if (own == learnt.seats.end()) continue;
    const Seat before = is_hosted(trained.env) ? *own : own->with_spaces_declared();
    fit_policy(checkpoint, "", before, seat, /*from_logs=*/false);
  }
}

}  // namespace rollq
