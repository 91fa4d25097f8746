// Action values on every back end, against a slow literal version and against one another.
#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "lib/backends/fused/fused.h"
#include "lib/core/error.h"
#include "lib/model/scores.h"
#include "tests/backends/fixtures.h"
#include "tests/support/catch.h"

namespace rollq::test {
namespace {

using Doubles = std::vector<double>;

/// An MLP in double precision.
struct LiteralModel {
  LiteralModel(ModelSpec model, const Columns& columns) : spec(std::move(model)) {
    for (const auto& [name, column] : columns) {
      weights.emplace_back(column.as<float>().begin(), column.as<float>().end());
    }
  }

  Doubles input(const Columns& batch, std::size_t row) const {
    const auto all =
        batch.get<float>(staged::kObservation).subspan(row * spec.input().size, spec.input().size);
    return {all.begin(), all.end()};
  }

  Doubles last_layer(Doubles x) const {
    for (std::size_t layer = 0; layer <= spec.hidden.size(); ++layer) {
      Doubles sums = weights[2 * layer + 1];
      const double* weight = weights[2 * layer].data();
      for (double& sum : sums) {
        for (const double number : x) sum += *weight++ * number;
        if (layer < spec.hidden.size()) sum = std::tanh(sum);
      }
      x = sums;
    }
    return x;
  }

  /// Of the allowed actions.
  std::map<int, double> values(const Columns& batch, std::size_t row) const {
    const Doubles outputs = last_layer(input(batch, row));
    const Column* masks = batch.find(staged::kMask);
    std::map<int, double> found;
    double sum = 0;
    for (int action = 0; action < spec.outputs(); ++action) {
      if (masks != nullptr && masks->bytes()[row * spec.outputs() + action] == 0) continue;
      sum += found[action] = outputs[action];
    }
    if (spec.head() != Head::dueling) return found;
    for (auto& [action, value] : found) value += outputs.back() - sum / std::ssize(found);
    return found;
  }

  /// Central differences of `loss` by each weight.
  Columns gradient(const std::function<double()>& loss) {
    Columns found;
    for (const auto& [name, shape] : weight_layout(spec)) {
      Doubles& numbers = weights[found.size()];
      const auto grads = found.add<float>(name, shape);
      for (std::size_t i = 0; i < grads.size(); ++i) grads[i] = grad_by(numbers[i], loss);
    }
    return found;
  }

  static float grad_by(double& number, const std::function<double()>& loss) {
    constexpr double kStep = 1e-6;
    const double before = number;
    number = before + kStep;
    const double above = loss();
    number = before - kStep;
    const double below = loss();
    number = before;
    return static_cast<float>((above - below) / (2 * kStep));
  }

