#include "lib/job/job_fields.h"
#include "lib/jobfile/algorithm_rules.h"

namespace rollq {
namespace {

void set_impala_defaults(JobSettings& job) {
  job.rollout.steps = 32;
  job.train.entropy = Schedule::constant(0.01);
}

void describe_impala(SettingKeys& keys, JobSettings& job) {
  ImpalaSettings& impala = job.impala;
  const auto add = [&](const std::string& name, Field field, std::string help) {
    keys.add(name, std::move(field), OnResume::free, std::move(help));
  };
  add("epochs", whole_field(impala.epochs, 1, 1000),
      "Passes over each batch. With more than one, set `clip`.");
  add("minibatch", whole_field(impala.minibatch, 1, 1'000'000'000),
      "The most rows in a gradient step. A batch is split evenly, or taken whole if it is "
      "smaller.");
  add("clip", schedule_field(impala.clip, 0, 1000),
      "Above 0, the objective is clipped as PPO's is (APPO).");
  add("max_ratio", real_field(impala.max_ratio, 1e-6, 100),
      "V-trace's limit on the importance ratio of a row's own step, ρ.");
  add("max_trace", real_field(impala.max_trace, 0, 100),
      "Its limit on the ratios that carry later errors back, c; at most `max_ratio`.");
  add("gae_lambda", real_field(impala.gae_lambda, 0, 1), "Each c is also multiplied by this.");
  add("value_loss", real_field(impala.value_loss, 0, 1000), "The weight of the critic's loss.");
}

void check_impala(const JobSettings& job, const KeyChecker& check) {
  check.schedule("train.clip", job.impala.clip);
  if (job.impala.max_trace <= job.impala.max_ratio) return;
  check.refuse({"train.max_trace", "train.max_ratio"},
               "V-trace may not converge with these; lower train.max_trace or raise "
               "train.max_ratio");
}

}  // namespace

AlgorithmRules impala_rules() {
  return {.name = "impala",
          .summary = "IMPALA: an actor and a critic, corrected by V-trace. With `clip` it is APPO.",
          .critic = true,
          .defaults = set_impala_defaults,
          .describe = describe_impala,
          .check = check_impala};
}

}  // namespace rollq
