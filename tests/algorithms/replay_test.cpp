#include "learner/algorithms/replay.h"

#include <cmath>
#include <numeric>

#include "learner/algorithms/q_learning.h"
#include "lib/backend/backend.h"
#include "lib/core/error.h"
#include "lib/job/job_file.h"
#include "lib/job/job_keys.h"
#include "lib/job/replay_segments.h"
#include "lib/model/scores.h"
#include "lib/rollout/rows.h"
#include "tests/algorithms/made_rows.h"
#include "tests/algorithms/training_loop.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// Whole episodes, dealt out as batches that cut them. Step t of episode e shows the frame (e, t).
class Story {
 public:
  struct Episode {
    int length;
    bool terminates;
    /// Its stacks start with frames of their own, as after a lost life.
    bool has_past;
    int told = 0;
  };

  Story(int stack, bool continuous)
      : seat{"agent", Space::image(1, 1, 2),
             continuous ? Space::box({0, 0}, {1, 1}) : Space::discrete(3), stack, !continuous} {
    for (int& episode : playing_) episode = begin_episode();
  }

  static float reward(int e, int t) { return static_cast<float>((e * 7 + t * 3) % 5 - 2); }
  static Bytes mask(int e, int t) {
    return {1, static_cast<std::uint8_t>(e % 2), static_cast<std::uint8_t>(t % 2)};
  }

  /// The frames up to step t, oldest first.
  Bytes stack(int e, int t) const {
    Bytes frames;
    for (int seen = t - seat.frame_stack + 1; seen <= t; ++seen) {
      const int shown = episodes[e].has_past ? seen : std::max(seen, 0);
      frames.insert(frames.end(), {static_cast<std::uint8_t>(e), static_cast<std::uint8_t>(shown)});
    }
    return frames;
  }

  /// Two sets of two environments take turns, as with a lag.
  Columns next_batch(int steps) {
    std::vector<Columns> segments;
    const std::size_t first = 2 * (batches_++ % 2);
    for (int& e : std::span(playing_).subspan(first, 2)) {
      for (int left = steps; left > 0;) {
        const int count = std::min(left, episodes[e].length - episodes[e].told);
        segments.push_back(segment(e, count));
        left -= count;
        if (episodes[e].told == episodes[e].length) e = begin_episode();
      }
    }
    Columns rows = concatenate(segments);
    check_rows(rows, seat);
    return rows;
  }

  Seat seat;
  std::vector<Episode> episodes;

 private:
  int begin_episode() {
    episodes.push_back(
        {static_cast<int>(random_.below(9)) + 1, random_.below(2) == 0, random_.below(4) == 0});
    return static_cast<int>(episodes.size()) - 1;
  }

  Columns segment(int e, int count) {
    Episode& episode = episodes[e];
    const int begin = std::exchange(episode.told, episode.told + count);
    const bool ends = episode.told == episode.length;
    Bytes frames, masks;
    std::vector<float> rewards, means;
    for (int t = begin; t <= episode.told; ++t) {
      frames.insert(frames.end(), {static_cast<std::uint8_t>(e), static_cast<std::uint8_t>(t)});
      std::ranges::copy(mask(e, t), std::back_inserter(masks));
      rewards.push_back(reward(e, t));
      means.insert(means.end(), {static_cast<float>(e), static_cast<float>(t)});
    }
    const std::int64_t finals = ends && episode.terminates ? 0 : 1;
    Columns rows;
    const auto set_frames = [&](std::string_view name, ByteView bytes) {
      rows.set(name, Column::of(bytes, seat.observation.column_shape(bytes.size() / 2)));
    };
    set_frames(row::kObservation, ByteView(frames).first(2 * count));
    set_frames(row::kFinalObservation, ByteView(frames).last(2 * finals));
    const Bytes first_stack = stack(e, begin);
    if (seat.frame_stack > 1)
      set_frames(row::kEarlierFrames, ByteView(first_stack).first(first_stack.size() - 2));
    if (seat.masked) {
      rows.add<std::int32_t>(row::kAction, {count});
      rows.set(row::kMask, Column::of(ByteView(masks).first(3 * count), {count, 3}));
      rows.set(row::kFinalMask, Column::of(ByteView(masks).last(3 * finals), {finals, 3}));
    } else {
      rows.set(row::kAction, Column::of(std::span(means).first(2 * count), {count, 2}));
    }
    rows.set(row::kReward, Column::of(std::span(rewards).first(count)));
    rows.add<float>(row::kLogProb, {count});
    std::ranges::fill(rows.add<std::int64_t>(row::kEpisode, {count}), e);
    rows.add<std::int32_t>(row::kAgent, {count});
    rows.add<std::int32_t>(row::kPolicy, {count});
    rows.add<std::uint8_t>(row::kTerminated, {count}).back() = ends && episode.terminates;
    rows.add<std::uint8_t>(row::kTruncated, {count}).back() = ends && !episode.terminates;
    rows.add<std::uint8_t>(row::kCut, {count}).back() = !ends;
    return rows;
  }

  RandomStream random_{5};
  std::array<int, 4> playing_{};
  std::size_t batches_ = 0;
};

Bytes staged_row(const Transitions& transitions, std::string_view name, std::size_t index) {
  const ByteView all = transitions.staged.at(name).bytes();
  const std::size_t size = all.size() / (2 * transitions.size());
  const ByteView one = all.subspan(index * size, size);
  return {one.begin(), one.end()};
}

