// Updates in tensors wait once, and agree with the fused back end. With `graphs`, a CPU takes the
// steps as a GPU does.
#include "lib/algorithms/algorithm.h"
#include "lib/backends/backend.h"
#include "lib/backends/torch/module.h"
#include "lib/batch/recorder.h"
#include "lib/batch/replay.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/jobfile/job_file.h"
#include "tests/algorithms/configured.h"
#include "tests/batch/made_rows.h"
#include "tests/batch/replay_story.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// With every ending, and a segment of one row, after another policy than the learner's.
Columns mixed_rows(std::uint64_t seed, const ModelSpec& model) {
  RandomStream random(seed);
  const auto normal = [&] { return static_cast<float>(random.normal()); };
  constexpr std::array kEndings{SegmentEnd::terminated, SegmentEnd::truncated, SegmentEnd::cut};
  std::vector<MadeSegment> segments;
  std::int64_t sequences = 0;
  for (const int length : {5, 1, 33, 16, 2, 9}) {
    MadeSegment segment{std::ssize(segments), {}, kEndings[segments.size() % 3], normal()};
    while (std::ssize(segment.steps) < length) {
      segment.steps.push_back({normal(), normal(), static_cast<std::int32_t>(random.below(2)),
                               static_cast<float>(random.uniform(0.2, 0.8))});
    }
    segments.push_back(segment);
    if (model.memory != Memory::none) sequences += (length - 1) / model.sequence + 1;
  }
  Columns rows = made_rows(segments);
  if (sequences == 0) return rows;
  std::ranges::generate(rows.add<float>(row::kMemory, {sequences, model.memory_size()}), normal);
  return rows;
}

/// One episode of a seat with two continuous actions.
Columns continuous_episode(const Seat& seat, int number) {
  RandomStream random(number);
  const auto numbers = [&](std::size_t count) {
    std::vector<float> made(count);
    for (float& x : made) x = static_cast<float>(random.uniform(-1, 1));
    return made;
  };
  const std::uint32_t env = 0;
  Recorder recorder(seat, 1, 0);
  for (int step = 0; step < 12; ++step) {
    recorder.add_decisions({{&env, 1}, numbers(3), {}, numbers(2), numbers(1)});
    recorder.add_rewards(numbers(1));
  }
  recorder.end_segment(
      env, number, number % 2 == 0 ? SegmentEnd::terminated : SegmentEnd::truncated, numbers(3));
  return recorder.rows();
}

/// The first GPU if it can be used, and else the CPU.
int best_device() {
  try {
    make_actor({.inputs = {{.size = 1}}, .heads = {{Head::categorical, 1}}},
               {.backend = Backend::torch, .gpu = 0});
    return 0;
  } catch (const Error& error) {
    WARN("the GPU is skipped: " << error.what());
    return -1;
  }
}

/// Two replicas need two GPUs, so they stay on the CPU.
BackendChoice like_a_gpu(int replicas) {
  static const int kDevice = best_device();
  return {.backend = Backend::torch,
          .gpu = replicas == 1 ? kDevice : -1,
          .replicas = replicas,
          .graphs = true};
}

/// A GPU also works this way without graphs.
std::vector<BackendChoice> devices_for_sac() {
  std::vector<BackendChoice> choices{like_a_gpu(1), {.backend = Backend::torch}};
  if (choices.front().gpu >= 0) {
    choices.push_back({.backend = Backend::torch, .gpu = choices.front().gpu, .graphs = false});
  }
  return choices;
}

/// Updates both with `rows`, compares their metrics, and returns how often the second waited.
std::int64_t waits_in_same_update(Algorithm& plain, Algorithm& on_device, const Columns& rows) {
  const Metrics expected = plain.update(rows, 0);
  const std::int64_t waits = device_use().waits;
  const Metrics found = on_device.update(rows, 0);
  on_device.policy();
  REQUIRE(found.size() == expected.size());
  for (const auto& [name, value] : expected) {
    CAPTURE(name);
    CHECK(found.at(name) == Approx(value).epsilon(1e-4).margin(1e-5));
  }
  return device_use().waits - waits;
}

}  // namespace

