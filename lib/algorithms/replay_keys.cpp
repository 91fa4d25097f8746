#include "lib/algorithms/replay_keys.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/job/job_fields.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"

namespace rollq {

void describe_transitions(SettingKeys& keys, ReplaySettings& replay) {
  keys.add("minibatch", whole_field(replay.minibatch, 1, 65'536), OnResume::free,
           "Transitions in a gradient step.");
  keys.add("n_step", whole_field(replay.n_step, 1, 100), OnResume::fixed,
           "Rewards that a target sums before it takes an estimate of the rest.");
}

void describe_replay(SettingKeys& keys, ReplaySettings& replay) {
  constexpr std::int64_t kMaxRows = 100'000'000;
  describe_transitions(keys, replay);
  keys.add("replay_ratio", real_field(replay.ratio, 1e-6, 1000), OnResume::free,
           "Gradient steps for each row that enters replay.");
  keys.add("learning_starts", whole_field(replay.learning_starts, 0, kMaxRows), OnResume::free,
           "Rows that enter replay before the first gradient step.");
  keys.add("replay_rows", whole_field(replay.rows, 1, kMaxRows), OnResume::free,
           "How many of the newest rows replay keeps, for each policy that trains.");
  keys.add("replay_megabytes", real_field(replay.megabytes, 0.001, 1e7), OnResume::free,
           "The most memory that each replay takes. A job whose rows cannot fit is refused.");
  keys.add("priority_exponent", real_field(replay.priority_exponent, 0, 1), OnResume::fixed,
           "A transition is drawn in proportion to its last error to this power; 0 is uniform.");
  keys.add("priority_correction", schedule_field(replay.priority_correction, 0, 1), OnResume::free,
           "How much of the bias of such draws the loss's weights take back; 1 is all.");
}

void check_transitions_loss(const JobSettings& job, const KeyChecker& check) {
  if (job.train.loss.empty() || is_python_target(job.train.loss)) return;
  check.refuse({"train.loss", "algorithm"},
               "this algorithm takes a loss in Python, and not in TorchScript; name its function "
               R"(after a colon, as in "loss.py:loss")");
}

void check_replay(const JobSettings& job, const ReplaySettings& replay, const KeyChecker& check) {
  check_transitions_loss(job, check);
  if (any_model(job, [](const ModelSettings& model) { return model.memory != Memory::none; })) {
    check.refuse({"algorithm"},
                 "replay draws single transitions, so it cannot train a model with memory; remove "
                 R"(model.memory, or use algorithm "ppo")");
  }
  const RolloutSettings& rollout = job.rollout;
  // A row must still be there when the steps after it arrive, and lag + 1 sets of lanes take turns.
  const std::int64_t least =
      std::int64_t{rollout.envs} *
      std::max(2 * rollout.steps, (rollout.lag + 1) * (rollout.steps + replay.n_step));
  if (replay.rows >= least) return;
  check.refuse({"train.replay_rows", "rollout.envs", "rollout.steps"},
               fmt::format("replay would drop rows before it could learn from them; raise "
                           "train.replay_rows to {} or more, or make batches smaller",
                           least));
}

void check_replay_fits(const ReplaySettings& replay, const Seat& seat, const KeyChecker& check) {
  // Its reward, links and priority.
  constexpr std::size_t kBookkeepingBytes = 53;
  const std::size_t bytes = seat.observation.size() * size_of(seat.observation.dtype) -
                            seat.pixels_among_floats() * (sizeof(float) - 1) +
                            seat.action.size() * size_of(seat.action.dtype) +
                            (seat.masked ? seat.action.mask_size() : 0) + kBookkeepingBytes;
  const double megabytes_a_row = static_cast<double>(bytes) / 1e6;
  const double needed = megabytes_a_row * static_cast<double>(replay.rows);
  if (needed <= replay.megabytes) return;
  check.refuse({"train.replay_rows", "train.replay_megabytes"},
               fmt::format("replay would take {:.6g} MB, which is past its limit; lower "
                           "train.replay_rows to {:.0f}, or raise train.replay_megabytes",
                           needed, std::floor(replay.megabytes / megabytes_a_row)));
}

}  // namespace rollq
