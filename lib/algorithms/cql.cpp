// Q-learning from logs. A log is a replay that never changes, so each update is one pass over a
// batch that was drawn from it.
//
// Conservative Q-learning (Kumar et al. 2020, equation 4) adds log sum exp Q - Q(action) to the
// loss. No reward corrects the value of an action that the log never takes, and this term keeps it
// below the values of those that it does. Offline DQN is the same without it.
#include "lib/algorithms/q_learning.h"
#include "lib/batch/minibatches.h"
#include "lib/batch/transition_store.h"

namespace rollq {
namespace {

class OfflineQLearning final : public QLearning {
 public:
  OfflineQLearning(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
                   double conservative)
      : QLearning(settings, seat, backend, conservative), seat_(seat) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    add_to_filter(rows);
    const ObservationFilter current = filter();
    TransitionStore store(settings(), seat_);
    std::vector<std::int64_t> decisions = store.add_whole(rows);
    for (const auto minibatch :
         minibatches_of(decisions, settings().replay.minibatch, settings().seed, updates())) {
      store.gather(minibatch, current, transitions_);
      learn(transitions_, steps);
    }
    return finish_update(steps);
  }

 private:
  Seat seat_;
  Transitions transitions_;
};

}  // namespace

std::unique_ptr<Algorithm> make_cql(const JobSettings& settings, const Seat& seat,
                                    const BackendChoice& backend) {
  return std::make_unique<OfflineQLearning>(settings, seat, backend, settings.cql.conservative);
}

std::unique_ptr<Algorithm> make_offline_dqn(const JobSettings& settings, const Seat& seat,
                                            const BackendChoice& backend) {
  return std::make_unique<OfflineQLearning>(settings, seat, backend, 0);
}

}  // namespace rollq
