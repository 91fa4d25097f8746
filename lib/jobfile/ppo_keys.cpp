#include "lib/job/job_fields.h"
#include "lib/jobfile/algorithm_rules.h"

namespace rollq {
namespace {

void describe_ppo(SettingKeys& keys, JobSettings& job) {
  PpoSettings& ppo = job.ppo;
  const auto add = [&](const std::string& name, Field field, std::string help) {
    keys.add(name, std::move(field), OnResume::free, std::move(help));
  };
  add("epochs", whole_field(ppo.epochs, 1, 1000), "Passes over each batch.");
  add("minibatch", whole_field(ppo.minibatch, 1, 1'000'000'000),
      "The most rows in a gradient step. A batch is split evenly, or taken whole if it is "
      "smaller.");
  add("gae_lambda", real_field(ppo.gae_lambda, 0, 1), "The λ of generalised advantage estimation.");
  add("clip", schedule_field(ppo.clip, 0, 1000),
      "How far the probability ratio may move from 1 before it is clipped.");
  add("value_loss", real_field(ppo.value_loss, 0, 1000), "The weight of the critic's loss.");
}

void check_ppo(const JobSettings& job, const KeyChecker& check) {
  check.schedule("train.clip", job.ppo.clip);
}

}  // namespace

AlgorithmRules ppo_rules() {
  return {.name = "ppo",
          .summary = "Proximal policy optimisation.",
          .critic = true,
          .describe = describe_ppo,
          .check = check_ppo};
}

}  // namespace rollq
