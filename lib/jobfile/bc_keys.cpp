#include "lib/jobfile/algorithm_rules.h"

namespace rollq {
namespace {

void describe_bc(SettingKeys& keys, JobSettings& job) {
  keys.add("minibatch", whole_field(job.bc.minibatch, 1, 1'000'000'000), OnResume::free,
           "The most rows in a gradient step. A batch is split evenly, or taken whole if it is "
           "smaller.");
}

}  // namespace

AlgorithmRules bc_rules() {
  return {.name = "bc",
          .summary = "Behaviour cloning [from logs](offline.md).",
          .unused = {"train.loss", "train.reward_scale", "model.critic"},
          .describe = describe_bc};
}

}  // namespace rollq