  ModelSpec spec;
  std::vector<Doubles> weights;
};

struct LiteralLoss {
  double total = 0;
  LossStatistics statistics;
  std::vector<float> errors;
};

LiteralLoss literal_loss(const LiteralModel& model, const TemporalDifferenceLoss& loss,
                         const Columns& batch, const std::vector<std::uint32_t>& rows) {
  LiteralLoss found;
  const auto count = static_cast<double>(rows.size());
  for (const std::uint32_t row : rows) {
    const std::map<int, double> values = model.values(batch, row);
    const double value = values.at(batch.get<std::int32_t>(staged::kAction)[row]);
    const double error = value - batch.get<float>(staged::kValueTarget)[row];
    const double huber = std::abs(error) <= loss.huber
                             ? error * error / 2
                             : loss.huber * (std::abs(error) - loss.huber / 2.0);
    double sum = 0;
    for (const auto& [action, other] : values) sum += std::exp(other);
    const double gap = std::log(sum) - value;
    const Column* weights = batch.find(staged::kWeight);
    const double weight = weights == nullptr ? 1 : weights->as<float>()[row];
    found.total += weight * (huber + loss.conservative * gap) / count;
    found.statistics.value_loss += weight * huber / count;
    found.statistics.action_value += value / count;
    found.statistics.error_size += std::abs(error) / count;
    if (loss.conservative != 0) found.statistics.conservative_gap += gap / count;
    found.errors.push_back(static_cast<float>(error));
  }
  return found;
}

/// `rows` decisions, and as many more observations. Masks come with weights.
Columns transitions(const ModelSpec& spec, std::int64_t rows, bool masked) {
  RandomStream random(rows);
  Columns batch;
  const auto fill = [&](std::string_view name, const Shape& shape, double low, double high) {
    for (float& x : batch.add<float>(name, shape))
      x = static_cast<float>(random.uniform(low, high));
  };
  fill(staged::kObservation, {2 * rows, spec.input().size}, -2, 2);
  fill(staged::kValueTarget, {rows}, -2, 2);
  fill(staged::kGradOutput, {rows, spec.last_width()}, -1, 1);
  const auto actions = batch.add<std::int32_t>(staged::kAction, {rows});
  for (std::int32_t& action : actions) action = static_cast<int>(random.below(spec.outputs()));
  if (!masked) return batch;
  fill(staged::kWeight, {rows}, 0.2, 2);
  const auto masks = batch.add<std::uint8_t>(staged::kMask, {2 * rows, spec.outputs()});
  for (std::uint8_t& allowed : masks) allowed = random.below(2);
  for (std::int64_t row = 0; row < 2 * rows; ++row)
    masks[row * spec.outputs() + actions[row % rows]] = 1;
  return batch;
}

std::vector<float> scores_from(Trainer& trainer, WeightSet weights, std::size_t first,
                               std::size_t numbers) {
  std::vector<float> scores(numbers);
  trainer.forward({.scores = scores, .first_scored = first, .weights = weights});
  return scores;
}

/// The fused back end on each instruction set, and then LibTorch.
void for_each_trainer(const ModelSpec& spec, const Columns& weights, const Columns& batch,
                      const std::function<void(Trainer&)>& check) {
  for (const std::string& instruction_set : fused::instruction_sets()) {
    INFO(instruction_set);
    const auto trainer = fused::make_trainer(spec, 1, instruction_set);
    trainer->load(weights);
    trainer->stage(batch);
    check(*trainer);
  }
  for (const BackendChoice& choice : torch_choices()) {
    INFO(label(choice));
    check(*ready_trainer(spec, choice, weights, batch));
  }
}

ModelSpec small_values(Head head = Head::dueling) {
  return {.inputs = {{.size = 3}}, .hidden = {5, 3}, .heads = {{head, 4}}};
}

TEST_CASE("action values and the temporal-difference loss follow their formulas") {
  const ModelSpec spec = small_values(GENERATE(Head::action_values, Head::dueling));
  const bool masked = GENERATE(false, true);
  const auto loss = GENERATE(TemporalDifferenceLoss{.huber = 0.7F},
                             TemporalDifferenceLoss{TemporalDifferenceLoss::kSquared, 1.5F});
  CAPTURE(spec.head(), masked, loss.huber);
  const Columns weights = random_weights(spec, 1);
  const Columns batch = transitions(spec, 12, masked);
  const std::vector<std::uint32_t> rows{3, 11, 0, 3, 7, 8, 1, 5, 9};
  LiteralModel model(spec, weights);
  const LiteralLoss exact = literal_loss(model, loss, batch, rows);
  const Columns gradient =
      model.gradient([&] { return literal_loss(model, loss, batch, rows).total; });
  std::vector<float> scores(12 * 4, kMaskedLogit);
  for (std::size_t row = 0; row < 12; ++row) {
    for (const auto& [action, value] : model.values(batch, 12 + row)) {
      scores[row * 4 + action] = static_cast<float>(value);
    }
  }

  for_each_trainer(spec, weights, batch, [&](Trainer& trainer) {
    CHECK(difference(scores_from(trainer, WeightSet::current, 12, 48), scores) <= kTolerance);
    std::vector<float> errors(rows.size());
    CHECK(difference(trainer.gradient(loss.with_errors_in(errors), rows).read(), gradient) <=
          kTolerance);
    CHECK(difference(errors, exact.errors) <= kTolerance);
    const TrainerMetrics found = trainer.take_metrics();
    CHECK(found.value_loss == Approx(exact.statistics.value_loss));
    CHECK(found.action_value == Approx(exact.statistics.action_value).margin(1e-6));
    CHECK(found.conservative_gap == Approx(exact.statistics.conservative_gap));
    CHECK(found.error_size == Approx(exact.statistics.error_size));
  });
}

TEST_CASE("input gradients and backward passes are the model's differences") {
  // The fused back end cuts what is wider than 64 into panels.
  const ModelSpec spec{
      .inputs = {{.size = GENERATE(3, 70)}},
      .hidden = GENERATE(std::vector<int>{}, std::vector{17}, std::vector{4, 5}, std::vector{67}),
      .heads = {{Head::action_values, 1}}};
  const Columns batch = transitions(spec, 35, false);
  const Columns weights = random_weights(spec, 1);
  const LiteralModel critic(spec, weights);
  std::vector<float> outputs;
  std::vector<float> grads;
  for (std::size_t row = 0; row < 70; ++row) {
    Doubles x = critic.input(batch, row);
    const auto output = [&] { return critic.last_layer(x).front(); };
    outputs.push_back(static_cast<float>(output()));
    for (double& number : x) grads.push_back(LiteralModel::grad_by(number, output));
  }
  for_each_trainer(spec, weights, batch, [&](Trainer& trainer) {
    std::vector<float> found(outputs.size());
    std::vector<float> found_grads(grads.size());
    trainer.input_gradient(found, found_grads);
    CHECK(difference(found, outputs) <= kTolerance);
    CHECK(difference(found_grads, grads) <= kTolerance);
  });

  ModelSpec squashed = spec;
  squashed.head() = Head::squashed;
  Columns with_grads;
  with_grads.set(staged::kObservation, batch.at(staged::kObservation));
  with_grads.set(staged::kGradOutput, transitions(squashed, 35, false).at(staged::kGradOutput));
  const std::vector<std::uint32_t> rows{30, 2, 30, 9};
  LiteralModel actor(squashed, random_weights(squashed, 2));
  const Columns gradient = actor.gradient([&] {
    double sum = 0;
    for (const std::uint32_t row : rows) {
      const Doubles numbers = actor.last_layer(actor.input(with_grads, row));
      sum = std::inner_product(numbers.begin(), numbers.end(),
                               &with_grads.get<float>(staged::kGradOutput)[2 * row], sum);
    }
    return sum / 4;
  });
  for_each_trainer(squashed, random_weights(squashed, 2), with_grads, [&](Trainer& trainer) {
    CHECK(difference(trainer.gradient(BackwardLoss(), rows).read(), gradient) <= kTolerance);
  });
}

TEST_CASE("over many tiles and shards, threads change no bit and back ends agree") {
  const ModelSpec spec{.inputs = {{.size = 5}},
                       .hidden = {130, 20},
                       .heads = {{Head::dueling, 18}},
                       .activation = Activation::elu};
  constexpr std::uint32_t kCount = 1100;
  const Columns batch = transitions(spec, kCount, true);
  const auto learn = [&](BackendChoice choice, int threads) {
    choice.threads = threads;
    const auto trainer = ready_trainer(spec, choice, random_weights(spec, 1), batch);
    Columns found;
    const Gradient& gradient =
        trainer->gradient(TemporalDifferenceLoss{.conservative = 0.5F,
                                                 .errors = found.add<float>("errors", {kCount})},
                          random_rows(kCount, kCount, 1));
    found.merge(gradient.read());
    trainer->apply(gradient, {.epsilon = 1e-2F});
    trainer->update_target(0.5F);
    trainer->forward({.scores = found.add<float>("scores", {kCount, spec.outputs()}),
                      .first_scored = kCount,
                      .weights = WeightSet::target});
    return found;
  };
  const Columns fused = learn(kFused, 1);
  for (const BackendChoice& choice : all_choices()) {
    INFO(label(choice));
    const Columns found = learn(choice, 1);
    for (const auto& [name, column] : found) {
      CHECK(difference(column.as<float>(), fused.get<float>(name)) <= kTolerance);
    }
    if (choice.gpu < 0) CHECK((learn(choice, 3) == found));
  }
}

TEST_CASE("target weights move only when told, and are saved") {
  const ModelSpec spec = small_values();
  const Columns first = random_weights(spec, 1);
  const Columns batch = transitions(spec, 12, true);
  for_each_trainer(spec, first, batch, [&](Trainer& trainer) {
    const auto scores = [&](WeightSet weights) { return scores_from(trainer, weights, 5, 28); };
    const std::vector<float> before = scores(WeightSet::current);
    trainer.apply(trainer.gradient(TemporalDifferenceLoss{}, random_rows(12, 12, 1)), {.lr = 0.1F});
    CHECK(scores(WeightSet::target) == before);
    CHECK(scores(WeightSet::current) != before);

    trainer.update_target(0.25F);
    const Columns state = trainer.save();
    const Doubles old = LiteralModel(spec, first).weights.front();
    std::vector<float> blend;
    for (const float weight : state.get<float>("actor.0.weight")) {
      blend.push_back(static_cast<float>(0.25 * weight + 0.75 * old[blend.size()]));
    }
    CHECK(difference(state.get<float>("target.actor.0.weight"), blend) <= 1e-6);

    trainer.update_target(1);
    CHECK(trainer.save().under("target.") == trainer.weights());
    trainer.load(state);
    CHECK(trainer.save() == state);
  });
}

TEST_CASE("a convolutional network learns action values, and its actor gives the same scores") {
  const ModelSpec spec{.inputs = {{.size = 16, .frame = {4, 4}, .convolutions = {{2, 3, 1}}}},
                       .hidden = {8},
                       .heads = {{Head::dueling, 3}}};
  const Columns batch = transitions(spec, 4, true);
  for (const BackendChoice& choice : torch_choices()) {
    const auto trainer = ready_trainer(spec, choice, initial_weights(spec, 1), batch);
    std::vector<float> errors(4);
    for (int step = 0; step < 150; ++step) {
      trainer->apply(
          trainer->gradient(TemporalDifferenceLoss{.errors = errors}, random_rows(4, 4, 1)),
          {.lr = 0.02F});
    }
    for (const float error : errors) CHECK(std::abs(error) < 0.05);

    const auto actor = make_actor(spec, choice);
    actor->load(trainer->weights());
    std::vector<std::int32_t> choices(8);
    std::vector<float> log_probs(8);
    std::vector<float> scores(24);
    actor->act({.observations = batch.get<float>(staged::kObservation),
                .masks = batch.at(staged::kMask).bytes()},
               {.choices = choices, .log_probs = log_probs, .scores = scores});
    CHECK(difference(scores, scores_from(*trainer, WeightSet::current, 0, 24)) <= kTolerance);
  }
}

TEST_CASE("a gradient from another trainer moves the weights as its own would") {
  const ModelSpec spec = all_models()[1];
  const Columns weights = random_weights(spec, 1);
  const auto elsewhere = ready_trainer(spec, kFused, weights, random_batch(spec, weights, 20));
  const Gradient& gradient = elsewhere->gradient({}, random_rows(20, 20, 1));
  const AdamStep step{.max_gradient_norm = 0.05F};
  elsewhere->apply(gradient, step);
  const double norm = elsewhere->take_metrics().gradient_norm;
  for_each_trainer(spec, weights, {}, [&](Trainer& trainer) {
    CHECK_THROWS_AS(trainer.set_gradient(weights.under("critic.")), FormatError);
    trainer.apply(trainer.set_gradient(gradient.read()), step);
    check_same_state(trainer, *elsewhere);
    CHECK(trainer.take_metrics().gradient_norm == Approx(norm));
  });
}

TEST_CASE("what a model or a batch cannot give is refused") {
  const std::vector<std::uint32_t> rows{0, 11};
  std::vector<float> five(5);
  const ModelSpec values = small_values();
  const Columns batch = transitions(values, 12, true);
  for_each_trainer(values, random_weights(values, 1), batch, [&](Trainer& trainer) {
    CHECK_THROWS_WITH(trainer.gradient({}, rows), says("a policy gradient cannot"));
    CHECK_THROWS_WITH(trainer.gradient(TemporalDifferenceLoss{.errors = five}, rows),
                      says("2 errors, and room for 5"));
    CHECK_THROWS_WITH(trainer.gradient(TemporalDifferenceLoss{}, std::array{12U}),
                      says("13 are needed"));
    CHECK_THROWS_WITH(trainer.forward({.scores = five}), says("room for 5"));
    CHECK_THROWS_WITH(scores_from(trainer, WeightSet::current, 23, 8), says("25 are needed"));
    CHECK_THROWS_WITH(trainer.input_gradient(five, five), says("by the inputs cannot"));
  });
  const ModelSpec logits = small_values(Head::categorical);
  for_each_trainer(logits, random_weights(logits, 1), {}, [&](Trainer& trainer) {
    CHECK_THROWS_WITH(trainer.gradient(TemporalDifferenceLoss{}, rows),
                      says("temporal differences cannot"));
    CHECK_THROWS_WITH(trainer.update_target(1), says("target weights cannot"));
    CHECK_THROWS_WITH(scores_from(trainer, WeightSet::target, 0, 4), says("target weights cannot"));
  });
}

}  // namespace
}  // namespace rollq::test
