#include "producer/cli/offline_policy.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/hosted/env_source.h"
#include "lib/job/saved_spaces.h"
#include "lib/model/policy.h"
#include "lib/rollout/seat_model.h"
#include "producer/cli/env_check.h"

namespace rollq {

void move_into_environment(Checkpoint& checkpoint, JobSettings& settings) {
  if (settings.env.id.empty()) {
    throw InputError(
        "this policy learnt from logs, so it has no environment; name one, as in --set "
        "env.id=CartPole-v1 or --set env.gymnasium=ID, or judge it on logs with `rollq estimate`");
  }
  if (is_hosted(settings.env)) {
    attach_source(settings.env, settings.evaluation.env,
                  seal_source(settings.env, settings.evaluation.env));
  }
  const EnvSpec spec =
      is_hosted(settings.env) ? describe_hosted_env(settings) : env_spec(settings.env);
  const Policy policy = decode_policy(checkpoint.section(policy_section(kDefaultPolicy)));
  for (const Normalizer& own : spec.normalizers) {
    if (own.of_rewards || own.moments.count() > 0) continue;
    if (find_normalizer(policy.normalizers, own.name) != nullptr) continue;
    throw InputError(fmt::format(
        "{} normalises its observations, and a policy that learnt from logs has no statistics for "
        "that. If the logs are normalised, give {} the mean, var and count that they were made "
        "with; if not, remove the wrapper",
        spec.id, own.name));
  }
  // Among several agents it plays those that evaluation.agents leaves to it.
  if (spec.seats.size() > 1 && !settings.evaluation.agents.empty()) return;
  const Seat& seat = spec.seats.front();
  try {
    require_fit(policy.model, seat, spec.id);
  } catch (const FormatError& error) {
    throw InputError(fmt::format(
        "{}. Name the environment that made the log; if the log does not show all of its spaces, "
        "declare them under [data] and train again",
        error.what()));
  }
  convert_action_units(checkpoint, kDefaultPolicy,
                       only_seat(saved_spec(checkpoint, settings)).action, seat.action);
}

}  // namespace rollq