TEST_CASE("an update on a device waits once, and learns what the host's formulas teach", "[gpu]") {
  if (!torch_installed()) return;
  using Keys = std::vector<std::string>;
  const Keys keys =
      GENERATE(Keys{"algorithm=ppo", "train.epochs=2"}, Keys{"algorithm=ppo", "rollout.lag=0"},
               Keys{"algorithm=ppo", "model.memory=gru", "model.sequence=4", "train.epochs=2"},
               Keys{"algorithm=impala", "train.gae_lambda=0.9", "train.max_ratio=1.5"},
               Keys{"algorithm=pg"});
  CAPTURE(keys);
  const JobSettings job =
      parse_job("env.id = \"CartPole-v1\"\nmodel.hidden = [8]\nstop.updates = 1\n", "job", keys);
  // That is the fused back end, unless the model has a memory.
  const auto plain = make_algorithm(job, small_seat(), {});
  const auto on_device = make_algorithm(job, small_seat(), like_a_gpu(GENERATE(1, 2)));
  for (const std::uint64_t seed : {1, 2}) {
    CHECK(waits_in_same_update(*plain, *on_device, mixed_rows(seed, plain->policy().model)) == 1);
  }
}

TEST_CASE("a user's loss on a device waits once, and for a postprocess twice", "[gpu]") {
  if (!torch_installed()) return;
  using Keys = std::vector<std::string>;
  const Keys keys = GENERATE(Keys{"algorithm=ppo", "train.epochs=2"}, Keys{"algorithm=pg"},
                             Keys{"algorithm=ppo", "model.memory=gru", "model.sequence=4"});
  const bool postprocesses = GENERATE(false, true);
  CAPTURE(keys, postprocesses);
  std::string text = R"(
def loss(batch: Dict[str, Tensor], out: Dict[str, Tensor]) -> Dict[str, Tensor]:
    gain = (batch["weight"] * batch["advantage"] * out["log_prob"]).mean()
    mixed = batch["reward"] + 2 * batch["terminated"] + 3 * batch["truncated"] + batch["log_prob"]
    if "value" not in out:
        return {"loss": -gain, "mixed": mixed.mean()}
    miss = (out["value"] - batch["value_target"]).square().mean()
    return {"loss": miss - gain, "mixed": (mixed * batch["value"]).mean()}
)";
  if (postprocesses) {
    text += R"(
def postprocess(episode: Dict[str, Tensor]) -> Dict[str, Tensor]:
    return {"advantage": episode["advantage"] + episode["reward"]}
)";
  }
  JobSettings job =
      parse_job("env.id = \"CartPole-v1\"\nmodel.hidden = [8]\nstop.updates = 1\n", "job", keys);
  job.train.loss = "loss.py";
  job.scripts.set(job.train.loss, Column::of(bytes_of(text)));
  const auto plain = make_algorithm(job, small_seat(), {.backend = Backend::torch});
  const auto on_device = make_algorithm(job, small_seat(), like_a_gpu(1));
  for (const std::uint64_t seed : {1, 2}) {
    const Columns rows = mixed_rows(seed, plain->policy().model);
    CHECK(waits_in_same_update(*plain, *on_device, rows) == (postprocesses ? 2 : 1));
  }
  CHECK(on_device->update(mixed_rows(3, plain->policy().model), 0).contains("loss_mixed"));
}

