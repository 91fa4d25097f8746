// Every instruction set against the reference.
#include <cmath>
#include <limits>

#include "lib/backends/fused/floats.h"
#include "lib/backends/fused/kernels.h"
#include "tests/backends/fused/problem.h"
#include "tests/support/catch.h"

namespace rollq::fused {
namespace {

constexpr double kTolerance = 5e-5;

void check_gradient(const Problem& problem, const PolicyGradientLoss& loss) {
  const auto [gradient, statistics] =
      reference::differentiate(problem.exact(), loss, problem.batch, problem.rows);
  for (const std::string& set : instruction_sets()) {
    INFO(set << ", " << describe_spec(problem.spec) << ", " << problem.rows.size() << " rows");
    const auto trainer = problem.trainer(set);
    const Gradient& found = trainer->gradient(loss, problem.rows);
    check_close(found.read(), gradient, kTolerance);
    trainer->apply(found, {});
    const TrainerMetrics means = trainer->take_metrics();
    for (const auto member :
         {&LossStatistics::policy_loss, &LossStatistics::value_loss, &LossStatistics::entropy,
          &LossStatistics::kl, &LossStatistics::clip_fraction, &LossStatistics::gradient_norm}) {
      CHECK(means.*member == Approx(statistics.*member).epsilon(kTolerance).margin(kTolerance));
    }
  }
}

}  // namespace

TEST_CASE("gradients and statistics match the reference for every shape of model") {
  for (const ModelSpec& spec : varied_specs()) {
    const Problem problem(spec, 75);
    check_gradient(problem, {.value = 0.7F, .entropy = 0.1F});
    check_gradient(problem, {.objective = PolicyGradientLoss::Objective::plain, .entropy = 0.3F});
  }
}

TEST_CASE("gradients match the reference for every length of minibatch") {
  for (const std::size_t rows : {1, 2, 3, 5, 6, 15, 16, 17, 47, 64, 65, 256, 257, 777}) {
    check_gradient(
        Problem({{{3}}, {18, 5}, {{Head::categorical, 3}}, Activation::tanh, true}, rows),
        {.entropy = 0.1F});
    check_gradient(Problem({{{3}}, {7}, {{Head::gaussian, 2}}, Activation::elu, true}, rows),
                   {.entropy = 0.1F});
  }
}

TEST_CASE("gradients match the reference over more rows than the most shards of least length") {
  check_gradient(Problem({{{2}}, {3}, {{Head::gaussian, 2}}, Activation::tanh, true}, 8500), {});
}

TEST_CASE("gradients match the reference for wide layers and heads") {
  check_gradient(Problem({{{3}}, {300, 140}, {{Head::gaussian, 2}}, Activation::elu, false}, 300),
                 {});
  check_gradient(Problem({{{3}}, {20}, {{Head::categorical, 270}}, Activation::tanh, false}, 9),
                 {});
}

TEST_CASE("gradients match the reference for layers that the tile units can take") {
  using enum Activation;
  // One shard, several tiles in a shard, layers wider than what is split at once, and a mix.
  check_gradient(Problem({{{3}}, {128, 192}, {{Head::categorical, 2}}, tanh, true}, 200), {});
  check_gradient(Problem({{{128}}, {128}, {{Head::categorical, 2}}, tanh, true}, 300), {});
  check_gradient(Problem({{{3}}, {576, 128, 576}, {{Head::gaussian, 2}}, elu, false}, 193), {});
  check_gradient(Problem({{{3}}, {20, 192, 128, 70}, {{Head::categorical, 2}}, relu, false}, 257),
                 {});
}

TEST_CASE("a row that a minibatch names twice counts twice") {
  Problem problem(varied_specs().front(), 20);
  problem.rows = {19, 3, 3, 7, 19, 3};
  check_gradient(problem, {.entropy = 0.1F});
}

TEST_CASE("predictions match the reference, with values beyond the last action") {
  std::vector<ModelSpec> specs = varied_specs();
  specs.push_back({{{128}}, {128, 192}, {{Head::categorical, 2}}, Activation::tanh, true});
  for (const ModelSpec& spec : specs) {
    const std::size_t acted = &spec == &specs.back() ? 190 : 67;
    const Problem problem(spec, acted, 3);
    const reference::Model model = problem.exact();
    reference::Values log_probs;
    reference::Values values;
    for (std::size_t row = 0; row < acted + 3; ++row) {
      if (row < acted) log_probs.push_back(model.log_prob(problem.batch, row));
      if (spec.critic) values.push_back(model.outputs("critic", problem.batch, row)[0]);
    }
    for (const std::string& set : instruction_sets()) {
      INFO(set << ", " << describe_spec(spec));
      std::vector<float> found_log_probs(log_probs.size());
      std::vector<float> found_values(values.size());
      problem.trainer(set)->forward({found_log_probs, found_values});
      CHECK(relative_error(found_log_probs, log_probs) < kTolerance);
      CHECK(relative_error(found_values, values) < kTolerance);
    }
  }
}

TEST_CASE("steps of Adam match the reference, whether or not the norm's limit binds") {
  const Problem problem({{{5}}, {131, 130}, {{Head::gaussian, 3}}, Activation::tanh, false}, 30);
  for (const std::string& set : instruction_sets()) {
    INFO(set);
    const auto trainer = problem.trainer(set);
    reference::Named weights = problem.exact().weights;
    reference::Adam adam;
    for (const float limit : {0.0F, 0.01F, 1e6F, 0.5F}) {
      const AdamStep step{.lr = 0.01F, .max_gradient_norm = limit, .beta1 = 0.8F, .beta2 = 0.95F};
      const Gradient& gradient = trainer->gradient(
          PolicyGradientLoss{.objective = PolicyGradientLoss::Objective::plain}, problem.rows);
      adam.apply(reference::to_double(gradient.read()), step, weights);
      trainer->apply(gradient, step);
    }
    check_close(trainer->weights(), weights, 1e-6);
    check_close(trainer->save().under("adam.m."), adam.mean, 1e-5);
    check_close(trainer->save().under("adam.v."), adam.mean_square, 1e-5);
  }
}

TEST_CASE("activations are within 1e-6 of their value, from the tiniest input to infinity") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Floats inputs{0, kInfinity, -kInfinity};
  for (int step = -6400; step < 6400; ++step) {
    const float size = std::exp2(static_cast<float>(step) / 64);
    inputs.insert(inputs.end(), {size, -size});
  }
  const std::size_t count = inputs.size();
  inputs.resize(whole_lines(count));

