#include "lib/jobfile/algorithm_rules.h"

namespace rollq {
namespace {

void set_pg_defaults(JobSettings& job) {
  job.train.lr = Schedule::constant(0.01);
  job.rollout.batch_mode = BatchMode::complete_episodes;
}

}  // namespace

AlgorithmRules pg_rules() {
  return {.name = "pg", .summary = "Plain policy gradient.", .defaults = set_pg_defaults};
}

}  // namespace rollq
