#include "lib/batch/replay.h"

#include <cmath>
#include <numeric>

#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/jobfile/job_file.h"
#include "lib/model/staged.h"
#include "lib/run/replay_segments.h"
#include "tests/batch/replay_story.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// A job and the settings of its replay.
struct ReplayJob : JobSettings {
  ReplaySettings replay;
};

ReplayJob replay_job(const ReplaySettings& replay) { return {{.train = {.gamma = 0.9}}, replay}; }

Replay replay_of(const ReplayJob& job, const Seat& seat) { return {job, job.replay, seat}; }

Bytes staged_row(const Transitions& transitions, std::string_view name, std::size_t index) {
  const ByteView all = transitions.staged.at(name).bytes();
  const std::size_t size = all.size() / (2 * transitions.size());
  const ByteView one = all.subspan(index * size, size);
  return {one.begin(), one.end()};
}

/// Against Sutton and Barto's equation 7.4 on the whole episode, of which what has been told so far
/// is known.
void require_literal(const Story& story, const ReplayJob& job, const Transitions& drawn) {
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    const Bytes seen = staged_row(drawn, staged::kObservation, i);
    const int e = seen[seen.size() - 2];
    const int t = seen.back();
    const Story::Episode& episode = story.episodes[e];
    const int later = std::min(t + job.replay.n_step, episode.told);
    double sum = 0;
    for (int k = t; k < later; ++k) sum += std::pow(job.train.gamma, k - t) * Story::reward(e, k);
    CAPTURE(e, t, later);
    REQUIRE(seen == story.stack(e, t));
    REQUIRE(drawn.rewards[i] == Approx(job.train.reward_scale * sum).margin(1e-6));
    if (story.seat.masked) {
      REQUIRE(staged_row(drawn, staged::kMask, i) == Story::mask(e, t));
    } else {
      REQUIRE(drawn.staged.get<float>(staged::kAction)[2 * i + 1] == static_cast<float>(t));
    }
    if (later == episode.length && episode.terminates) {
      REQUIRE(drawn.discounts[i] == 0);
      continue;
    }
    REQUIRE(drawn.discounts[i] == Approx(std::pow(job.train.gamma, later - t)));
    REQUIRE(staged_row(drawn, staged::kObservation, drawn.size() + i) == story.stack(e, later));
    if (!story.seat.masked) continue;
    REQUIRE(staged_row(drawn, staged::kMask, drawn.size() + i) == Story::mask(e, later));
  }
}

TEST_CASE("n-step transitions and stacks are those of whole episodes, however they were cut") {
  Story story(GENERATE(1, 3), GENERATE(false, true));
  ReplayJob job = replay_job({.n_step = GENERATE(1, 4)});
  job.train.reward_scale = 0.5;
  const int steps = GENERATE(1, 5);
  TransitionStore store(job.train, job.replay.n_step, story.seat);
  for (int batch = 0; batch < 60 / steps; ++batch) store.add(store.pack(story.next_batch(steps)));

  std::int64_t frames = 0;
  std::size_t complete = 0;
  for (const auto& [length, terminates, has_past, told] : story.episodes) {
    if (told == 0) continue;
    frames += told + (told == length && !terminates ? 1 : 0) +
              (has_past ? story.seat.frame_stack - 1 : 0);
    complete += told == length ? told : std::max(told - job.replay.n_step, 0);
  }
  CHECK(store.end() == frames);
  std::vector<std::int64_t> ready(store.end());
  std::iota(ready.begin(), ready.end(), 0);
  std::erase_if(ready, [&](std::int64_t number) { return !store.is_ready(number); });
  REQUIRE(ready.size() == complete);
  Transitions all;
  store.gather(ready, {}, all);
  require_literal(story, job, all);
}