TEST_CASE("SAC on a device waits once, and in each step only for priorities", "[gpu]") {
  if (!torch_installed()) return;
  const Seat seat{"agent", FlatSpace::box({-1, -1, -1}, {1, 1, 1}),
                  FlatSpace::box({-2, 0}, {2, 1})};
  const double exponent = GENERATE(0.0, 0.6);
  JobSettings job{.algorithm = configured("sac"), .model = {.hidden = {5}}};
  job.train.lr = Schedule::constant(0.02);
  const bool tunes = GENERATE(false, true);
  set_keys(job.algorithm,
           "replay_rows=100 learning_starts=12 replay_ratio=0.25 minibatch=9 n_step=2");
  set_keys(job.algorithm,
           fmt::format("priority_exponent={} tau=0.3 temperature=0.4 tune_temperature={}", exponent,
                       tunes));
  const BackendChoice device = GENERATE(from_range(devices_for_sac()));
  CAPTURE(exponent, tunes, device.replicas, device.graphs);
  const auto plain = make_algorithm(job, seat, {.backend = Backend::fused});
  const auto on_device = make_algorithm(job, seat, device);
  CHECK(waits_in_same_update(*plain, *on_device, continuous_episode(seat, 0)) == 0);
  constexpr int kStepsEach = 3;
  int episode = 0;
  const auto check_update = [&] {
    CHECK(waits_in_same_update(*plain, *on_device, continuous_episode(seat, ++episode)) ==
          1 + (exponent > 0 ? kStepsEach : 0));
  };
  check_update();
  Columns earlier = plain->save();
  check_update();

  // A recording goes on from a state that is loaded later. In the second, the log deviations are
  // past both limits.
  for (const bool limited : {false, true}) {
    if (limited) earlier.set("trainer.actor.1.bias", Column::of(std::array{0.F, 0.F, 5.F, -25.F}));
    plain->load(earlier);
    on_device->load(earlier);
    check_update();
    check_update();
  }
  CHECK(on_device->save().get<std::int64_t>("temperature.adam.steps").front() ==
        (tunes ? 3 * kStepsEach : 0));
}

TEST_CASE("DQN on a device waits once, and in each step only for priorities", "[gpu]") {
  if (!torch_installed()) return;
  const double exponent = GENERATE(0.0, 0.6);
  JobSettings job = dqn_job("learning_starts=0 replay_ratio=0.25 minibatch=8 target_every=6");
  job.model.hidden = {5};
  // Fast enough for the two sets of weights to choose differently.
  job.train.lr = Schedule::constant(0.05);
  set_keys(job.algorithm,
           fmt::format("priority_exponent={} double={}", exponent, GENERATE(false, true)));
  Story story(3, false);
  const auto plain = make_algorithm(job, story.seat, {.backend = Backend::fused});
  const auto on_device = make_algorithm(job, story.seat, like_a_gpu(GENERATE(1, 2)));
  std::int64_t waits = 0;
  constexpr int kUpdates = 2;
  for (int update = 0; update < kUpdates; ++update) {
    waits += waits_in_same_update(*plain, *on_device, story.next_batch(10));
  }
  const std::int64_t steps = on_device->save().get<std::int64_t>("gradient_steps").front();
  REQUIRE(steps > 6);
  CHECK(waits == kUpdates + (exponent > 0 ? steps : 0));
}

TEST_CASE("a device's copy of replay gives the host's minibatches, through drops and a resume",
          "[gpu]") {
  if (!torch_installed()) return;
  const auto name = GENERATE(as<std::string>(), "dqn", "sac", "td3");
  CAPTURE(name);
  JobSettings job = job_defaults(name);
  job.model.hidden = {5};
  job.model.activation = Activation::tanh;
  // The ring turns several times, and an update needs two plans.
  set_keys(job.algorithm, "learning_starts=0 replay_rows=75 replay_ratio=3.5 minibatch=7 n_step=3");
  Story story(3, name != "dqn");
  const auto plain = make_algorithm(job, story.seat, {.backend = Backend::fused});
  const auto on_device = make_algorithm(job, story.seat, like_a_gpu(1));
  for (int update = 0; update < 8; ++update) {
    CAPTURE(update);
    CHECK(waits_in_same_update(*plain, *on_device, story.next_batch(10)) == 1);
    // This also keeps rounding from adding up.
    on_device->load(plain->save());
    if (update == 4) on_device->replay()->load(plain->replay()->save());
  }
}

