#include "tests/backends/fused/problem.h"

#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "tests/support/catch.h"

namespace rollq::fused {
namespace {

void fill_normal(std::span<float> values, double scale, RandomStream& random) {
  for (float& value : values) value = static_cast<float>(scale * random.normal());
}

}  // namespace

std::vector<ModelSpec> varied_specs() {
  using enum Activation;
  using enum Head;
  const auto normalized = [](ModelSpec spec, LayerNorm networks) {
    spec.layer_norm = networks;
    return spec;
  };
  return {{{{4}}, {64, 64}, {{categorical, 2}}, tanh, true},
          {{{3}}, {64, 64}, {{gaussian, 1}}, relu, true},
          {{{1}}, {}, {{gaussian, 1}}, tanh, true},
          {{{21}}, {}, {{categorical, 19}}, relu, false},
          {{{2}}, {1}, {{categorical, 3}}, elu, true},
          {{{5}}, {17, 33, 7}, {{gaussian, 6}}, elu, false},
          {{{16}}, {48, 95}, {{gaussian, 17}}, tanh, true},
          {{{131}}, {9, 128}, {{categorical, 5}}, relu, true},
          {{{7}}, {277, 35}, {{categorical, 3}}, tanh, false},
          {{{6}}, {130, 139, 64}, {{gaussian, 2}}, relu, false},
          normalized({{{5}}, {70, 131}, {{gaussian, 2}}, relu, true}, LayerNorm::critic),
          normalized({{{3}}, {21, 9}, {{categorical, 4}}, tanh, true}, LayerNorm::all)};
}

std::string describe_spec(const ModelSpec& spec) {
  std::string text = std::to_string(spec.input().size);
  for (const int width : spec.hidden) text += "-" + std::to_string(width);
  return text + "-" + std::to_string(spec.outputs());
}

Problem::Problem(const ModelSpec& model, std::size_t count, std::size_t unacted)
    : spec(model), rows(count) {
  RandomStream random(count);
  for (const auto& [name, shape] : weight_layout(spec)) {
    fill_normal(weights.add<float>(name, shape), shape.size() == 2 ? 1 / std::sqrt(shape[1]) : 0.3,
                random);
  }

  const auto n = static_cast<std::int64_t>(count);
  const auto observed = static_cast<std::int64_t>(count + unacted);
  fill_normal(batch.add<float>(staged::kObservation, {observed, spec.input().size}), 1.5, random);
  if (spec.head() == Head::gaussian) {
    fill_normal(batch.add<float>(staged::kAction, {n, spec.outputs()}), 1, random);
  } else {
    for (auto& choice : batch.add<std::int32_t>(staged::kAction, {n})) {
      choice = static_cast<std::int32_t>(random.below(spec.outputs()));
    }
  }
  fill_normal(batch.add<float>(staged::kAdvantage, {n}), 1, random);
  fill_normal(batch.add<float>(staged::kValueTarget, {n}), 2, random);
  for (float& weight : batch.add<float>(staged::kWeight, {n})) weight = random.uniform(0.5, 1.5);

  constexpr std::array kRatios{0.5, 0.75, 0.85, 1.0, 1.15, 1.25, 2.0};
  const reference::Model start = exact();
  const auto proximal = batch.add<float>(staged::kProximalLogProb, {n});
  for (std::size_t row = 0; row < count; ++row) {
    proximal[row] = start.log_prob(batch, row) - std::log(kRatios[random.below(kRatios.size())]);
  }
  std::iota(rows.begin(), rows.end(), 0);
  random.shuffle(std::span(rows));
}

std::unique_ptr<Trainer> Problem::trainer(const std::string& instruction_set, int threads) const {
  auto made = make_trainer(spec, threads, instruction_set);
  made->load(weights);
  made->stage(batch);
  return made;
}

double relative_error(std::span<const float> actual, const reference::Values& expected) {
  REQUIRE(actual.size() == expected.size());
  double largest = std::numeric_limits<float>::min();
  double error = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double difference = std::abs(actual[i] - expected[i]);
    if (std::isnan(difference)) return std::numeric_limits<double>::infinity();
    largest = std::max(largest, std::abs(expected[i]));
    error = std::max(error, difference);
  }
  return error / largest;
}

void check_close(const Columns& actual, const reference::Named& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (const auto& entry : actual) {
    INFO(entry.first);
    CHECK(relative_error(entry.second.as<float>(), expected.at(entry.first)) < tolerance);
  }
}

}  // namespace rollq::fused