TEST_CASE("rows that stand alone are all ready, and their transitions end at a cut") {
  Story story(3, false);
  const ReplayJob job = replay_job({.n_step = 3});
  for (int batch = 0; batch < 6; ++batch) {
    TransitionStore store(job.train, job.replay.n_step, story.seat);
    const std::vector<std::int64_t> numbers = store.add_whole(story.next_batch(4));
    REQUIRE(numbers.size() == 8);
    Transitions all;
    store.gather(numbers, {}, all);
    require_literal(story, job, all);
  }
}

/// Through segments and a checkpoint's bytes.
SavedReplay stored_and_read(const SavedReplay& saved) {
  Checkpoint checkpoint{.replays = {{"p", saved}}};
  const auto [segment, content] = next_segment(saved, saved.first_batch);
  name_segments(checkpoint, "p", std::array{segment});
  Checkpoint read = decode_checkpoint(encode_checkpoint(checkpoint));
  CHECK_THROWS_WITH(replay_in(read, "p"), says("names no replay"));
  const auto lose = [](const ReplaySegment&) -> Bytes { throw Error("it is gone"); };
  CHECK_THROWS_WITH(load_replays(read, lose), says("cannot be read: it is gone"));
  load_replays(read, [bytes = content](const ReplaySegment&) { return bytes; });
  return replay_in(read, "p");
}

TEST_CASE("a full replay draws only whole transitions, and the same ones after it was stored") {
  Story story(3, false);
  const ReplayJob job = replay_job({.rows = 37,
                                    .learning_starts = 0,
                                    .ratio = 1,
                                    .minibatch = 48,
                                    .n_step = 2,
                                    .priority_exponent = GENERATE(0.0, 0.7)});
  Replay whole = replay_of(job, story.seat);
  Replay resumed = replay_of(job, story.seat);
  RandomStream random;
  std::vector<float> errors(48);
  int drawing_batches = 0;
  for (int batch = 0; batch < 40; ++batch) {
    const Columns rows = story.next_batch(1 + batch % 3);
    const std::int64_t steps = whole.add(rows);
    REQUIRE(resumed.add(rows) == steps);
    REQUIRE(whole.metrics().at("replay_rows") <= 37);
    if (steps == 0) continue;
    ++drawing_batches;
    const Transitions& drawn = whole.draw({}, 0);
    const Transitions& again = resumed.draw({}, 0);
    require_literal(story, job, drawn);
    REQUIRE((again.staged == drawn.staged && again.weights == drawn.weights));
    for (float& error : errors) error = static_cast<float>(3 * random.normal());
    whole.prioritize(errors);
    resumed.prioritize(errors);
    const SavedReplay saved = stored_and_read(resumed.save());
    resumed = replay_of(job, story.seat);
    resumed.load(saved);
  }
  CHECK(drawing_batches >= 36);
  CHECK(whole.save().first_batch > 25);
  ReplayJob smaller = job;
  smaller.replay.rows = 25;
  Replay shrunk = replay_of(smaller, story.seat);
  shrunk.load(whole.save());
  CHECK(shrunk.metrics().at("replay_rows") <= 25);
  REQUIRE(shrunk.add(story.next_batch(5)) > 0);
  require_literal(story, job, shrunk.draw({}, 0));
  CHECK_THROWS_WITH(replay_of(job, small_seat()).load(whole.save()), says("observation"));
}

TEST_CASE("transitions are drawn by priority, with the weights of Schaul et al.") {
  const double alpha = GENERATE(0.0, 0.6);
  Replay replay = replay_of(replay_job({.learning_starts = 0,
                                        .minibatch = 2000,
                                        .priority_exponent = alpha,
                                        .priority_correction = {0, 1, 100}}),
                            small_seat());
  replay.add(numbered_rows(0, 4));
  const auto seen = replay.draw({}, 0).staged.get<float>(staged::kObservation).first(2000);
  // The last is the highest so far, which a new row starts with.
  const std::array sizes{0.5F, 1.0F, 2.0F, 8.0F, 8.0F};
  std::vector<float> errors(seen.size());
  std::ranges::transform(seen, errors.begin(),
                         [&](float i) { return -sizes.at(static_cast<std::size_t>(i)); });
  replay.prioritize(errors);
  replay.add(numbered_rows(4, 1));

  const Transitions& drawn = replay.draw({}, 70);
  const auto numbers = drawn.staged.get<float>(staged::kObservation).first(2000);
  double total = 0;
  for (const float size : sizes) total += std::pow(size, alpha);
  const auto weight = [&](std::size_t i) {
    return std::pow(5 * std::pow(sizes.at(i), alpha) / total, -0.7);
  };
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto times = static_cast<double>(std::ranges::count(numbers, static_cast<float>(i)));
    CHECK(times == Approx(2000 * std::pow(sizes.at(i), alpha) / total).margin(2));
    const auto place = std::ranges::find(numbers, static_cast<float>(i)) - numbers.begin();
    CHECK(drawn.weights.at(place) == Approx(weight(i) / weight(0)).epsilon(1e-4));
  }
}

