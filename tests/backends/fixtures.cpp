#include "tests/backends/fixtures.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "lib/core/error.h"
#include "tests/support/catch.h"

namespace rollq::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void fill_normal(std::span<float> values, double scale, RandomStream& random) {
  for (float& value : values) value = static_cast<float>(scale * random.normal());
}

}  // namespace

bool can_use(const BackendChoice& choice) {
  try {
    make_actor({.inputs = {{.size = 1}}, .heads = {{Head::categorical, 2}}}, choice);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<BackendChoice> torch_choices() {
  if (!torch_installed()) {
    WARN("LibTorch is not tested: this build has no module for it");
    return {};
  }
  constexpr BackendChoice kGpu{.backend = Backend::torch, .gpu = 0};
  if (can_use(kGpu))
    return {kTorchOnCpu, kGpu, {.backend = Backend::torch, .gpu = 0, .graphs = true}};
  return {kTorchOnCpu};
}

std::vector<BackendChoice> all_choices() {
  std::vector<BackendChoice> choices = torch_choices();
  choices.insert(choices.begin(), kFused);
  return choices;
}

std::vector<ModelSpec> all_models() {
  const std::vector<ModelSpec> shapes{
      {.inputs = {{.size = 4}},
       .hidden = {64, 64},
       .heads = {{Head::categorical, 2}},
       .critic = true},
      {.inputs = {{.size = 7}},
       .hidden = {33, 5, 19},
       .heads = {{Head::categorical, 3}},
       .critic = true},
      {.inputs = {{.size = 1}}, .hidden = {67}, .heads = {{Head::categorical, 18}}},
      {.inputs = {{.size = 21}}, .heads = {{Head::categorical, 5}}, .critic = true}};
  std::vector<ModelSpec> models;
  for (ModelSpec spec : shapes) {
    for (const Activation activation : {Activation::tanh, Activation::relu, Activation::elu}) {
      for (const Head head : {Head::categorical, Head::gaussian}) {
        spec.activation = activation;
        spec.head() = head;
        models.push_back(spec);
      }
    }
  }
  return models;
}

std::string label(const ModelSpec& spec) {
  constexpr std::array kActivations{"tanh", "relu", "elu"};
  return fmt::format("{} -> {} {} -> {} {}{}", spec.input().size, spec.hidden,
                     kActivations.at(static_cast<std::size_t>(spec.activation)), spec.outputs(),
                     spec.head() == Head::gaussian ? "gaussian" : "categorical",
                     spec.critic ? ", with a critic" : "");
}

std::string label(const BackendChoice& choice) {
  return fmt::format("{} on {}{}{}", choice.backend == Backend::fused ? "fused" : "torch",
                     choice.gpu < 0 ? "the CPU" : "a GPU", choice.graphs ? ", replayed" : "",
                     choice.replicas > 1 ? ", in replicas" : "");
}

Columns random_weights(const ModelSpec& spec, std::uint64_t seed) {
  RandomStream random(seed);
  Columns weights;
  for (const auto& [name, shape] : weight_layout(spec)) {
    const double scale = shape.size() == 2 ? 1 / std::sqrt(shape[1]) : 0.3;
    fill_normal(weights.add<float>(name, shape), scale, random);
  }
  return weights;
}

Columns random_batch(const ModelSpec& spec, const Columns& weights, std::int64_t rows) {
  RandomStream random(rows);
  Columns batch;
  const auto observations = batch.add<float>(staged::kObservation, {rows + 3, spec.input().size});
  fill_normal(observations, 1, random);

  ActorOutput out{.log_probs = batch.add<float>(staged::kProximalLogProb, {rows})};
  if (spec.has_one_choice()) {
    out.choices = batch.add<std::int32_t>(staged::kAction, {rows});
  } else {
    out.values = batch.add<float>(staged::kAction, {rows, spec.outputs()});
  }
  std::vector<RandomStream> streams(rows);
  for (RandomStream& stream : streams) stream = RandomStream(random.bits());
  const auto actor = make_actor(spec, kFused);
  actor->load(weights);
  actor->act({observations.first(rows * spec.input().size), streams}, out);
  for (float& log_prob : out.log_probs) log_prob += static_cast<float>(random.uniform(-0.4, 0.4));

  fill_normal(batch.add<float>(staged::kAdvantage, {rows}), 1, random);
  for (float& weight : batch.add<float>(staged::kWeight, {rows})) {
    weight = static_cast<float>(random.uniform(0.5, 1.5));
  }
  if (spec.critic) fill_normal(batch.add<float>(staged::kValueTarget, {rows}), 1, random);
  return batch;
}

std::unique_ptr<Trainer> ready_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                       const Columns& state, const Columns& batch) {
  auto trainer = make_trainer(spec, choice);
  trainer->load(state);
  trainer->stage(batch);
  return trainer;
}

std::vector<std::uint32_t> random_rows(std::uint32_t count, std::uint32_t rows,
                                       std::uint64_t seed) {
  std::vector<std::uint32_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  RandomStream(seed).shuffle(std::span(order));
  order.resize(count);
  return order;
}

void train(Trainer& trainer, std::uint32_t rows, int first, int count) {
  for (int step = first; step < first + count; ++step) {
    // No limit on the gradient, one that binds and one that does not.
    constexpr std::array kLimits{0.0F, 0.05F, 1000.0F};
    trainer.apply(
        trainer.gradient(PolicyGradientLoss{.entropy = 0.01F}, random_rows(rows / 2, rows, step)),
        {.lr = 3e-3F, .max_gradient_norm = kLimits.at(step % kLimits.size())});
  }
}

double difference(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) return kInfinity;
  double largest = std::numeric_limits<float>::min();
  double worst = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double gap = std::abs(double{actual[i]} - expected[i]);
    if (std::isnan(gap)) return kInfinity;
    worst = std::max(worst, gap);
    largest = std::max<double>(largest, std::abs(expected[i]));
  }
  return worst / std::min(largest, 1.0);
}

double difference(const Columns& actual, const Columns& expected) {
  if (actual.size() != expected.size()) return kInfinity;
  std::vector<float> ours;
  std::vector<float> theirs;
  for (const auto& [name, column] : expected) {
    const Column* other = actual.find(name);
    if (other == nullptr || other->shape() != column.shape()) return kInfinity;
    std::ranges::copy(other->as<float>(), std::back_inserter(ours));
    std::ranges::copy(column.as<float>(), std::back_inserter(theirs));
  }
  return difference(ours, theirs);
}

void check_same_state(const Trainer& actual, const Trainer& expected) {
  const Columns ours = actual.save();
  const Columns theirs = expected.save();
  CHECK(difference(actual.weights(), expected.weights()) <= kTolerance);
  CHECK(difference(ours.under("adam.m."), theirs.under("adam.m.")) <= kTolerance);
  CHECK(difference(ours.under("adam.v."), theirs.under("adam.v.")) <= kTolerance);
  CHECK(ours.get<std::int64_t>("adam.steps")[0] == theirs.get<std::int64_t>("adam.steps")[0]);
}

}  // namespace rollq::test
