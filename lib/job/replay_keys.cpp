#include "lib/job/replay_keys.h"

#include "lib/job/job_fields.h"
#include "lib/job/policies.h"

namespace rollq {

void describe_transitions(SettingKeys& keys, ReplaySettings& replay) {
  keys.add("minibatch", whole_field(replay.minibatch, 1, 65'536), OnResume::free,
           "Transitions in a gradient step.");
  keys.add("n_step", whole_field(replay.n_step, 1, 100), OnResume::fixed,
           "Rewards that a target sums before it takes an estimate of the rest.");
}

void describe_replay(SettingKeys& keys, ReplaySettings& replay) {
  constexpr std::int64_t kMostRows = 100'000'000;
  describe_transitions(keys, replay);
  keys.add("replay_ratio", real_field(replay.ratio, 1e-6, 1000), OnResume::free,
           "Gradient steps for each row that enters replay.");
  keys.add("learning_starts", whole_field(replay.learning_starts, 0, kMostRows), OnResume::free,
           "Rows that enter replay before the first gradient step.");
  keys.add("replay_rows", whole_field(replay.rows, 1, kMostRows), OnResume::fixed,
           "How many of the newest rows replay keeps, for each policy that trains.");
  keys.add("replay_megabytes", real_field(replay.megabytes, 0.001, 1e7), OnResume::fixed,
           "The most memory for those rows. If they would take more, fewer are kept.");
  keys.add("priority_exponent", real_field(replay.priority_exponent, 0, 1), OnResume::fixed,
           "A transition is drawn in proportion to its last error to this power; 0 is uniform.");
  keys.add("priority_correction", schedule_field(replay.priority_correction, 0, 1), OnResume::free,
           "How much of the bias of such draws the loss's weights take back; 1 is all.");
}

void check_replay(const JobSettings& job, const KeyChecker& check) {
  check.schedule("train.priority_correction", job.replay.priority_correction);
  if (any_model(job, [](const ModelSettings& model) { return model.memory != Memory::none; })) {
    check.refuse({"algorithm"},
                 "replay draws single transitions, so it cannot train a model with memory; remove "
                 R"(model.memory, or use algorithm "ppo")");
  }
}

}  // namespace rollq
