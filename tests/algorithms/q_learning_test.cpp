#include "lib/algorithms/q_learning.h"

#include <cmath>

#include "lib/backends/backend.h"
#include "lib/batch/returns.h"
#include "lib/model/scores.h"
#include "tests/algorithms/configured.h"
#include "tests/algorithms/training_loop.h"
#include "tests/batch/replay_story.h"
#include "tests/support/catch.h"

namespace rollq {

TEST_CASE("the targets of Q-learning are those of the papers, over the legal actions") {
  constexpr std::size_t kRows = 50;
  constexpr std::size_t kActions = 4;
  RandomStream random(3);
  std::vector<float> rewards, discounts, current, target;
  std::vector<bool> legal;
  for (std::size_t i = 0; i < kRows * kActions; ++i) {
    legal.push_back(i % kActions == i / kActions % kActions || random.below(2) == 0);
    current.push_back(legal[i] ? static_cast<float>(random.normal()) : kMaskedLogit);
    target.push_back(legal[i] ? static_cast<float>(random.normal()) : kMaskedLogit);
    if (i % kActions != 0) continue;
    rewards.push_back(static_cast<float>(random.normal()));
    discounts.push_back(random.below(4) == 0 ? 0 : 0.9F);
  }
  std::vector<float> plain(kRows), doubled(kRows);
  q_targets(rewards, discounts, target, target, plain);
  q_targets(rewards, discounts, current, target, doubled);
  for (std::size_t i = 0; i < kRows; ++i) {
    std::map<float, float> target_by_current;
    double highest = -HUGE_VAL;
    for (std::size_t at = i * kActions; at < (i + 1) * kActions; ++at) {
      if (!legal[at]) continue;
      target_by_current[current[at]] = target[at];
      highest = std::max<double>(highest, target[at]);
    }
    CHECK(plain[i] == Approx(rewards[i] + discounts[i] * highest).margin(1e-6));
    CHECK(doubled[i] ==
          Approx(rewards[i] + discounts[i] * target_by_current.rbegin()->second).margin(1e-6));
  }
  CHECK(plain != doubled);
}

TEST_CASE("DQN finds exact values, and takes none from an action that is masked") {
  // From state 0 all leads to state 1, where action a pays 1 + 4a. Coming that way, 1 is not legal.
  Seat seat = small_seat();
  Columns rows =
      made_rows({{0, {{0, 0, 0}, {1, 1, 0}}}, {1, {{0, 1, 1}, {1, 1, 0}}}, {2, {{1, 5, 1}}}});
  seat.masked = GENERATE(false, true);
  if (seat.masked) rows.set(row::kMask, Column::of(Bytes{1, 1, 1, 0, 1, 1, 1, 0, 1, 1}, {5, 2}));
  JobSettings job = dqn_job("learning_starts=0 replay_ratio=300 minibatch=10 n_step=1");
  job.model.hidden = {};
  job.train.lr = Schedule::constant(0.02);
  set_keys(job.algorithm,
           fmt::format("double={} dueling=false target_every=50", GENERATE(false, true)));
  set_keys(job.algorithm, "epsilon={start=1,end=0,steps=10}");
  const auto dqn = make_algorithm(job, seat, {});
  const Metrics metrics = dqn->update(rows, 6);
  CHECK(metrics.at("gradient_steps") == 1500);
  CHECK(dqn->policy().exploration == Approx(0.4));
  const Columns weights = dqn->weights();
  const auto first_state = weights.get<float>("actor.0.bias");
  const double later = seat.masked ? 1 : 5;
  CHECK(first_state[0] == Approx(0.9 * later).margin(0.1));
  CHECK(first_state[1] == Approx(1 + 0.9 * later).margin(0.1));
}

TEST_CASE("N updates of DQN, a restart with other threads and N more equal 2N updates") {
  JobSettings job = dqn_job(
      "replay_rows=150 learning_starts=50 replay_ratio=0.1 minibatch=16 priority_exponent=0.6");
  job.env = {"CartPole-v1", R"({"max_episode_steps": 15})"};
  job.model = {.hidden = {9}, .observation_filter = FilterKind::mean_std};
  job.rollout = {.envs = 3, .steps = 10, .lanes = 2};
  set_keys(job.algorithm, "target_every=7 epsilon={start=1,end=0.1,steps=200}");
  const Backend backend = GENERATE(Backend::fused, Backend::torch);
  if (backend == Backend::torch && !torch_installed()) return;

  TrainingLoop whole(job, {backend});
  TrainingLoop resumed(job, {backend});
  for (int update = 0; update < 12; ++update) {
    if (update % 7 == 1) resumed.restart({.backend = backend, .threads = 2});
    REQUIRE(resumed.update() == whole.update());
  }
  CHECK(resumed.algorithm().save() == whole.algorithm().save());
  const Columns state = whole.algorithm().save();
  CHECK_FALSE(state.at("trainer.target.actor.0.weight") == state.at("trainer.actor.0.weight"));
}

TEST_CASE("DQN learns from stacked images with masks, the same on each back end") {
  if (!torch_installed()) return;
  JobSettings job = dqn_job("learning_starts=0 replay_ratio=0.2 minibatch=8");
  job.model.hidden = {5};
  const auto metrics_on = [&](Backend backend) {
    Story story(3, false);
    return make_algorithm(job, story.seat, {backend})->update(story.next_batch(10), 0);
  };
  const Metrics fused = metrics_on(Backend::fused);
  for (const auto& [name, value] : metrics_on(Backend::torch)) {
    CHECK(value == Approx(fused.at(name)).epsilon(1e-3));
  }
  job.model.convolutions = {{2, 1, 1}};
  CHECK(metrics_on(Backend::automatic).at("gradient_norm") > 0);
}

TEST_CASE("DQN says when its numbers are no longer finite") {
  JobSettings job = dqn_job("learning_starts=0 replay_ratio=5 priority_exponent=1");
  job.train.lr = Schedule::constant(1e30);
  CHECK_THROWS_WITH(make_algorithm(job, small_seat(), {})->update(numbered_rows(1, 9), 0),
                    says("became NaN or infinite in update 1"));
}

}  // namespace rollq
