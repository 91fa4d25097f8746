#include "lib/job/saved_spaces.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/space_map.h"
#include "lib/env/environment.h"
#include "lib/job/policies.h"
#include "lib/job/policy_ends.h"

namespace rollq {
namespace {

/// A policy that played is never changed: its critic and its optimizer would have to follow.
void require_same_places(const Seat& learnt, const Seat& seat) {
  if (!learnt.declared || learnt.observation.size() != seat.observation.size()) return;
  const DeclaredSpaces now = seat.spaces();
  const Space seen = without_mask(learnt.declared->observation);
  const Space shown = without_mask(now.observation);
  // A wrapper that flattens an observation may come or go, and leave the row as it is.
  if (!map_observations(shown, seen).keeps_places()) {
    throw SpaceMismatch(fmt::format("it saw a {}, whose row is in another order than that of a {}",
                                    seen.describe(), shown.describe()));
  }
  if (learnt.action.size() != seat.action.size()) return;
  for (const auto& [from, to] : pair_actions(learnt.declared->action, now.action)) {
    if (from.in_row == to.in_row) continue;
    throw SpaceMismatch(
        fmt::format("it acted in a {}, whose row is in another order than that of a {}",
                    learnt.declared->action.describe(), now.action.describe()));
  }
}

/// What model.init_from takes from the algorithm's state: the actor and the filter's moments.
void follow_policy(Bytes& saved, const Policy& policy, const InputChange& inputs) {
  Columns state = decode_columns(saved);
  state.merge(policy.weights, "trainer.");
  state.set("actor", Column::of(bytes_of(describe_actor(policy.model))));
  // One-hot inputs keep a mean of 0 and a variance of 1, as the policy's new filter has them.
  const auto count = static_cast<double>(state.get<std::int64_t>("filter.count", {1}).front());
  for (const auto& [name, other] : {std::pair{"filter.means", 0.0}, {"filter.squares", count}}) {
    if (state.at(name).size() != inputs.sources.size()) continue;
    state.set(name, Column::of(inputs.moved(state.get<double>(name), other)));
  }
  saved = encode_columns(state);
}

void move_from_logs(Checkpoint& checkpoint, const std::string& section, const Seat& learnt,
                    const Seat& seat) {
  Policy policy = decode_policy(checkpoint.section(section));
  const InputChange inputs = change_inputs(policy, learnt, seat);
  change_outputs(policy, learnt, seat);
  checkpoint.sections[section] = encode_policy(policy);
  const std::string name = section.substr(policy_section("").size());
  const auto saved = checkpoint.sections.find(algorithm_section(name));
  if (saved != checkpoint.sections.end()) follow_policy(saved->second, policy, inputs);
}

}  // namespace

EnvSpec saved_spec(const Checkpoint& checkpoint, const JobSettings& job) {
  return saves_spec(job) ? decode_spec(checkpoint.section(kSpecSection)) : env_spec(job.env);
}

void fit_policy(Checkpoint& checkpoint, const std::string& section, const Seat& learnt,
                const Seat& seat, bool from_logs) {
  if (from_logs && learnt.normalized && !seat.normalized) {
    throw InputError(
        "the policy learnt from logs of normalised observations; give the environment that "
        "wrapper, with the mean, var and count that the logs were made with");
  }
  // The first release declared no spaces, and did not see such wrappers.
  if (!from_logs && learnt.declared && !learnt.normalized && seat.normalized) {
    throw InputError(
        "the policy learnt without a normalising wrapper, and one would change all that it sees; "
        "remove the wrapper, or train anew under it");
  }
  try {
    from_logs ? move_from_logs(checkpoint, section, learnt, seat)
              : require_same_places(learnt, seat);
  } catch (const SpaceMismatch& error) {
    throw InputError(fmt::format(
        "the policy does not fit these spaces: {}. {}", error.what(),
        from_logs ? "Name the environment that made the log. If it is this one, name it under "
                    "[env] beside [data] and train again, so that the log is read in its spaces"
                  : "Give the environment the spaces that the policy learnt in"));
  }
}

void fit_starting_policy(Checkpoint& start, const JobSettings& job, const PolicySettings& policy,
                         const Seat& seat) {
  for (const bool from_logs : {false, true}) {
    const auto found = start.sections.find(learnt_spec_section(policy.name, from_logs));
    if (found == start.sections.end()) continue;
    const EnvSpec learnt = decode_spec(found->second);
    const auto own = std::ranges::find(learnt.seats, seat.agent, &Seat::agent);
    if (own == learnt.seats.end() && learnt.seats.size() > 1) continue;
    try {
      fit_policy(start, policy_section(policy.name),
                 learnt.seats.size() > 1 ? *own : learnt.seats.front(), seat, from_logs);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", init_from_key(job, policy), error.what()));
    }
  }
}

}  // namespace rollq
