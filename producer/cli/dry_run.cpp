#include "producer/cli/dry_run.h"

#include <array>
#include <numeric>

#include "lib/backends/backend.h"
#include "lib/core/log.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/algorithm_rules.h"
#include "lib/rollout/policy_mapping.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

constexpr std::int64_t kDryRunRows = 7;

/// Floats that differ, and are between 0 and 1. Whole numbers are 0.
Column made_up(DType dtype, const Shape& shape) {
  Column column(dtype, shape);
  if (dtype != DType::f32) return column;
  RandomStream random;
  for (float& number : column.as<float>()) number = static_cast<float>(random.uniform());
  return column;
}

Columns made_up_decisions(const ModelSpec& model, const Seat& seat) {
  Columns batch;
  if (model.bytes) {
    batch.add<std::uint8_t>(staged::kObservation, {1, model.inputs / model.frames});
    batch.add<std::int32_t>(staged::kFrames, {kDryRunRows, model.frames});
  } else {
    batch.set(staged::kObservation, made_up(DType::f32, {kDryRunRows, model.inputs}));
  }
  batch.set(staged::kAction, Column(seat.action.dtype, seat.action.column_shape(kDryRunRows)));
  if (model.head == Head::gaussian) batch.add<float>(staged::kAction, {kDryRunRows, model.outputs});
  if (seat.masked) {
    std::ranges::fill(batch.add<std::uint8_t>(staged::kMask, {kDryRunRows, model.mask_size()}), 1);
  }
  if (model.memory != Memory::none) {
    batch.set(staged::kSequence,
              Column::of(std::array<std::int32_t, 3>{0, kDryRunRows, -1}, {1, 3}));
    batch.add<float>(staged::kMemory, {1, model.memory_size()});
  }
  for (const std::string_view name : {staged::kProximalLogProb, staged::kWeight}) {
    batch.set(name, made_up(DType::f32, {kDryRunRows}));
  }
  return batch;
}

/// The terms that an algorithm gives to postprocess.
Columns made_up_terms(bool critic) {
  std::vector<std::string> names{"advantage", "reward", "log_prob"};
  if (critic) names.insert(names.end(), {"value", "value_target"});
  Columns terms;
  for (const std::string& name : names) terms.set(name, made_up(DType::f32, {kDryRunRows}));
  terms.add<float>("terminated", {kDryRunRows}).back() = 1;
  terms.add<float>("truncated", {kDryRunRows});
  return terms;
}

void dry_run_policy(const JobSettings& settings, const Seat& seat) {
  ModelSpec model = model_for(seat, settings.model, rules_of(settings.algorithm).critic);
  if (settings.model.file.empty() && settings.train.loss.empty()) return;
  if (!torch_installed()) return say("LibTorch is not installed here, so no TorchScript was tried");
  model.script = script_at(settings, settings.model.file);
  const Script loss = script_at(settings, settings.train.loss);
  const Columns weights = starting_weights(model, 0, 0);
  const auto trainer = make_trainer(model, {}, loss);
  trainer->load(weights);
  const Columns decisions = made_up_decisions(model, seat);
  trainer->stage(decisions);

  Columns terms = made_up_terms(model.critic);
  if (const auto function = make_postprocessor(loss)) {
    Columns fixed;
    fixed.set("observation",
              made_up(seat.observation.dtype, seat.observation.column_shape(kDryRunRows)));
    fixed.set("action", decisions.at(staged::kAction));
    terms = postprocess(*function, fixed, terms, std::array{EpisodeRows{0, kDryRunRows}}, {});
  }
  trainer->stage(staged_terms(terms));
  std::vector<std::uint32_t> units(model.memory == Memory::none ? kDryRunRows : 1);
  std::iota(units.begin(), units.end(), 0U);
  trainer->gradient({}, units);
}

}  // namespace

void dry_run(JobSettings settings, const EnvSpec& env) {
  settings.scripts = read_scripts(settings);
  const PolicyMapping mapping(rollout_request(settings, 0, 0, {}).policy_mapping.get(), env);
  for (const PolicySettings& policy : policies_of(settings)) {
    const std::optional<std::size_t> seat = mapping.seat_of(policy.name);
    if (!seat || !policy.has_model()) continue;
    JobSettings own = job_of_policy(settings, policy);
    if (!policy.train) own.train.loss.clear();
    dry_run_policy(own, env.seats[*seat]);
  }
}

}  // namespace rollq