  const auto misses = [&](const std::string& set, Activation activation, const auto& exact) {
    Floats found = inputs;
    const float one = 1;
    kernels_for(set).multiply({.left = &one,
                               .right = {inputs.data(), inputs.size()},
                               .out = {found.data(), found.size()},
                               .rows = 1,
                               .columns = count,
                               .depth = 1,
                               .finish = Finish::activate,
                               .activation = activation});
    int missed = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const double expected = exact(double{inputs[i]});
      const bool close = std::abs(found[i] / expected - 1) < 1e-6;
      if (found[i] != expected && !close) ++missed;
    }
    return missed;
  };
  for (const std::string& set : instruction_sets()) {
    INFO(set);
    CHECK(misses(set, Activation::tanh, [](double x) { return std::tanh(x); }) == 0);
    CHECK(misses(set, Activation::relu, [](double x) { return std::max(x, 0.0); }) == 0);
    CHECK(misses(set, Activation::elu, [](double x) { return x > 0 ? x : std::expm1(x); }) == 0);
  }
}

TEST_CASE("logits far apart give finite scores and gradients") {
  Problem problem({{{2}}, {}, {{Head::categorical, 3}}, Activation::tanh, false}, 20);
  problem.weights.set("actor.0.bias", Column::of(std::vector{300.0F, -300.0F, 299.0F}));
  const PolicyGradientLoss loss{.objective = PolicyGradientLoss::Objective::plain, .entropy = 1};
  const auto exact = reference::differentiate(problem.exact(), loss, problem.batch, problem.rows);
  for (const std::string& set : instruction_sets()) {
    INFO(set);
    check_close(problem.trainer(set)->gradient(loss, problem.rows).read(), exact.gradient, 1e-4);
  }
}

}  // namespace rollq::fused
