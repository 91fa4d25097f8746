#include "learner/starting_units.h"

#include "lib/env/environment.h"
#include "lib/job/policies.h"
#include "lib/job/saved_spaces.h"
#include "lib/rollout/cast.h"
#include "lib/rollout/seat_model.h"
#include "lib/tracking/sampling_requests.h"

namespace rollq {

void convert_starting_units(Checkpoint& start, const JobSettings& settings, const EnvSpec& spec) {
  const Cast cast(rollout_request(settings, 0, 0, {}).lineup.get(), spec);
  for (const PolicySettings& policy : policies_of(settings)) {
    const auto logged = start.sections.find(logged_spec_section(policy.name));
    const std::optional<std::size_t> seat = cast.seat_of(policy.name);
    if (logged == start.sections.end() || !seat) continue;
    convert_action_units(start, policy.name, only_seat(decode_spec(logged->second)).action,
                         spec.seats[*seat].action);
  }
}

}  // namespace rollq
