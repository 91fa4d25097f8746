#include "producer/cli/dry_run.h"

#include "lib/algorithms/algorithm.h"
#include "lib/backends/backend.h"
#include "lib/backends/python/interpreter.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/log.h"
#include "lib/core/settings.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"
#include "lib/rollout/gradient_report.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

constexpr std::int64_t kDryRunRows = 7;

/// Floats are random, and between 0 and 1. Whole numbers are 0.
Column made_up(DType dtype, const Shape& shape) {
  Column column(dtype, shape);
  if (dtype != DType::f32) return column;
  RandomStream random;
  for (float& number : column.as<float>()) number = static_cast<float>(random.uniform());
  return column;
}

/// One episode, as a worker would send it.
Columns made_up_episode(const Seat& seat, const ModelSpec& model) {
  const auto observations = [&](std::int64_t count) {
    return made_up(seat.observation.dtype, seat.observation.column_shape(count));
  };
  Columns rows;
  rows.set(row::kObservation, observations(kDryRunRows));
  rows.set(row::kFinalObservation, observations(0));
  rows.set(row::kAction, Column(seat.action.dtype, seat.action.column_shape(kDryRunRows)));
  rows.set(row::kReward, made_up(DType::f32, {kDryRunRows}));
  std::ranges::fill(rows.add<float>(row::kLogProb, {kDryRunRows}), -1.0F);
  rows.add<std::int64_t>(row::kEpisode, {kDryRunRows});
  for (const auto name : {row::kAgent, row::kPolicy}) rows.add<std::int32_t>(name, {kDryRunRows});
  for (const auto name : {row::kTruncated, row::kCut}) rows.add<std::uint8_t>(name, {kDryRunRows});
  rows.add<std::uint8_t>(row::kTerminated, {kDryRunRows}).back() = 1;
  if (seat.masked) {
    std::ranges::fill(rows.add<std::uint8_t>(row::kMask, {kDryRunRows, model.mask_size()}), 1);
  }
  if (seat.frame_stack > 1) rows.set(row::kEarlierFrames, observations(seat.frame_stack - 1));
  if (model.memory != Memory::none) {
    rows.add<float>(row::kMemory, {(kDryRunRows - 1) / model.sequence + 1, model.memory_size()});
  }
  return rows;
}

/// Makes an algorithm that has a replay take a gradient step on its first batch.
void learn_at_once(AlgorithmChoice& algorithm) {
  SettingKeys keys;
  algorithm->describe(keys);
  for (const std::string wish : {"learning_starts=0", "replay_ratio=0.2", "replay_rows=100"}) {
    const std::string name = wish.substr(0, wish.find('='));
    if (std::ranges::count(keys.all(), name, &SettingKey::name) > 0)
      keys.read(parse_override(wish));
  }
}

void dry_run_policy(JobSettings settings, const Seat& seat) {
  // This throws if the model does not fit the seat.
  settings.algorithm->model(settings, seat);
  if (learning_script(settings, seat).is_python()) {
    python::prefer_program(settings.env.python);
    python::interpreter().foreground = true;
    if (!python::has_pytorch()) return say("Python's torch is not here, so no module was tried");
  } else if (settings.model.file.empty() && settings.train.loss.empty()) {
    return;
  } else if (!torch_installed()) {
    return say("LibTorch is not installed here, so no TorchScript was tried");
  }
  learn_at_once(settings.algorithm);
  const auto algorithm = make_algorithm(settings, seat, {});
  Columns batch = made_up_episode(seat, algorithm->policy().model);
  if (sends_gradients(settings)) {
    const Policy policy = algorithm->policy();
    batch = gradient_report(batch, policy, {}, *make_trainer(policy.model, {}));
  }
  algorithm->update(batch, 0);
}

}  // namespace

void dry_run(JobSettings settings, const EnvSpec& env) {
  settings.scripts = read_scripts(settings);
  const PolicyMapping mapping = training_mapping(settings, env);
  for (const PolicySettings& policy : policies_of(settings)) {
    const std::optional<std::size_t> seat = mapping.seat_of(policy.name);
    if (!seat || !policy.has_model()) continue;
    JobSettings own = job_of_policy(settings, policy);
    if (!policy.train) own.train.loss.clear();
    try {
      dry_run_policy(own, env.seats[*seat]);
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      // A number that is not finite may come of made-up observations alone.
      say("note: on a made-up episode, {}", error.what());
    }
  }
}

}  // namespace rollq
