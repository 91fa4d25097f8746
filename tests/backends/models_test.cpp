// Masks, composite actions, convolutions and memory.
#include <cmath>
#include <numeric>

#include "lib/backends/fused/fused.h"
#include "lib/core/error.h"
#include "lib/model/finite.h"
#include "lib/model/policy.h"
#include "lib/model/scores.h"
#include "tests/backends/fixtures.h"
#include "tests/support/catch.h"

namespace rollq::test {
namespace {

std::vector<std::uint32_t> first_units(std::size_t count) {
  std::vector<std::uint32_t> units(count);
  std::iota(units.begin(), units.end(), 0U);
  return units;
}

std::vector<float> log_probs_of(Trainer& trainer, std::size_t rows) {
  std::vector<float> log_probs(rows);
  trainer.forward({.log_probs = log_probs});
  return log_probs;
}

std::vector<RandomStream> streams_for(std::int64_t rows) {
  std::vector<RandomStream> streams(rows);
  for (std::int64_t row = 0; row < rows; ++row) streams[row] = RandomStream(row);
  return streams;
}

void add_terms(Columns& batch, std::int64_t rows) {
  RandomStream random(5);
  for (const std::string_view name : {staged::kAdvantage, staged::kWeight, staged::kValueTarget}) {
    for (float& term : batch.add<float>(name, {rows})) term = static_cast<float>(random.normal());
  }
}

/// The actor's own draws for `in`, staged with everything but the observations.
Columns acted(const ModelSpec& spec, const Columns& weights, ActorInput in, std::int64_t rows) {
  Columns batch;
  ActorOutput out{.log_probs = batch.add<float>(staged::kProximalLogProb, {rows})};
  if (spec.has_one_choice()) {
    out.choices = batch.add<std::int32_t>(staged::kAction, {rows});
  } else {
    out.values = batch.add<float>(staged::kAction, {rows, spec.action_size()});
  }
  std::vector<RandomStream> streams = streams_for(rows);
  in.random = streams;
  const auto actor = make_actor(spec, {});
  actor->load(weights);
  actor->act(in, out);
  add_terms(batch, rows);
  return batch;
}

Column normal_column(const Shape& shape) {
  RandomStream random(3);
  Column column(DType::f32, shape);
  for (float& number : column.as<float>()) number = static_cast<float>(random.normal());
  return column;
}

/// `legal(row, choice)` fills the masks.
template <class Legal>
Columns masked_batch(const ModelSpec& spec, const Columns& weights, std::int64_t rows,
                     const Legal& legal) {
  const Column observations = normal_column({rows, spec.input().size});
  Column masks(DType::u8, {rows, spec.mask_size()});
  for (std::size_t i = 0; i < masks.size(); ++i) {
    masks.bytes()[i] = legal(i / spec.mask_size(), i % spec.mask_size());
  }
  Columns batch = acted(spec, weights,
                        {.observations = observations.as<float>(), .masks = masks.bytes()}, rows);
  batch.set(staged::kObservation, observations);
  batch.set(staged::kMask, masks);
  return batch;
}

TEST_CASE("with masks and composite actions, actors and both trainers agree") {
  constexpr std::int64_t kCount = 150;
  ModelSpec spec{
      .inputs = {{.size = 5}}, .hidden = {19}, .heads = {{Head::categorical, 9}}, .critic = true};
  const std::vector<int> choices =
      GENERATE(std::vector{9}, std::vector{2, 4, 3}, std::vector{3, 2});
  spec.heads = heads_for(choices, 9 - std::reduce(choices.begin(), choices.end()));
  CAPTURE(choices);
  CHECK_FALSE(spec.needs_torch());
  const Columns weights = random_weights(spec, 1);
  // Staging refuses an action that its mask forbids, so the actor drew none.
  const Columns batch =
      masked_batch(spec, weights, kCount,
                   [](std::size_t row, std::size_t choice) { return (row + choice) % 3 != 0; });
  const PolicyGradientLoss loss{.entropy = 0.3F};
  for (const std::string& instruction_set : fused::instruction_sets()) {
    const auto ours = fused::make_trainer(spec, 1, instruction_set);
    ours->load(weights);
    ours->stage(batch);
    CHECK(difference(log_probs_of(*ours, kCount), batch.get<float>(staged::kProximalLogProb)) <=
          kTolerance);
    const Columns gradient = ours->gradient(loss, first_units(kCount)).read();
    const double entropy = ours->take_metrics().entropy;
    for (const BackendChoice& choice : torch_choices()) {
      const auto theirs = ready_trainer(spec, choice, weights, batch);
      CHECK(difference(gradient, theirs->gradient(loss, first_units(kCount)).read()) <= kTolerance);
      CHECK(std::abs(entropy - theirs->take_metrics().entropy) <= kTolerance);
    }
  }
}

TEST_CASE("one legal action of 10,000 is certain, and leaves everything finite") {
  constexpr std::int64_t kCount = 20;
  const ModelSpec spec{.inputs = {{.size = 3}},
                       .hidden = {4},
                       .heads = {{Head::categorical, 10'000}},
                       .critic = true};
  const Columns weights = random_weights(spec, 2);
  Columns batch = masked_batch(spec, weights, kCount, [](std::size_t row, std::size_t choice) {
    return choice == row * 499;
  });
  CHECK(batch.get<std::int32_t>(staged::kAction)[7] == 7 * 499);
  for (const BackendChoice& choice : all_choices()) {
    INFO(label(choice));
    const auto trainer = ready_trainer(spec, choice, weights, batch);
    CHECK(log_probs_of(*trainer, kCount) == std::vector<float>(kCount));
    trainer->apply(trainer->gradient(PolicyGradientLoss{.entropy = 1000}, first_units(kCount)), {});
    const TrainerMetrics statistics = trainer->take_metrics();
    CHECK(statistics.entropy == 0);
    CHECK(std::isfinite(statistics.gradient_norm));
    CHECK(trainer->weights().under("actor.") == weights.under("actor."));

    Columns forbidden = batch;
    forbidden.add<std::int32_t>(staged::kAction, {kCount});
    CHECK_THROWS_WITH(trainer->stage(forbidden), says("action 0, which its mask forbids"));
  }
  CHECK_THROWS_WITH(masked_batch(spec, weights, 1, [](std::size_t, std::size_t) { return false; }),
                    says("allows no action"));
}

TEST_CASE("the Atari network has its published size, and one that cannot fit is refused") {
  ModelSpec spec{.inputs = {{.size = 4 * 84 * 84,
                             .frames = 4,
                             .bytes = true,
                             .frame = {1, 84, 84},
                             .convolutions = {{32, 8, 4}, {64, 4, 2}, {64, 3, 1}}}},
                 .hidden = {512},
                 .heads = {{Head::categorical, 6}},
                 .critic = true,
                 .shared_critic = true};
  std::int64_t weights = 0;
  for (const auto& [name, shape] : weight_layout(spec)) {
    weights += std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
  }
  CHECK(weights == (256 + 1) * 32 + (512 + 1) * 64 + (576 + 1) * 64 + (3136 + 1) * 512 + 513 * 7);
  CHECK_THROWS_WITH(make_trainer(spec, kFused), says("needs LibTorch"));
  spec.input().frame = {1, 20, 20};
  CHECK_THROWS_WITH(weight_layout(spec), says("convolution 3") && says("only 1 × 1"));
}

/// One convolution of a [channels, 5, 7] image, as the definition has it.
float convolved(const Columns& weights, std::span<const float> image, int filter, int y, int x) {
  const Column& kernel = weights.at("actor.conv.0.weight");
  float sum = weights.get<float>("actor.conv.0.bias")[filter];
  for (int i = 0; i < static_cast<int>(kernel.row_size()); ++i) {
    const int pixel = (i / 9 * 5 + 2 * y + i % 9 / 3) * 7 + 2 * x + i % 3;
    sum += kernel.as<float>()[filter * kernel.row_size() + i] * image[pixel];
  }
  return std::max(sum, 0.0F);
}

std::vector<float> standardized(std::vector<float> pixels, int size) {
  for (auto plane = pixels.begin(); plane != pixels.end(); plane += size) {
    const float mean = std::accumulate(plane, plane + size, 0.0F) / size;
    for (float& pixel : std::span(plane, size)) pixel -= mean;
    const float variance = std::inner_product(plane, plane + size, plane, 0.0F) / size;
    for (float& pixel : std::span(plane, size)) pixel /= std::sqrt(variance + 1.0F / 255 / 255);
  }
  return pixels;
}

TEST_CASE("frames are stacked and convolved as defined, whatever the threads") {
  constexpr std::int64_t kCount = 300;
  ModelSpec spec{.inputs = {{.size = 3 * 2 * 5 * 7,
                             .frames = 3,
                             .bytes = true,
                             .frame = {2, 5, 7},
                             .convolutions = {{4, 3, 2}}}},
                 .heads = {{Head::categorical, 3}},
                 .activation = Activation::relu,
                 .critic = true,
                 .shared_critic = true};
  const Columns weights = random_weights(spec, 4);
  RandomStream random(6);
  Columns frames;
  const auto pixels = frames.add<std::uint8_t>(staged::kObservation, {50, 70});
  for (std::uint8_t& pixel : pixels) pixel = random.below(256);
  Bytes stacked;
  for (std::int32_t& frame : frames.add<std::int32_t>(staged::kFrames, {kCount, 3})) {
    frame = static_cast<std::int32_t>(random.below(50));
    std::ranges::copy(pixels.subspan(frame * 70, 70), std::back_inserter(stacked));
  }
  std::vector<float> seen(stacked.size());
  scale_bytes(stacked, seen.data());
  spec.input().standardize_frames = GENERATE(false, true);
  const std::vector<float> image =
      spec.input().standardize_frames ? standardized(seen, 5 * 7) : seen;
  std::vector<float> expected(kCount, weights.get<float>("critic.0.bias")[0]);
  for (int row = 0; row < kCount; ++row) {
    for (int i = 0; i < 2 * 3 * 4; ++i) {
      expected[row] +=
          weights.get<float>("critic.0.weight")[i] *
          convolved(weights, std::span(image).subspan(row * 210), i % 4, i / 12, i / 4 % 3);
    }
  }

  for (BackendChoice choice : torch_choices()) {
    Columns batch = acted(spec, weights, {.bytes = stacked}, kCount);
    batch.merge(frames);
    const auto trainer = ready_trainer(spec, choice, weights, batch);
    std::vector<float> log_probs(kCount);
    std::vector<float> values(kCount);
    trainer->forward({log_probs, values});
    CHECK(difference(values, expected) <= kTolerance);
    CHECK(difference(log_probs, batch.get<float>(staged::kProximalLogProb)) <= kTolerance);
    const Columns gradient = trainer->gradient({}, first_units(kCount)).read();
    choice.threads = 3;
    const auto threaded = ready_trainer(spec, choice, weights, batch);
    if (choice.gpu < 0) CHECK(threaded->gradient({}, first_units(kCount)).read() == gradient);

    ModelSpec of_floats = spec;
    of_floats.input().bytes = false;
    batch.set(staged::kObservation, Column::of(seen, {kCount, spec.input().size}));
    const auto other = ready_trainer(of_floats, choice, weights, batch);
    CHECK(difference(other->gradient({}, first_units(kCount)).read(), gradient) <= kTolerance);
  }

  spec.input().convolutions.clear();
  spec.shared_critic = false;
  Columns batch = acted(spec, random_weights(spec, 4), {.bytes = stacked}, kCount);
  batch.merge(frames);
  for (const BackendChoice& choice : all_choices()) {
    const auto trainer = ready_trainer(spec, choice, random_weights(spec, 4), batch);
    CHECK(difference(log_probs_of(*trainer, kCount), batch.get<float>(staged::kProximalLogProb)) <=
          kTolerance);
  }
}

/// One run of 12 rows, acted step by step, as sequences of 3, 5 and 4 rows. Row 12 repeats row 8,
/// as what follows the second sequence.
Columns remembered_batch(const ModelSpec& spec, const Columns& weights) {
  Columns batch;
  const auto observations =
      batch.set(staged::kObservation, normal_column({13, spec.input().size})).as<float>();
  std::ranges::copy(observations.subspan(8 * spec.input().size, spec.input().size),
                    &observations[12 * spec.input().size]);
  const auto choices = batch.add<std::int32_t>(staged::kAction, {12});
  const auto log_probs = batch.add<float>(staged::kProximalLogProb, {12});
  const Policy policy = decode_policy(encode_policy({.model = spec, .weights = weights}));
  const auto actor = make_actor(policy.model, {});
  actor->load(policy.weights);
  std::vector<float> memory(policy.model.memory_size());
  std::vector<float> starts;
  std::vector<RandomStream> stream(1);
  for (int row = 0; row < 12; ++row) {
    if (row == 0 || row == 3 || row == 8) starts.insert(starts.end(), memory.begin(), memory.end());
    actor->act(
        {observations.subspan(row * spec.input().size, spec.input().size), stream, {}, {}, memory},
        {choices.subspan(row, 1), {}, log_probs.subspan(row, 1), memory});
  }
  batch.set(staged::kSequence, Column::of(std::vector{0, 3, -1, 3, 5, 12, 8, 4, -1}, {3, 3}));
  batch.set(staged::kMemory, Column::of(starts, {3, spec.memory_size()}));
  add_terms(batch, 12);
  return batch;
}

TEST_CASE("sequences of any lengths give what acting step by step gave") {
  ModelSpec spec{.inputs = {{.size = 3}},
                 .hidden = {6},
                 .heads = {{Head::categorical, 4}},
                 .critic = true,
                 .memory_width = 5,
                 .sequence = 5};
  spec.memory = GENERATE(Memory::lstm, Memory::gru);
  spec.shared_critic = GENERATE(false, true);
  const Columns weights = random_weights(spec, 7);
  for (const BackendChoice& choice : torch_choices()) {
    Columns batch = remembered_batch(spec, weights);
    const auto trainer = ready_trainer(spec, choice, weights, batch);
    std::vector<float> log_probs(12);
    std::vector<float> values(13);
    trainer->forward({log_probs, values});
    CHECK(difference(log_probs, batch.get<float>(staged::kProximalLogProb)) <= kTolerance);
    CHECK(std::abs(values[12] - values[8]) <= kTolerance);

    std::vector<float> scores(5 * 4);
    trainer->forward({.scores = scores, .first_scored = 7});
    to_probabilities(spec, {}, scores);
    for (std::size_t row = 7; row < 12; ++row) {
      const std::int32_t action = batch.get<std::int32_t>(staged::kAction)[row];
      CHECK(scores[(row - 7) * 4 + action] == Approx(std::exp(log_probs[row])));
    }

    // The gradient of sequences together is the mean over rows of theirs alone.
    const std::string name = "actor.memory.state.weight";
    const Column together = trainer->gradient({}, first_units(3)).read().at(name);
    std::vector<float> mean(together.size());
    for (const std::uint32_t unit : first_units(3)) {
      const Column alone = trainer->gradient({}, std::array{unit}).read().at(name);
      const float share = std::array{3.0F, 5.0F, 4.0F}.at(unit) / 12;
      for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += share * alone.as<float>()[i];
    }
    CHECK(difference(together.as<float>(), mean) <= kTolerance);
    CHECK_THROWS_AS(trainer->gradient({}, std::array{3U}), FormatError);

    batch.add<float>(staged::kMemory, {3, spec.memory_size()});
    trainer->stage(batch);
    CHECK(difference(log_probs_of(*trainer, 12), log_probs) > 10 * kTolerance);
  }
}

}  // namespace
}  // namespace rollq::test
