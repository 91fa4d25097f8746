// Batches from logs, and what the offline algorithms learn from them.
#include <numeric>

#include "learner/log_batches.h"
#include "learner/training.h"
#include "lib/backends/backend.h"
#include "lib/job/saved_spaces.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/job_file.h"
#include "lib/model/scores.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

JobSettings offline_job(const std::vector<std::string>& overrides) {
  return parse_job(R"(
    algorithm = "dqn"
    data = { train = "/logs" }
    model = { hidden = [16] }
    rollout = { envs = 8, steps = 8 }
    train = { lr = 0.01, minibatch = 16 }
    stop = { updates = 1000 }
  )",
                   "the test's job", overrides);
}

/// Its observations, actions and rewards are zeros, and so is each mask.
Log blank_log(const Seat& seat, const std::vector<std::pair<int, SegmentEnd>>& episodes) {
  std::vector<std::int64_t> numbers;
  std::array<Bytes, 3> endings;
  std::size_t finals = 0;
  for (std::int64_t number = 0; const auto& [length, ending] : episodes) {
    numbers.insert(numbers.end(), length, number++);
    for (Bytes& flags : endings) flags.resize(numbers.size());
    endings.at(static_cast<std::size_t>(ending)).back() = 1;
    finals += ending == SegmentEnd::terminated ? 0 : 1;
  }
  Log log{seat};
  const auto add = [&](std::string_view name, const FlatSpace& space, std::size_t count) {
    log.rows.set(name, Column(space.dtype, space.column_shape(count)));
  };
  add(row::kObservation, seat.observation, numbers.size());
  add(row::kFinalObservation, seat.observation, finals);
  add(row::kAction, seat.action, numbers.size());
  for (const auto name : {row::kLogProb, row::kReward}) add(name, {}, numbers.size());
  for (const auto name : {row::kAgent, row::kPolicy})
    add(name, FlatSpace::discrete(1), numbers.size());
  if (seat.frame_stack > 1) {
    add(row::kEarlierFrames, seat.observation, episodes.size() * (seat.frame_stack - 1));
  }
  log.rows.set(row::kEpisode, Column::of(numbers));
  log.rows.set(row::kTerminated, Column::of(endings[0]));
  log.rows.set(row::kTruncated, Column::of(endings[1]));
  log.rows.set(row::kCut, Column::of(endings[2]));
  return log;
}

template <class T>
std::span<T> elements(const Log& log, std::string_view name) {
  return Column(log.rows.at(name)).as<T>();
}

/// Three episodes of one-pixel frames, in which each frame is one more than the frame before it.
Log counting_log() {
  Log log =
      blank_log({"agent", FlatSpace::image(1, 1, 1), FlatSpace::discrete(2), 3},
                {{5, SegmentEnd::truncated}, {1, SegmentEnd::terminated}, {14, SegmentEnd::cut}});
  const auto frames = elements<std::uint8_t>(log, row::kObservation);
  std::iota(frames.begin(), frames.begin() + 5, 10);
  frames[5] = 50;
  std::iota(frames.begin() + 6, frames.end(), 100);
  std::ranges::copy(Bytes{15, 114}, elements<std::uint8_t>(log, row::kFinalObservation).begin());
  std::ranges::copy(Bytes{8, 9, 48, 49, 98, 99},
                    elements<std::uint8_t>(log, row::kEarlierFrames).begin());
  return log;
}

/// From the earlier frames to the final one.
std::vector<Bytes> frames_by_segment(const Columns& rows) {
  const ByteView frames = rows.at(row::kObservation).bytes();
  auto earlier = rows.at(row::kEarlierFrames).bytes().begin();
  auto final = rows.at(row::kFinalObservation).bytes().begin();
  std::vector<Bytes> all;
  for (const auto& [begin, end, ending] : segments_of(rows)) {
    Bytes& seen = all.emplace_back(earlier, earlier + 2);
    earlier += 2;
    seen.insert(seen.end(), frames.begin() + begin, frames.begin() + end);
    if (ending != SegmentEnd::terminated) seen.push_back(*final++);
  }
  return all;
}