/// Against Sutton and Barto's equation 7.4 on the whole episode, of which what has been told so far
/// is known.
void require_literal(const Story& story, const JobSettings& job, const Transitions& drawn) {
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

JobSettings replay_job(ReplaySettings replay) {
  JobSettings job = job_defaults(AlgorithmKind::dqn);
  job.train.gamma = 0.9;
  job.replay = replay;
  return job;
}

TEST_CASE("n-step transitions and stacks are those of whole episodes, however they were cut") {
  Story story(GENERATE(1, 3), GENERATE(false, true));
  JobSettings job = replay_job({.n_step = GENERATE(1, 4)});
  job.train.reward_scale = 0.5;
  const int steps = GENERATE(1, 5);
  TransitionStore store(job, story.seat);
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
  const JobSettings job = replay_job({.n_step = 3});
  for (int batch = 0; batch < 6; ++batch) {
    TransitionStore store(job, story.seat);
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
  const JobSettings job = replay_job({.rows = 37,
                                      .learning_starts = 0,
                                      .ratio = 1,
                                      .minibatch = 48,
                                      .n_step = 2,
                                      .priority_exponent = GENERATE(0.0, 0.7)});
  Replay whole(job, story.seat);
  Replay resumed(job, story.seat);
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
    resumed = Replay(job, story.seat);
    resumed.load(saved);
  }
  CHECK(drawing_batches >= 36);
  CHECK(whole.save().first_batch > 25);
  JobSettings smaller = job;
  smaller.replay.rows = 25;
  Replay shrunk(smaller, story.seat);
  shrunk.load(whole.save());
  CHECK(shrunk.metrics().at("replay_rows") <= 25);
  REQUIRE(shrunk.add(story.next_batch(5)) > 0);
  require_literal(story, job, shrunk.draw({}, 0));
  CHECK_THROWS_WITH(Replay(job, small_seat()).load(whole.save()), says("observation"));
}

/// Episodes of one step, whose observations count from `first`.
Columns numbered_rows(int first, int count) {
  std::vector<MadeSegment> segments;
  segments.reserve(count);
  for (int i = first; i < first + count; ++i) segments.push_back({i, {{static_cast<float>(i)}}});
  return made_rows(segments);
}

TEST_CASE("transitions are drawn by priority, with the weights of Schaul et al.") {
  const double alpha = GENERATE(0.0, 0.6);
  Replay replay(replay_job({.learning_starts = 0,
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
  Replay replay(replay_job({.learning_starts = 30, .ratio = 0.3}), small_seat());
  std::int64_t steps = 0;
  for (int first = 0; first < 100; first += size) {
    steps += replay.add(numbered_rows(first, size));
    if (first + size <= 30) REQUIRE(steps == 0);
  }
  CHECK(steps == 21);
}

TEST_CASE("the filter is applied as transitions are drawn") {
  Replay replay(replay_job({.learning_starts = 0, .ratio = 1, .minibatch = 1}), small_seat());
  replay.add(made_rows({{0, {{3}}, SegmentEnd::truncated, 5}}));
  for (const float mean : {1.0F, 2.0F}) {
    const auto seen = replay.draw({{mean}, {2}}, 0).staged.get<float>(staged::kObservation);
    CHECK(std::pair(seen[0], seen[1]) == std::pair(2 * (3 - mean), 2 * (5 - mean)));
  }
}

TEST_CASE("replay stays within its memory, and a job that cannot is refused") {
  Replay replay(replay_job({.rows = 1000, .megabytes = 0.03}), small_seat());
  for (int batch = 0; batch < 50; ++batch) replay.add(numbered_rows(0, 20));
  CHECK(replay.metrics().at("replay_megabytes") == Approx(0.029).margin(0.001));
  CHECK(replay.metrics().at("replay_rows") < 200);
  CHECK_THROWS_WITH(replay.add(numbered_rows(0, 900)), says("one batch takes 900 rows"));

  Replay tight(replay_job({.rows = 100, .megabytes = 0.006, .n_step = 30}), small_seat());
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
  JobSettings job = replay_job({.learning_starts = 0, .ratio = 300, .minibatch = 10, .n_step = 1});
  job.model.hidden = {};
  job.train.lr = Schedule::constant(0.02);
  job.dqn = {.double_q = GENERATE(false, true),
             .dueling = false,
             .target_every = 50,
             .epsilon = {1, 0, 10}};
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
  JobSettings job = replay_job({.rows = 150,
                                .learning_starts = 50,
                                .ratio = 0.1,
                                .minibatch = 16,
                                .priority_exponent = 0.6});
  job.env = {"CartPole-v1", R"({"max_episode_steps": 15})"};
  job.model = {.hidden = {9}, .observation_filter = FilterKind::mean_std};
  job.rollout = {.envs = 3, .steps = 10, .lanes = 2};
  job.dqn = {.target_every = 7, .epsilon = {1, 0.1, 200}};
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
  JobSettings job = replay_job({.learning_starts = 0, .ratio = 0.2, .minibatch = 8});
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
  JobSettings job = replay_job({.learning_starts = 0, .ratio = 5, .priority_exponent = 1});
  job.train.lr = Schedule::constant(1e30);
  CHECK_THROWS_WITH(make_algorithm(job, small_seat(), {})->update(numbered_rows(1, 9), 0),
                    says("became NaN or infinite in update 1"));
}

}  // namespace
}  // namespace rollq
