#include <fmt/ranges.h>

#include "lib/backends/python/interpreter.h"
#include "lib/core/error.h"
#include "lib/core/log.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "lib/job/saved_spaces.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/job_file.h"
#include "lib/model/finite.h"
#include "lib/rollout/policy_mapping.h"
#include "producer/cli/policy_commands.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

/// A place in a pool is POOL/N.
std::string name_of_slot(const PolicySlot& slot) {
  return slot.section.substr(policy_section("").size());
}

Policy actor_alone(Policy policy, const std::filesystem::path& checkpoint) {
  policy.model.critic = policy.model.shared_critic = policy.with_critic = false;
  Columns weights;
  for (const WeightLayout& weight : weight_layout(policy.model)) {
    if (!all_finite(policy.weights.get<float>(weight.name))) {
      throw InputError(fmt::format("{}: the weights are not finite; name an earlier checkpoint",
                                   checkpoint.string()));
    }
    weights.set(weight.name, policy.weights.at(weight.name));
  }
  policy.weights = std::move(weights);
  return policy;
}

Json normalizers_json(const Normalizers& normalizers) {
  Json all = Json::array();
  for (const Normalizer& one : normalizers) {
    const Moments applied = one.applied();
    std::vector<double> variances(applied.width());
    for (std::size_t i = 0; i < variances.size(); ++i) variances[i] = applied.variance(i);
    all.push_back({{"name", one.name},
                   {"mean", applied.means()},
                   {"var", variances},
                   {"count", applied.count()},
                   {"epsilon", one.epsilon}});
  }
  return all;
}

/// Says which side of the environment's normalising wrappers the policy now stands on.
Policy outside_its_wrappers(Policy policy) {
  const bool had_any = std::ranges::any_of(policy.normalizers, [](const Normalizer& one) {
    return !one.of_rewards && one.moments.count() > 0;
  });
  policy = with_normalizer_inside(std::move(policy));
  if (!policy.normalizers.empty()) {
    say("note: it learnt from normalised observations, and cannot hold all that the wrappers do; "
        "keep them, frozen at the statistics in its `normalizers`");
  } else if (had_any) {
    say("note: it normalises observations itself, so give it those that enter the environment's "
        "normalising wrapper");
  }
  return policy;
}

Json description_of(const SeatedPolicy& seated, const CheckpointFile& file) {
  const ModelSpec& model = seated.policy.model;
  const bool is_discrete = model.has_one_choice();
  const auto declared = [&](Space DeclaredSpaces::* space) {
    return seated.seat.declared ? space_value(*seated.seat.declared.*space) : Json();
  };
  return {{"checkpoint", file.path.string()},
          {"updates", file.checkpoint.updates},
          {"policy", seated.notes.at("policy")},
          {"model", seated.notes.at("model")},
          {"observation_shape", seated.observation_shape()},
          {"image", model.input().bytes},
          {"frames", model.input().frames},
          {"critic_input", model.input().critic_input},
          {"masked", seated.seat.masked},
          {"discrete", is_discrete},
          {"choices", model.choice_counts()},
          {"continuous", model.gaussians()},
          {"state_size", model.state_size()},
          {"observation_space", declared(&DeclaredSpaces::observation)},
          {"action_space", declared(&DeclaredSpaces::action)},
          {"normalizers", normalizers_json(seated.policy.normalizers)}};
}

Seat seat_in_spaces(const std::string& text, const Seat& learnt, const JobSettings& settings) {
  const Json both = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!both.is_array() || both.size() != 2) {
    throw InputError("--spaces takes a JSON list of an observation space and an action space");
  }
  DeclaredSpaces spaces{parse_space(both[0].dump()), parse_space(both[1].dump())};
  drop_large_bounds(spaces.action, settings.env.unbounded_from);
  return Seat::of(learnt.agent, std::move(spaces), learnt.frame_stack, learnt.masked);
}

}  // namespace

PolicySlot slot_named(const std::string& wanted, const JobSettings& settings,
                      std::int64_t updates) {
  std::vector<std::string> names;
  std::vector<PolicySlot> trained;
  for (const PolicySlot& slot : policy_slots(settings, updates)) {
    if (slot.section.empty()) continue;
    names.push_back(name_of_slot(slot));
    if (names.back() == wanted) return slot;
    if (slot.trains) trained.push_back(slot);
  }
  if (!wanted.empty()) {
    throw InputError(fmt::format("--policy: the run has no model '{}'; {}", printable(wanted),
                                 suggest(wanted, names)));
  }
  if (trained.size() == 1) return trained.front();
  throw InputError(fmt::format("the run trained {} policies; name one with --policy: {}",
                               trained.size(), fmt::join(names, ", ")));
}

Seat seat_of_slot(const PolicySlot& slot, const Checkpoint& checkpoint,
                  const JobSettings& settings) {
  const EnvSpec spec = saved_spec(checkpoint, settings);
  if (spec.seats.size() == 1) return spec.seats.front();
  for (const auto mapping : {training_mapping, evaluation_mapping}) {
    if (const auto seat = mapping(settings, spec).seat_of(slot.policy)) return spec.seats[*seat];
  }
  throw InputError(
      fmt::format("the policy '{}' plays no agent, so its spaces are not known", slot.policy));
}

SavedPolicy saved_policy(const Options& options, const std::string& spaces) {
  CheckpointFile file = read_checkpoint(chosen_checkpoint(options));
  Checkpoint& checkpoint = file.checkpoint;
  const JobSettings settings = parse_stored_job(checkpoint.settings, file.path.string());
  python::prefer_program(settings.env.python);
  const PolicySlot slot = slot_named(options.policy, settings, checkpoint.updates);
  const Seat learnt = seat_of_slot(slot, checkpoint, settings);
  const Seat seat = spaces.empty() ? learnt : seat_in_spaces(spaces, learnt, settings);
  if (!spaces.empty()) fit_policy(checkpoint, slot.section, learnt, seat, is_offline(settings));
  SeatedPolicy seated{
      outside_its_wrappers(actor_alone(decode_policy(checkpoint.section(slot.section)), file.path)),
      seat};
  require_fit(seated.policy.model, seated.seat);
  seated.notes = {{"job", checkpoint.job},
                  {"policy", name_of_slot(slot)},
                  {"updates", std::to_string(checkpoint.updates)},
                  {"model", describe_actor(seated.policy.model)}};
  // Only a Python environment or a log can have more to its spaces than their rows.
  if (seat.declared || !(is_python(settings.env) || is_offline(settings))) {
    seated.notes["observation_space"] = space_json(seat.spaces().observation);
    seated.notes["action_space"] = space_json(seat.spaces().action);
  }
  return {seated, file.path, description_of(seated, file)};
}

}  // namespace rollq