TEST_CASE("gradient steps follow the rows, whatever the size of a batch") {
  const int size = GENERATE(1, 4, 25);
  Replay replay = replay_of(replay_job({.learning_starts = 30, .ratio = 0.3}), small_seat());
  std::int64_t steps = 0;
  for (int first = 0; first < 100; first += size) {
    steps += replay.add(numbered_rows(first, size));
    if (first + size <= 30) REQUIRE(steps == 0);
  }
  CHECK(steps == 21);
}

TEST_CASE("the filter is applied as transitions are drawn") {
  Replay replay =
      replay_of(replay_job({.learning_starts = 0, .ratio = 1, .minibatch = 1}), small_seat());
  replay.add(made_rows({{0, {{3}}, SegmentEnd::truncated, 5}}));
  for (const float mean : {1.0F, 2.0F}) {
    const auto seen = replay.draw({{mean}, {2}}, 0).staged.get<float>(staged::kObservation);
    CHECK(std::pair(seen[0], seen[1]) == std::pair(2 * (3 - mean), 2 * (5 - mean)));
  }
}

TEST_CASE("replay stays within its memory, and a job that cannot is refused") {
  Replay replay = replay_of(replay_job({.rows = 1000, .megabytes = 0.03}), small_seat());
  for (int batch = 0; batch < 50; ++batch) replay.add(numbered_rows(0, 20));
  CHECK(replay.metrics().at("replay_megabytes") == Approx(0.029).margin(0.001));
  CHECK(replay.metrics().at("replay_rows") < 200);
  CHECK_THROWS_WITH(replay.add(numbered_rows(0, 900)), says("one batch takes 900 rows"));

  Replay tight =
      replay_of(replay_job({.rows = 100, .megabytes = 0.006, .n_step = 30}), small_seat());
  const auto one_long_episode = [&] {
    for (int step = 0; step < 30; ++step) tight.add(made_rows({{0, {{}}, SegmentEnd::cut}}));
  };
  CHECK_THROWS_WITH(one_long_episode(), says("raise train.replay_megabytes"));

  const auto read = [](const std::vector<std::string>& overrides) {
    return parse_job("algorithm = 'dqn'\nenv.id = 'CartPole-v1'\nstop.steps = 1", "job", overrides);
  };
  CHECK_THROWS_WITH(read({"train.replay_megabytes=1"}), says("lower train.replay_rows to 13698"));
  CHECK_NOTHROW(read({"train.replay_megabytes=1", "train.replay_rows=13698"}));
  CHECK_THROWS_WITH(read({"train.replay_rows=300"}), says("raise train.replay_rows to 560"));
  CHECK_THROWS_WITH(read({"env.id=Pendulum-v1"}), says(R"(use "sac")"));
  CHECK_THROWS_WITH(read({"model.memory=lstm"}), says("cannot train a model with memory"));
  CHECK_THROWS_WITH(read({"train.entropy=0.1"}), says(R"(means nothing to algorithm "dqn")"));
  CHECK_THROWS_WITH(read({"train.gae_lambda=1"}), says(R"(is only for algorithm "ppo")"));
}

}  // namespace
}  // namespace rollq
