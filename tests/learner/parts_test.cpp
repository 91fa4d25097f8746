// The parts of a learner that need no broker.
#include "learner/evaluations.h"
#include "learner/speed_report.h"
#include "learner/training.h"
#include "lib/backends/backend.h"
#include "lib/core/error.h"
#include "lib/jobfile/job_file.h"
#include "lib/rollout/sampler.h"
#include "producer/drivers/sampling_requests.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

JobSettings small_job(const std::vector<std::string>& overrides = {}) {
  return parse_job(R"(
    algorithm = "ppo"
    env = { id = "CartPole-v1" }
    model = { hidden = [16], observation_filter = "mean_std" }
    rollout = { envs = 3, steps = 32, lanes = 2 }
    train = { epochs = 2, minibatch = 32, lr = { start = 1e-2, end = 0, steps = 2000 } }
    stop = { updates = 100 }
  )",
                   "the test's job", overrides);
}

/// What workers would make of the oldest order.
Batch sample_next(const JobSettings& job, const SamplingPlan& plan) {
  const BatchOrder& order = *plan.orders().front();
  const Policy policy = decode_policy(order.policies.front()->content);
  const auto actor = make_actor(policy.model, {});
  actor->load(policy.weights);
  const std::vector<RowForm> forms{{env_spec(job.env).seats.front()}};
  std::vector<Batch> lanes;
  lanes.reserve(order.lane_states.size());
  for (int lane = 0; lane < job.rollout.lanes; ++lane) {
    const wire::RolloutT request =
        rollout_request(job, order.batch, lane, order.lane_states.at(lane).saved);
    lanes.push_back(batch_of(run_rollout(request, policy, *actor, {}), forms));
  }
  return join_lanes(order.batch, std::move(lanes));
}

void train_for(Training& training, const JobSettings& job, int updates) {
  for (int i = 0; i < updates; ++i) training.learn(sample_next(job, training.plan()));
}

Evaluations::Shared checkpoint_at(std::int64_t update, std::size_t bytes = 1) {
  auto checkpoint = std::make_shared<Checkpoint>(Checkpoint{"job", "", update, 10 * update});
  checkpoint->sections["state"].resize(bytes);
  return checkpoint;
}

Episodes episodes_of(std::size_t count, double value) {
  return {std::vector(count, value), std::vector(count, 7)};
}

/// Of ten updates that took a second each.
wire::JobStatusT speed_of(double learning, SamplingTimes each, const RolloutSettings& rollout,
                          int slots) {
  SpeedTally tally;
  for (int i = 0; i < 10; ++i) tally += {1, 500, 1, learning, each};
  wire::JobStatusT status;
  report_speed(tally, rollout, slots, status);
  return status;
}

}  // namespace

TEST_CASE("training that is resumed after each update equals training that never stopped") {
  const std::string lag = GENERATE("0", "1", "2");
  const std::string mode = GENERATE("truncate_episodes", "complete_episodes");
  const JobSettings job = small_job({"rollout.lag=" + lag, "rollout.batch_mode=" + mode});
  Training whole("job", job, env_spec(job.env), {}, nullptr);
  Checkpoint saved = whole.checkpoint();
  for (int update = 1; update <= 6; ++update) {
    const std::string before = whole.weights_hash();
    train_for(whole, job, 1);
    REQUIRE(whole.weights_hash() != before);
    Training resumed("job", job, {}, decode_checkpoint(encode_checkpoint(saved)));
    train_for(resumed, job, 1);
    saved = resumed.checkpoint();
    REQUIRE(resumed.weights_hash() == whole.weights_hash());
    REQUIRE((encode_checkpoint(saved) == encode_checkpoint(whole.checkpoint())));
  }
}

TEST_CASE("batch n is sampled with version n - lag") {
  const JobSettings job = small_job({"rollout.lag=2"});
  Training training("job", job, env_spec(job.env), {}, nullptr);
  for (int batch = 0; batch < 6; ++batch) {
    const BatchOrder& order = *training.plan().orders().front();
    CHECK(order.batch == batch);
    CHECK(decode_policy(order.policies.front()->content).version == std::max(batch - 2, 0));
    train_for(training, job, 1);
  }
}

TEST_CASE("a checkpoint starts another job, but resumes only its own") {
  const JobSettings job = small_job();
  Training first("job", job, env_spec(job.env), {}, nullptr);
  train_for(first, job, 2);
  Checkpoint saved = first.checkpoint();
  const Training second("other", small_job({"seed=5"}), env_spec(job.env), {}, &saved);
  CHECK(second.weights_hash() == first.weights_hash());
  CHECK(second.updates() == 0);
  CHECK_THROWS_WITH(Training("job", small_job({"seed=5"}), {}, saved), says("seed"));
  saved.sections.erase("rollouts");
  CHECK_THROWS_AS(Training("job", job, {}, saved), FormatError);
}

