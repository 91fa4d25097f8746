#include "lib/jobfile/dqn_keys.h"
#include "lib/jobfile/replay_keys.h"

namespace rollq {
namespace {

void describe_cql(SettingKeys& keys, JobSettings& job) {
  describe_transitions(keys, job.replay);
  describe_q_learning(keys, job.dqn);
  keys.add("conservative", real_field(job.cql.conservative, 0, 1e6), OnResume::free,
           "The weight of the term that lowers the values of actions that the log did not take.");
}

void set_cql_defaults(JobSettings& job) {
  job.model.activation = Activation::relu;
  job.train.max_gradient_norm = 10;
  job.replay.n_step = 1;
}

}  // namespace

AlgorithmRules cql_rules() {
  return {.name = "cql",
          .summary = "Conservative Q-learning [from logs](offline.md), for discrete actions.",
          .unused = dqn_rules().unused,
          .defaults = set_cql_defaults,
          .describe = describe_cql,
          .check_seat = check_q_seat,
          .readout = q_readout};
}

}  // namespace rollq
