// What a trainer does for a GPU's sake, against the plain path on a CPU. All but the recording of
// graphs, streams and TF32 runs on a CPU too.
#include <cmath>
#include <future>
#include <thread>

#include "lib/backends/torch/module.h"
#include "lib/core/error.h"
#include "lib/core/statistics.h"
#include "tests/backends/fixtures.h"
#include "tests/support/catch.h"

namespace rollq::test {
namespace {

const ModelSpec kPlayer{
    .inputs = {{.size = 6}}, .hidden = {24, 16}, .heads = {{Head::categorical, 3}}, .critic = true};
const ModelSpec kWatcher{.inputs = {{.size = 2 * 81,
                                     .frames = 2,
                                     .bytes = true,
                                     .frame = {1, 9, 9},
                                     .convolutions = {{4, 3, 2}}}},
                         .hidden = {16},
                         .heads = {{Head::categorical, 3}},
                         .activation = Activation::elu,
                         .critic = true,
                         .shared_critic = true};

/// Each of `choices` on the CPU, and on GPUs if there are enough.
std::vector<BackendChoice> wherever_possible(const std::vector<BackendChoice>& choices) {
  std::vector<BackendChoice> possible;
  if (torch_choices().empty()) return possible;
  for (BackendChoice choice : choices) {
    choice.backend = Backend::torch;
    possible.push_back(choice);
    choice.gpu = 0;
    if (can_use({.gpu = choice.replicas - 1})) possible.push_back(choice);
  }
  return possible;
}

std::vector<BackendChoice> faster_choices() {
  return wherever_possible({{.graphs = true}, {.replicas = 2}, {.replicas = 3, .graphs = true}});
}

/// For a categorical head of three choices, with masks that forbid one that was not taken.
Columns drawn_batch(const ModelSpec& spec, std::int64_t rows, bool masked = false) {
  RandomStream random(rows);
  Columns batch;
  if (spec.input().bytes) {
    for (auto& byte : batch.add<std::uint8_t>(staged::kObservation, {rows, 81})) {
      byte = static_cast<std::uint8_t>(random.below(256));
    }
    for (auto& frame : batch.add<std::int32_t>(staged::kFrames, {rows, 2})) {
      frame = static_cast<std::int32_t>(random.below(rows));
    }
  } else {
    for (float& number : batch.add<float>(staged::kObservation, {rows, spec.input().size})) {
      number = static_cast<float>(random.normal());
    }
  }
  const auto actions = batch.add<std::int32_t>(staged::kAction, {rows});
  for (auto& action : actions) action = static_cast<std::int32_t>(random.below(3));
  if (masked) {
    const auto masks = batch.add<std::uint8_t>(staged::kMask, {rows, 3});
    for (std::int64_t i = 0; i < 3 * rows; ++i) masks[i] = (actions[i / 3] + 1) % 3 != i % 3;
  }
  const auto fill = [&](std::string_view name, const Shape& shape, double low, double high) {
    for (float& term : batch.add<float>(name, shape))
      term = static_cast<float>(random.uniform(low, high));
  };
  fill(staged::kProximalLogProb, {rows}, -1.4, -0.6);
  fill(staged::kAdvantage, {rows}, -1, 1);
  fill(staged::kWeight, {rows}, 0.5, 1.5);
  fill(staged::kValueTarget, {rows}, -2, 2);
  fill(staged::kGradOutput, {rows, spec.last_width()}, -1, 1);
  return batch;
}

std::vector<float> statistics_of(Trainer& trainer) {
  const TrainerMetrics taken = trainer.take_metrics();
  const std::array all{
      taken.policy_loss,   taken.value_loss,   taken.entropy,          taken.kl,
      taken.clip_fraction, taken.action_value, taken.conservative_gap, taken.error_size,
      taken.gradient_norm};
  return {all.begin(), all.end()};
}

/// Nothing stays as a recording saw it: batches shrink and outgrow their buffers, masks appear,
/// minibatches are padded by different amounts, and every number of the loss and the step moves.
/// A graph fixes Adam's limit and betas, so those stay for long enough to be recorded.
std::vector<float> play_updates(Trainer& trainer, const ModelSpec& spec) {
  std::vector<float> seen;
  for (int update = 0; const int rows : {80, 75, 120, 120}) {
    trainer.stage(drawn_batch(spec, rows, /*masked=*/++update == 4));
    for (int step = 0; step < 6; ++step) {
      const auto moved = static_cast<float>(update + step);
      const PolicyGradientLoss loss{
          .clip = 0.03F * moved, .value = 1 / moved, .entropy = moved / 50};
      trainer.apply(trainer.gradient(loss, random_rows(33 + step % 3, rows, step)),
                    {.lr = 3e-3F / moved,
                     .max_gradient_norm = 0.1F * static_cast<float>(update - 1),
                     .beta1 = 0.9F - static_cast<float>(update + (step == 5 ? 1 : 0)) / 100});
    }
    std::ranges::copy(statistics_of(trainer), std::back_inserter(seen));
    if (update == 2) trainer.load(trainer.save());
  }
  return seen;
}

}  // namespace

TEST_CASE("replayed steps and replicas learn what one plain device does", "[gpu]") {
  const ModelSpec spec = GENERATE(kPlayer, kWatcher);
  const Columns weights = initial_weights(spec, 1);
  for (const BackendChoice& choice : faster_choices()) {
    INFO(label(choice));
    const auto plain = ready_trainer(spec, kTorchOnCpu, weights, {});
    const auto ours = ready_trainer(spec, choice, weights, {});
    CHECK(difference(play_updates(*ours, spec), play_updates(*plain, spec)) <= kTolerance);
    check_same_state(*ours, *plain);
    CHECK(difference(ours->weights(), weights) > 10 * kTolerance);
    const std::array<std::uint32_t, 1> lone{7};
    CHECK(difference(ours->gradient({}, lone).read(), plain->gradient({}, lone).read()) <=
          kTolerance);
    CHECK_THROWS_AS(ours->gradient({}, std::array{1U, 120U}), FormatError);
  }
}

TEST_CASE("so they do with action values, backward passes and Gaussians", "[gpu]") {
  ModelSpec values{.inputs = {{.size = 6}}, .hidden = {24}, .heads = {{Head::dueling, 3}}};
  ModelSpec gaussian = kPlayer;
  gaussian.head() = Head::gaussian;
  const auto learn = [&](const BackendChoice& choice) {
    Columns found;
    const auto trainer =
        ready_trainer(values, choice, random_weights(values, 2), drawn_batch(values, 90, true));
    for (int step = 0; step < 12; ++step) {
      const std::vector<std::uint32_t> rows = random_rows(67, 90, step);
      const TemporalDifferenceLoss loss{.huber = 0.5F, .conservative = step < 6 ? 0.0F : 1.0F};
      const auto errors = found.add<float>("errors." + std::to_string(step), {67});
      trainer->apply(trainer->gradient(loss.with_errors_in(errors), rows), {});
      found.merge(trainer->gradient(BackwardLoss(), rows).read(), "linear." + std::to_string(step));
    }
    found.set("statistics", Column::of(statistics_of(*trainer)));
    const Columns weights = random_weights(gaussian, 3);
    const auto other =
        ready_trainer(gaussian, choice, weights, random_batch(gaussian, weights, 70));
    train(*other, 70, 0, 6);
    found.merge(other->weights(), "gaussian.");
    return found;
  };
  for (const BackendChoice& choice : faster_choices()) {
    INFO(label(choice));
    CHECK(difference(learn(choice), learn(kTorchOnCpu)) <= kTolerance);
  }
}

TEST_CASE("advantages that a device works out give the gradient of the host's", "[gpu]") {
  constexpr std::int64_t kSteps = 60;
  constexpr std::int64_t kCut = 40;
  const AdvantageRule rule{.gamma = 0.9, .lambda = 0.8};
  const Columns weights = random_weights(kPlayer, 1);
  // Two segments: one that is cut, and one that terminates. The last observation follows the cut.
  const Columns batch = random_batch(kPlayer, weights, kSteps);
  const auto rewards = batch.get<float>(staged::kAdvantage);
  const auto behaviour = batch.get<float>(staged::kProximalLogProb);
  std::vector<std::int64_t> next(kSteps);
  std::iota(next.begin(), next.end(), 1);
  next[kCut - 1] = kSteps;
  next.back() = -1;
  const std::array<RowSegment, 2> segments{{{0, kCut, SegmentEnd::cut}, {kCut, kSteps}}};

  const auto host = ready_trainer(kPlayer, kFused, weights, batch);
  Columns terms;
  const auto log_probs = terms.add<float>(staged::kProximalLogProb, {kSteps});
  const auto ratios = terms.add<float>(staged::kWeight, {kSteps});
  const auto advantages = terms.add<float>(staged::kAdvantage, {kSteps});
  const auto targets = terms.add<float>(staged::kValueTarget, {kSteps});
  std::vector<float> values(kSteps + 1);
  host->forward({log_probs, values});
  for (std::int64_t t = kSteps - 1; t >= 0; --t) {
    const double later = next[t] < 0 ? 0 : values[next[t]];
    const double carried = next[t] == t + 1 ? advantages[t + 1] : 0;
    advantages[t] =
        static_cast<float>(rewards[t] + rule.gamma * (later + rule.lambda * carried) - values[t]);
    targets[t] = advantages[t] + values[t];
    ratios[t] = std::exp(log_probs[t] - behaviour[t]);
  }
  const double mean = mean_of(advantages);
  const double deviation = deviation_of(advantages);
  for (float& advantage : advantages)
    advantage = static_cast<float>((advantage - mean) / deviation);
  host->stage(terms);

  const auto rows = random_rows(kSteps, kSteps, 1);
  for (const BackendChoice& choice : wherever_possible({{.graphs = true}})) {
    INFO(label(choice));
    const auto trainer = ready_trainer(kPlayer, choice, weights, batch);
    const std::int64_t waits = device_use().waits;
    trainer->compute_targets(AdvantageTargets{rule, segments, rewards, behaviour});
    const Gradient& gradient = trainer->gradient({}, rows);
    CHECK(trainer->take_metrics().advantages.ratio_mean == Approx(mean_of(ratios)));
    CHECK(device_use().waits == waits + 1);
    CHECK(difference(gradient.read(), host->gradient({}, rows).read()) <= kTolerance);
  }
}

TEST_CASE("a trainer waits for predictions and for statistics, and for no step", "[gpu]") {
  for (const BackendChoice& choice : wherever_possible({{}, {.graphs = true}, {.replicas = 2}})) {
    INFO(label(choice));
    const DeviceUse before = device_use();
    // On a CPU this is several chunks.
    const auto trainer =
        ready_trainer(kPlayer, choice, random_weights(kPlayer, 1), drawn_batch(kPlayer, 2100));
    std::vector<float> log_probs(2100);
    std::vector<float> values(2100);
    trainer->forward({log_probs, values});
    train(*trainer, 100, 0, 6);
    CHECK(device_use().waits == before.waits + 1);
    trainer->take_metrics();
    CHECK(device_use().waits == before.waits + 2);
    CHECK((device_use().seconds > before.seconds) == (choice.gpu >= 0));
    const Columns weights = trainer->weights();
    train(*trainer, 100, 6, 1);
    CHECK(trainer->weights() != weights);
  }
}

TEST_CASE("observations that were sent ahead are the ones that are staged", "[gpu]") {
  const ModelSpec spec = GENERATE(kPlayer, kWatcher);
  const Columns weights = initial_weights(spec, 1);
  for (const BackendChoice& choice : wherever_possible({{.graphs = true}})) {
    const std::array batches{drawn_batch(spec, 50), drawn_batch(spec, 51), drawn_batch(spec, 52)};
    const auto trainer = ready_trainer(spec, choice, weights, {});
    std::thread([&, upload = trainer->prefetch()] {
      for (const Columns& batch : batches) upload(batch.at(staged::kObservation));
    }).join();
    // The first is passed over. The others are wiped, which only an upload made now would see.
    for (const int rows : {51, 52}) {
      Column observations = batches[rows - 50].at(staged::kObservation);
      std::ranges::fill(observations.bytes(), 0);
      trainer->stage(batches[rows - 50]);
      const auto plain = ready_trainer(spec, kTorchOnCpu, weights, drawn_batch(spec, rows));
      const std::vector<std::uint32_t> some = random_rows(40, 50, 1);
      CHECK(difference(trainer->gradient({}, some).read(), plain->gradient({}, some).read()) <=
            kTolerance);
    }
  }
}

TEST_CASE("lower precisions give nearly the gradient, and other bits", "[gpu]") {
  const ModelSpec spec = GENERATE(kPlayer, kWatcher);
  const auto gradient_by = [&](const BackendChoice& choice) {
    const auto trainer =
        ready_trainer(spec, choice, initial_weights(spec, 1), drawn_batch(spec, 100));
    // Unlike the clipped objective, this has no edge that rounding could move a row over.
    const PolicyGradientLoss loss{.objective = PolicyGradientLoss::Objective::plain};
    // The last of these is a replay.
    for (int step = 0; step < 4; ++step) trainer->gradient(loss, random_rows(90, 100, step));
    return trainer->gradient(loss, random_rows(90, 100, 4)).read();
  };
  for (const BackendChoice& choice :
       wherever_possible({{.precision = Precision::bfloat16},
                          {.precision = Precision::bfloat16, .graphs = true},
                          {.precision = Precision::tf32, .graphs = true}})) {
    INFO(label(choice));
    const double error = difference(gradient_by(choice), gradient_by(kTorchOnCpu));
    CHECK(error < 0.05);
    if (choice.precision == Precision::bfloat16) CHECK(error > kTolerance);
  }
}

TEST_CASE("passes that are under way together give what acting gives", "[gpu]") {
  for (const BackendChoice& choice : wherever_possible({{}})) {
    const auto actor = make_actor(kPlayer, choice);
    actor->load(random_weights(kPlayer, 1));
    const std::array batches{drawn_batch(kPlayer, 5), drawn_batch(kPlayer, 4)};
    const auto input = [&](int half) {
      return ActorInput{batches[half].get<float>(staged::kObservation)};
    };
    const std::array passes{actor->start(input(0), 5), actor->start(input(1), 4)};
    actor->start(input(0), 5);
    for (const int half : {0, 1}) {
      std::vector<std::int32_t> choices(5 - half);
      std::vector<float> finished(5 - half);
      std::vector<float> acted(5 - half);
      passes[half]->finish(input(half), {.choices = choices, .log_probs = finished});
      actor->act(input(half), {.choices = choices, .log_probs = acted});
      CHECK(finished == acted);
      CHECK(finished[0] < 0);
    }
  }
}

TEST_CASE("a recorded pass is sent only the newest frames, and acts as a plain one does", "[gpu]") {
  constexpr std::size_t kRows = 3;
  constexpr std::size_t kFrame = 81;
  ModelSpec spec = kWatcher;
  spec.input().frames = 3;
  spec.input().size = 3 * kFrame;
  for (const BackendChoice& choice : wherever_possible({{.graphs = true}})) {
    INFO(label(choice));
    const std::array actors{make_actor(spec, choice), make_actor(spec, kTorchOnCpu)};
    const auto& module = *static_cast<const TorchModule*>(torch_symbol(kTorchModuleSymbol));
    RandomStream random(1);
    std::array halves{Bytes(kRows * 3 * kFrame), Bytes(kRows * 3 * kFrame)};
    // Each half begins an episode in one row of every seventh step.
    const auto advance = [&](Bytes& stacks, int step) {
      for (std::size_t row = 0; row < kRows; ++row) {
        const auto stack = std::span(stacks).subspan(row * 3 * kFrame, 3 * kFrame);
        std::shift_left(stack.begin(), stack.end(), kFrame);
        for (auto& byte : step % 7 == 0 && row == step % kRows ? stack : stack.last(kFrame)) {
          byte = static_cast<std::uint8_t>(random.below(256));
        }
      }
    };
    std::array<std::unique_ptr<StartedPass>, 2> passes;
    for (int step = 0; step < 30; ++step) {
      for (const auto& actor : actors) {
        if (step == 0) actor->load(random_weights(spec, 1));
      }
      for (const int half : {0, 1}) {
        const ActorInput in{.bytes = halves.at(half)};
        std::vector<std::int32_t> choices(kRows);
        std::vector<float> found(kRows);
        std::vector<float> expected(kRows);
        if (passes.at(half)) {
          passes.at(half)->finish(in, {.choices = choices, .log_probs = found});
          actors[1]->act(in, {.choices = choices, .log_probs = expected});
          CHECK(difference(found, expected) <= kTolerance);
        }
        advance(halves.at(half), step);
        const WorkCounts counts =
            module.count_work([&] { passes.at(half) = actors[0]->start(in, kRows); });
        if (choice.gpu >= 0) continue;
        // Earlier frames take two more copies: their rows' numbers, and themselves.
        CHECK(counts.copies == (step % 7 == 0 ? 3 : 1));
        CHECK(counts.graph_launches == (step < 16 ? 0 : 1));
      }
    }
  }
}

TEST_CASE("threads record and run their actors side by side", "[gpu]") {
  for (const BackendChoice& choice : wherever_possible({{.graphs = true}})) {
    const auto log_probs_by = [](const BackendChoice& where, int rows) {
      const auto actor = make_actor(kPlayer, where);
      const Columns batch = drawn_batch(kPlayer, rows);
      std::vector<std::int32_t> choices(rows);
      std::vector<float> log_probs(rows);
      for (int step = 0; step < 40; ++step) {
        if (step % 10 == 0) actor->load(random_weights(kPlayer, step));
        actor->act({batch.get<float>(staged::kObservation)},
                   {.choices = choices, .log_probs = log_probs});
      }
      return log_probs;
    };
    std::vector<std::future<std::vector<float>>> found;
    while (found.size() < 8) {
      found.push_back(std::async(std::launch::async, log_probs_by, choice, found.size() + 1));
    }
    for (int rows = 0; auto& one : found) {
      CHECK(difference(one.get(), log_probs_by(kTorchOnCpu, ++rows)) <= kTolerance);
    }
  }
}

TEST_CASE("a user's loss is not split over devices") {
  if (torch_choices().empty()) return;
  const std::string text = "def loss(batch, out):\n    return out[\"log_prob\"].mean()\n";
  CHECK_THROWS_WITH(make_trainer(kPlayer, {.replicas = 2}, {"own.py", Column::of(bytes_of(text))}),
                    says("own.py") && says("set train.gpus to 1"));
}

TEST_CASE("the tests say whether they had GPUs", "[gpu]") {
  const bool has_one = can_use({.gpu = 0});
  if (!has_one) WARN("skipped on GPUs: there is none here, so the GPU's path ran on the CPU alone");
  if (has_one && !can_use({.gpu = 1})) WARN("skipped on two GPUs: replicas ran on the CPU alone");
  // scripts/gpu-check must not pass for want of one.
  CHECK((has_one || std::getenv("ROLLQ_TEST_NEEDS_GPU") == nullptr));
}

}  // namespace rollq::test
