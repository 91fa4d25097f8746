#include "lib/jobfile/algorithm_rules.h"

namespace rollq {
namespace {

constexpr int kStalenessForEachLane = 4;

void set_a3c_defaults(JobSettings& job) {
  job.rollout.steps = 32;
  job.rollout.lag = 0;
  job.train.entropy = Schedule::constant(0.01);
}

void describe_a3c(SettingKeys& keys, JobSettings& job) {
  A3cSettings& a3c = job.a3c;
  keys.add("max_staleness", whole_field(a3c.max_staleness, 0, 1'000'000), OnResume::free,
           "A gradient is dropped if more updates than this were made after its weights.")
      .default_note = "4 × `lanes` × (`lag` + 1)";
  keys.add("gae_lambda", real_field(a3c.gae_lambda, 0, 1), OnResume::free,
           "The λ of generalised advantage estimation; 1 gives n-step returns.");
  keys.add("value_loss", real_field(a3c.value_loss, 0, 1000), OnResume::free,
           "The weight of the critic's loss.");
}

void derive_a3c(JobSettings& job, const SettingKeys& keys) {
  if (keys.stated("train.max_staleness")) return;
  job.a3c.max_staleness = kStalenessForEachLane * job.rollout.lanes * (job.rollout.lag + 1);
}

void check_a3c(const JobSettings& job, const KeyChecker& check) {
  if (!job.train.loss.empty()) {
    check.refuse({"train.loss", "algorithm"},
                 R"(A3C's workers compute only the built-in loss; remove train.loss, or use )"
                 R"("impala" or "ppo")");
  }
  if (job.train.normalize_rewards) {
    check.refuse({"train.normalize_rewards", "algorithm"},
                 "A3C's learner sees no rewards to normalise; use train.reward_scale instead");
  }
}

}  // namespace

AlgorithmRules a3c_rules() {
  return {.name = "a3c",
          .summary =
              "Asynchronous advantage actor-critic: each update is one lane's gradient, which a "
              "worker computes. It takes neither `train.loss` nor `train.normalize_rewards`.",
          .critic = true,
          .unused = {"rollout.publish_every", "rollout.half_precision"},
          .defaults = set_a3c_defaults,
          .describe = describe_a3c,
          .derive = derive_a3c,
          .check = check_a3c};
}

}  // namespace rollq