TEST_CASE("a device filters the observations of its replay, and batches normalised critics",
          "[gpu]") {
  if (!torch_installed()) return;
  const Seat seat{"agent", FlatSpace::box({-1, -1, -1}, {1, 1, 1}),
                  FlatSpace::box({-2, 0}, {2, 1})};
  JobSettings job = job_defaults(GENERATE(as<std::string>(), "sac", "td3"));
  job.model = {.hidden = {5, 4}, .observation_filter = FilterKind::mean_std};
  job.model.layer_norm = LayerNorm::critic;
  job.train.max_gradient_norm = 0.05;
  job.train.weight_decay = 0.5;
  set_keys(job.algorithm, "learning_starts=0 replay_rows=100 minibatch=9");
  const auto plain = make_algorithm(job, seat, {.backend = Backend::fused});
  const auto on_device = make_algorithm(job, seat, like_a_gpu(1));
  for (int episode = 0; episode < 3; ++episode) {
    CHECK(waits_in_same_update(*plain, *on_device, continuous_episode(seat, episode)) == 1);
  }
}

TEST_CASE("a step is one launch of few operators, and replay's steps copy nothing from the host") {
  if (!torch_installed()) return;
  struct Limits {
    std::string algorithm;
    /// The most for each step. docs/gpus.md has the counts.
    double operators;
    double outside_graph;
    double copies;
  };
  const Limits most = GENERATE(Limits{"sac", 198, 0, 0}, Limits{"td3", 204, 0, 0},
                               Limits{"dqn", 110, 0, 0}, Limits{"ppo", 130, 2, 1});
  const bool replays = most.algorithm != "ppo";
  const Seat seat =
      most.algorithm == "sac" || most.algorithm == "td3"
          ? Seat{"agent", FlatSpace::box({-1, -1, -1}, {1, 1, 1}), FlatSpace::box({-2, 0}, {2, 1})}
          : small_seat();
  // Two updates that differ only in their number of steps show what a step costs.
  const auto counts_of = [&](int steps) {
    JobSettings job = job_defaults(most.algorithm);
    job.model.hidden = {8, 8};
    const auto rows_of = [&](int number) {
      return seat.action.kind == FlatSpace::Kind::box ? continuous_episode(seat, number)
                                                      : mixed_rows(number, ModelSpec());
    };
    const auto rows = static_cast<double>(rows_of(0).at(row::kReward).rows());
    set_keys(job.algorithm,
             replays ? fmt::format("learning_starts=0 replay_ratio={}", (steps + 0.01) / rows)
                     : fmt::format("epochs={}", steps));
    const auto algorithm = make_algorithm(job, seat, {.backend = Backend::torch, .graphs = true});
    algorithm->update(rows_of(0), 0);
    const std::int64_t waits = device_use().waits;
    const WorkCounts counts =
        static_cast<const TorchModule*>(torch_symbol(kTorchModuleSymbol))->count_work([&] {
          algorithm->update(rows_of(1), 0);
        });
    CHECK(device_use().waits == waits + 1);
    return counts;
  };
  const WorkCounts few = counts_of(10);
  const WorkCounts many = counts_of(30);
  const auto each = [&](std::int64_t WorkCounts::* count) {
    return static_cast<double>(many.*count - few.*count) / 20;
  };
  CAPTURE(most.algorithm);
  CHECK(each(&WorkCounts::graph_launches) == 1);
  CHECK(each(&WorkCounts::recorded) > 0);
  CHECK(each(&WorkCounts::operators) <= most.operators);
  CHECK(each(&WorkCounts::operators) - each(&WorkCounts::recorded) <= most.outside_graph);
  CHECK(each(&WorkCounts::copies) == most.copies);
}

}  // namespace rollq