TEST_CASE("training stops at the first limit that it reaches") {
  const auto [key, value] = GENERATE(
      table<std::string, std::string>({{"steps", "97"}, {"updates", "2"}, {"time", "15s"}}));
  // The mean is above this from the start, but is not yet one of 100 episodes.
  const JobSettings job = small_job({"stop.return_mean=1", "stop." + key + "=" + value});
  Training training("job", job, env_spec(job.env), {}, nullptr);
  for (int update = 0; update < 2; ++update) {
    CHECK_FALSE(training.stop_reached());
    train_for(training, job, 1);
    training.add_seconds(10);
  }
  CHECK(training.stop_reached() == key);
}

TEST_CASE("the window holds the last 100 episodes, also after saving") {
  EpisodeWindow window;
  CHECK_FALSE(EpisodeWindow(window.save()).return_mean());
  window.add(episodes_of(99, 1));
  CHECK_FALSE(window.is_full());
  window.add(episodes_of(25, 5));
  EpisodeWindow loaded(window.save());
  CHECK(loaded.is_full());
  CHECK(loaded.return_mean() == 2);
  CHECK(loaded.length_mean() == 7);
  loaded.add(episodes_of(300, -1));
  CHECK(loaded.return_mean() == -1);
  CHECK(loaded.total() == 424);
  CHECK_THROWS_AS(EpisodeWindow(encode_columns({})), FormatError);
}

TEST_CASE("the best evaluation is the same in whatever order they end") {
  const std::map<std::int64_t, double> returns{{1, 3}, {2, 9}, {3, 9}, {4, 5}};
  std::vector<std::int64_t> order{1, 2, 3, 4};
  do {
    Evaluations evaluations(std::nullopt, 0);
    for (const std::int64_t update : order) evaluations.add(checkpoint_at(update));
    Evaluations::Shared best;
    for (const std::int64_t update : order) {
      const auto outcome = evaluations.finish({update, episodes_of(2, returns.at(update))});
      CHECK(outcome.row.steps == 10 * update);
      if (outcome.best) best = outcome.best;
    }
    REQUIRE(best);
    CHECK(best->updates == 3);
    CHECK(best->evaluation_return == 9);
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("pending evaluations are limited, and outlast a resume") {
  Evaluations evaluations(std::nullopt, 0);
  std::int64_t update = 0;
  while (evaluations.has_room()) evaluations.add(checkpoint_at(++update));
  CHECK(update == Evaluations::kMaxPending);

  Checkpoint saved = *checkpoint_at(3);
  evaluations.save_into(saved);
  Evaluations resumed(5.0, 1);
  resumed.load_from(saved);
  CHECK(resumed.pending().size() == 3);
  const auto worse = resumed.finish({2, {{1, 7}, {10, 20}}});
  CHECK_FALSE(worse.best);
  CHECK(worse.row.values ==
        Metrics{{"return_mean", 4}, {"return_std", 3}, {"length_mean", 15}, {"episodes", 2}});
  CHECK(resumed.finish({3, episodes_of(1, 6)}).best);
}

TEST_CASE("a checkpoint carries only the newest of large pending evaluations") {
  Evaluations evaluations(std::nullopt, 0);
  for (const int update : {1, 2}) {
    evaluations.add(checkpoint_at(update, Evaluations::kMaxCarriedBytes * 6 / 10));
  }
  Checkpoint saved = *checkpoint_at(2);
  evaluations.save_into(saved);
  Evaluations resumed(std::nullopt, 0);
  resumed.load_from(saved);
  REQUIRE(resumed.pending().size() == 1);
  CHECK(resumed.pending().contains(2));
}

TEST_CASE("the speed report names what limits a job, and what to change") {
  const auto check = [](const wire::JobStatusT& status, const char* limit, const char* advice) {
    CHECK(status.steps_per_second == 500);
    CHECK(status.bottleneck == limit);
    CHECK_THAT(status.advice, says(advice));
  };
  check(speed_of(0.9, {0.1}, {}, 2), "learning", "more workers will not help");
  check(speed_of(0.6, {0.4}, {.lag = 0}, 4), "learning", "--set rollout.lag=1");
  check(speed_of(0.1, {0.8, 0.1}, {}, 4), "environment", "it can run 8 rollouts at once");
  check(speed_of(0.1, {0.1, 0.8}, {}, 8), "inference", "raise rollout.lanes and add");
  // Its four lanes keep one core busy, or leave most of it to another job.
  check(speed_of(0.1, {0.2, 0, 1}, {}, 1), "environment", "add workers");
  check(speed_of(0.1, {0.05, 0, 1}, {}, 1), "queue", "add workers");
  check(speed_of(0.1, {0.5}, {.max_tasks = 2}, 8), "environment", "rollout.max_tasks");
  // With a lag, more tasks than lanes could run at once.
  check(speed_of(0.1, {0.5}, {.max_tasks = 4}, 8), "environment", "rollout.max_tasks");
  // 128 steps × 0.1 s / (7% × 0.2 s) is 914.3.
  check(speed_of(0.1, {0.2, 0, 0, 0.1}, {}, 8), "transfer",
        "--set rollout.steps=915 --set rollout.lanes=8");
}

}  // namespace rollq
