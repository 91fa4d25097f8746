// Conservative Q-learning (Kumar et al. 2020, equation 4) adds log sum exp Q - Q(action) to the
// loss of offline DQN. No reward corrects the value of an action that the log never takes, and this
// term keeps it below the values of those that it does.
#include "lib/algorithms/q_learning.h"
#include "lib/algorithms/replay_keys.h"

namespace rollq {
namespace {

class CqlConfig final : public QLearningConfig {
 public:
  CqlConfig() {
    q_.conservative = 1;
    q_.replay.n_step = 1;
  }

  void describe(SettingKeys& keys) override {
    describe_transitions(keys, q_.replay);
    describe_q_learning(keys);
    keys.add("conservative", real_field(q_.conservative, 0, 1e6), OnResume::free,
             "The weight of the term that lowers the values of actions that the log did not take.");
  }

  void check(const JobSettings& job, const KeyChecker& check) const override {
    check_transitions_loss(job, check);
  }

  AlgorithmNeeds needs() const override { return {.online = false, .offline = true}; }
};

}  // namespace

AlgorithmChoice cql_algorithm() {
  return {CqlConfig(),
          {.name = "cql",
           .summary = "Conservative Q-learning [from logs](offline.md), for discrete actions.",
           .unused_keys = QLearningConfig::unused_keys()}};
}

}  // namespace rollq