TEST_CASE("both batch modes draw every row alike, and only one of them cuts episodes") {
  const Log log = counting_log();
  const BatchMode mode = GENERATE(BatchMode::truncate_episodes, BatchMode::complete_episodes);
  const LogBatches batches(log, {.envs = 20, .steps = 4, .batch_mode = mode}, 1);
  std::map<int, double> drawn;
  std::set<std::size_t> lengths;
  bool are_in_order = true;
  for (int number = 0; number < 200; ++number) {
    const Columns rows = batches.draw(number);
    check_rows(rows, log.seat);
    for (const std::uint8_t frame : rows.at(row::kObservation).bytes()) ++drawn[frame];
    for (const RowSegment& segment : segments_of(rows)) lengths.insert(segment.end - segment.begin);
    for (const Bytes& seen : frames_by_segment(rows)) {
      are_in_order &= std::ranges::adjacent_find(seen, [](int frame, int next) {
                        return next != frame + 1;
                      }) == seen.end();
    }
  }
  CHECK(are_in_order);
  CHECK(lengths == (mode == BatchMode::complete_episodes ? std::set<std::size_t>{1, 5, 14}
                                                         : std::set<std::size_t>{1, 2, 3, 4}));
  REQUIRE(drawn.size() == 20);
  for (const auto& [frame, count] : drawn) CHECK(count == Approx(drawn[100]).epsilon(0.2));
  CHECK(batches.draw(3) == batches.draw(3));
  CHECK(batches.draw(3) != batches.draw(4));
}

void learn_from(const Log& log, const JobSettings& job, Training& training, int updates) {
  const LogBatches batches(log, job.rollout, 1);
  for (int i = 0; i < updates; ++i) {
    training.learn({.rows = {batches.draw(training.updates())}, .lane_states = {LaneState()}});
  }
}

Checkpoint trained_on(const Log& log, const std::vector<std::string>& overrides, int updates) {
  const JobSettings job = offline_job(overrides);
  Training training("job", job, {"the log", {log.seat}}, {}, nullptr);
  learn_from(log, job, training, updates);
  return training.checkpoint();
}

/// Of the checkpoint's policy, for an observation of one number.
std::vector<float> scores_at(const Checkpoint& checkpoint, float seen) {
  const Policy policy = decode_policy(checkpoint.section(policy_section(kDefaultPolicy)));
  const auto trainer = make_trainer(policy.model, {});
  trainer->load(policy.weights);
  policy.filter.apply({&seen, 1}, {&seen, 1});
  Columns staged;
  staged.add<float>(staged::kObservation, {1, 1}).front() = seen;
  trainer->stage(staged);
  std::vector<float> scores(policy.model.outputs());
  trainer->forward({.scores = scores});
  return scores;
}

/// Episodes of two steps, seen as 500 and then 501, that pay -1 and then -2 or, for action 1, -1.
/// A quarter of the actions are 1, and none is 2.
Log two_step_log() {
  Log log = blank_log({"agent", FlatSpace::box({0}, {1000}), FlatSpace::discrete(3)},
                      {16, {2, SegmentEnd::terminated}});
  for (std::size_t row = 0; row < 32; ++row) {
    const bool takes_one = (row % 2 == 0 ? row / 2 % 4 : row / 8) == 0;
    elements<float>(log, row::kObservation)[row] = static_cast<float>(500 + row % 2);
    elements<std::int32_t>(log, row::kAction)[row] = takes_one ? 1 : 0;
    elements<float>(log, row::kReward)[row] = row % 2 == 0 || takes_one ? -1 : -2;
  }
  return log;
}

TEST_CASE("offline DQN trusts an action that was never logged, and CQL does not") {
  const Log log = two_step_log();
  const std::vector<std::string> common{"model.observation_filter=mean_std", "train.gamma=0.5",
                                        "train.target_every=20", "train.dueling=false"};
  const std::vector<float> plain = scores_at(trained_on(log, common, 150), 501);
  CHECK(plain[0] == Approx(-2).margin(0.05));
  CHECK(plain[1] == Approx(-1).margin(0.05));
  CHECK(best_action(plain) == 2);

  std::vector<std::string> careful = common;
  careful.insert(careful.end(), {"algorithm=cql", "train.conservative=0.05"});
  const Checkpoint conservative = trained_on(log, careful, 150);
  CHECK(best_action(scores_at(conservative, 501)) == 1);
  CHECK(scores_at(conservative, 500)[0] == Approx(-1.5).margin(0.15));
}

TEST_CASE("behaviour cloning takes each action as often as the log does") {
  const Checkpoint cloned = trained_on(
      two_step_log(), {"algorithm=bc", "model.observation_filter=mean_std", "train.lr=3e-3"}, 150);
  std::vector<float> odds = scores_at(cloned, 501);
  to_probabilities({.heads = {{Head::categorical, 3}}}, {}, odds);
  CHECK(odds[1] == Approx(0.25).margin(0.08));
  CHECK(odds[2] < 0.02);
}

TEST_CASE("a clone of continuous actions does the same between other bounds") {
  constexpr float kAny = std::numeric_limits<float>::infinity();
  const Log log = blank_log({"agent", FlatSpace::box({-1}, {1}), FlatSpace::box({-kAny}, {kAny})},
                            {{32, SegmentEnd::truncated}});
  for (std::size_t row = 0; row < 32; ++row) {
    const float seen = elements<float>(log, row::kObservation)[row] = row % 2 == 0 ? -1 : 1;
    elements<float>(log, row::kAction)[row] = 2 + seen + (row % 4 < 2 ? 0.25F : -0.25F);
  }
  Checkpoint cloned = trained_on(log, {"algorithm=bc"}, 150);
  const float before = scores_at(cloned, 1).front();
  CHECK(before == Approx(3).margin(0.15));

  const FlatSpace bounded = FlatSpace::box({-2}, {6});
  fit_policy(cloned, policy_section(kDefaultPolicy), log.seat,
             {"agent", log.seat.observation, bounded}, /*from_logs=*/true);
  std::array<float, 1> after{};
  scale_action(bounded, scores_at(cloned, 1), after);
  CHECK(after[0] == Approx(before));
  const Columns state = decode_columns(cloned.section(algorithm_section(kDefaultPolicy)));
  CHECK(4 * std::exp(state.get<float>("trainer.actor.log_std")[0]) == Approx(0.25).margin(0.05));
}

TEST_CASE("an offline job goes on exactly from its checkpoint") {
  const Log log = GENERATE(counting_log(), two_step_log());
  const std::string algorithm = GENERATE("dqn", "cql", "bc");
  const std::vector<std::string> overrides{
      "algorithm=" + algorithm, log.seat.frame_stack > 1 ? "rollout.batch_mode=complete_episodes"
                                                         : "model.observation_filter=mean_std"};
  const JobSettings job = offline_job(overrides);
  Training resumed("job", job, {}, trained_on(log, overrides, 3));
  learn_from(log, job, resumed, 3);
  CHECK(resumed.checkpoint().sections == trained_on(log, overrides, 6).sections);
}

TEST_CASE("a job is refused the keys and algorithms of the other kind of source") {
  const auto refusal = [](const std::string& change, const std::string& words) {
    CHECK_THROWS_WITH(offline_job({change}), says(words));
  };
  refusal("algorithm=ppo", "needs an environment");
  refusal("evaluation.every=5", "add test = ");
  for (const char* change : {"rollout.lag=1", "train.replay_rows=10", "stop.return_mean=1",
                             "model.memory=lstm", "train.epsilon=0.1"}) {
    refusal(change, "means nothing to a job that learns from [data]");
  }
  const std::string online = "env.id = \"CartPole-v1\"\nstop.updates = 1\nalgorithm = ";
  CHECK_THROWS_WITH(parse_job(online + "\"bc\"", "job"), says("learns from logs"));
  CHECK_THROWS_WITH(parse_job(online + "\"ppo\"\nestimate.lr = 0.1", "job"), says("[data]"));

  const std::string resolved = resolved_job(offline_job({"data.test=/more"}));
  CHECK(resolved_job(parse_job(resolved, "job")) == resolved);
  CHECK(parse_job(resolved, "job").evaluation.every == 100);
}

}  // namespace
}  // namespace rollq
