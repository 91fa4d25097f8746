#include <cmath>
#include <limits>

#include "lib/core/error.h"
#include "lib/model/finite.h"
#include "tests/backends/fused/problem.h"
#include "tests/support/catch.h"

namespace rollq::fused {
namespace {

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

void take_steps(Trainer& trainer, std::span<const std::uint32_t> rows, int steps) {
  for (int step = 0; step < steps; ++step) {
    trainer.apply(trainer.gradient(PolicyGradientLoss{.entropy = 0.01F}, rows),
                  {.max_gradient_norm = 0.5F});
  }
}

bool is_finite(const Columns& columns) {
  return std::ranges::all_of(
      columns, [](const Columns::Entry& entry) { return all_finite(entry.second.as<float>()); });
}

/// A copy whose last element in one column is NaN.
Columns spoiled(Columns columns, std::string_view name) {
  columns.set(name, columns.at(name).clone()).as<float>().back() = kNotANumber;
  return columns;
}

/// All that a trainer gives after some steps on long and short minibatches.
Columns outcome_of(const Problem& problem, const std::string& set, int threads) {
  const auto trainer = problem.trainer(set, threads);
  take_steps(*trainer, problem.rows, 2);
  take_steps(*trainer, std::span(problem.rows).first(259), 1);
  Columns outcome = trainer->save();
  const auto rows = std::ssize(problem.rows);
  trainer->forward({outcome.add<float>("log_probs", {rows}), outcome.add<float>("values", {rows})});
  const TrainerMetrics means = trainer->take_metrics();
  outcome.set("statistics",
              Column::of(std::vector{means.policy_loss, means.value_loss, means.entropy, means.kl,
                                     means.clip_fraction, means.gradient_norm}));
  return outcome;
}

}  // namespace

TEST_CASE("the number of threads changes no bit") {
  for (const Problem& problem :
       {Problem(varied_specs().front(), 1100),
        Problem({{{9}}, {150, 130}, {{Head::gaussian, 3}}, Activation::elu, true}, 600),
        Problem({{{9}}, {192, 128}, {{Head::categorical, 3}}, Activation::relu, true}, 600)}) {
    for (const std::string& set : instruction_sets()) {
      const Columns alone = outcome_of(problem, set, 1);
      for (const int threads : {2, 3, 8}) {
        INFO(set << ", " << describe_spec(problem.spec) << ", " << threads << " threads");
        CHECK((outcome_of(problem, set, threads) == alone));
      }
    }
  }
}

TEST_CASE("a lone large network shares a short minibatch among threads, with the same bits") {
  const Problem problem({{{9}}, {256, 200}, {{Head::gaussian, 3}}, Activation::relu}, 250);
  const auto gradient_on = [&](int threads) {
    return problem.trainer("", threads)->gradient({}, problem.rows).read();
  };
  CHECK((gradient_on(2) == gradient_on(1)));
  check_close(gradient_on(3),
              differentiate(problem.exact(), {}, problem.batch, problem.rows).gradient, 1e-4);
}

TEST_CASE("weights come back as they were loaded") {
  for (const ModelSpec& spec : varied_specs()) {
    const Problem problem(spec, 1);
    for (const std::string& set : instruction_sets()) {
      INFO(set << ", " << describe_spec(spec));
      CHECK((problem.trainer(set)->weights() == problem.weights));
    }
  }
}

TEST_CASE("a saved trainer goes on exactly, and weights alone start the optimizer afresh") {
  for (const ModelSpec& spec : varied_specs()) {
    INFO(describe_spec(spec));
    const Problem problem(spec, 40);
    const auto first = problem.trainer("");
    take_steps(*first, problem.rows, 3);
    const auto second = problem.trainer("", 2);
    second->load(first->save());
    take_steps(*first, problem.rows, 3);
    take_steps(*second, problem.rows, 3);
    CHECK((first->save() == second->save()));
    CHECK(first->save().get<std::int64_t>("adam.steps")[0] == 6);

    first->load(problem.weights);
    CHECK((first->save() == problem.trainer("")->save()));
  }
}

TEST_CASE("statistics are means over all rows since they were last taken") {
  const Problem problem(varied_specs().front(), 40);
  const auto trainer = problem.trainer("");
  trainer->gradient({}, problem.rows);
  const TrainerMetrics whole = trainer->take_metrics();
  trainer->gradient({}, std::span(problem.rows).first(7));
  trainer->gradient({}, std::span(problem.rows).subspan(7));
  const TrainerMetrics parts = trainer->take_metrics();
  CHECK(parts.value_loss == Approx(whole.value_loss));
  CHECK(parts.kl == Approx(whole.kl));
  CHECK(parts.gradient_norm == 0);
  CHECK(trainer->take_metrics().value_loss == 0);
}

TEST_CASE("one NaN in any input or weight reaches the statistics and the weights") {
  const auto activation = GENERATE(Activation::tanh, Activation::relu, Activation::elu);
  const auto head = GENERATE(Head::categorical, Head::gaussian);
  const Problem problem({{{3}}, {5, 18}, {{head, 2}}, activation, true}, 21);
  Columns inputs = problem.weights;
  inputs.merge(problem.batch);
  for (const std::string& set : instruction_sets()) {
    for (const Columns::Entry& entry : inputs) {
      if (entry.second.dtype() != DType::f32) continue;
      INFO(set << ", " << entry.first);
      const Columns bad = spoiled(inputs, entry.first);
      const auto trainer = make_trainer(problem.spec, 1, set);
      trainer->load(bad);
      trainer->stage(bad);
      take_steps(*trainer, problem.rows, 1);
      const TrainerMetrics means = trainer->take_metrics();
      CHECK(std::isnan(means.policy_loss + means.value_loss));
      CHECK(std::isnan(means.gradient_norm));
      CHECK_FALSE(is_finite(trainer->weights()));
    }
  }
}

TEST_CASE("NaN leaves no trace once good weights are loaded") {
  std::vector<ModelSpec> specs = varied_specs();
  // A wider critic writes to what is padding for the actor.
  specs.push_back({{{3}}, {3}, {{Head::categorical, 2}}, Activation::tanh, true});
  specs.back().critic_hidden = {{15}};
  for (const ModelSpec& spec : specs) {
    const Problem problem(spec, 40);
    const auto few = std::span(problem.rows).first(3);
    for (const std::string& set : instruction_sets()) {
      INFO(set << ", " << describe_spec(spec));
      const auto trainer = problem.trainer(set);
      trainer->stage(spoiled(problem.batch, staged::kObservation));
      take_steps(*trainer, problem.rows, 2);
      REQUIRE_FALSE(is_finite(trainer->weights()));

      trainer->load(problem.weights);
      trainer->stage(problem.batch);
      take_steps(*trainer, few, 2);
      const auto fresh = problem.trainer(set);
      take_steps(*fresh, few, 2);
      CHECK((trainer->save() == fresh->save()));
    }
  }
}

TEST_CASE("columns that do not fit are refused by name, and none of their batch is taken") {
  const Problem problem(varied_specs().front(), 10);
  const auto trainer = problem.trainer("");
  const Columns before = trainer->gradient({}, problem.rows).read();
  const auto stage_with = [&](std::string_view name, const Column& column) {
    Columns batch;
    batch.add<float>(staged::kObservation, {10, 4});
    batch.set(name, column);
    trainer->stage(batch);
  };
  CHECK_THROWS_WITH(stage_with(staged::kObservation, Column(DType::f32, {10, 5})),
                    says("'observation' is f32[10, 5], not f32[10, 4]"));
  CHECK_THROWS_WITH(stage_with(staged::kAction, Column(DType::f32, {10})), says("'action'"));
  CHECK_THROWS_AS(stage_with(staged::kWeight, Column(DType::f64, {10})), FormatError);
  CHECK_THROWS_WITH(stage_with(staged::kAction, Column::of(std::vector{0, 2})), says("action 2"));
  CHECK_THROWS_WITH(stage_with(staged::kAction, Column::of(std::vector{-1})), says("action -1"));
  CHECK((trainer->gradient({}, problem.rows).read() == before));
}

TEST_CASE("rows that are not staged are refused") {
  const Problem problem({{{3}}, {4}, {{Head::gaussian, 2}}, Activation::tanh, false}, 10, 2);
  const auto trainer = problem.trainer("");
  std::vector<float> out(11);
  CHECK_THROWS_AS(trainer->gradient({}, {}), FormatError);
  CHECK_THROWS_WITH(trainer->gradient({}, std::vector<std::uint32_t>{0, 10}),
                    says("'action' has 10 rows, and 11 are needed"));
  CHECK_THROWS_AS(trainer->gradient({}, std::vector<std::uint32_t>{0xFFFF'FFFF}), FormatError);
  CHECK_THROWS_AS(trainer->forward({.log_probs = out}), FormatError);
  CHECK_THROWS_WITH(trainer->forward({.values = out}), says("no critic"));
  CHECK_THROWS_WITH(make_trainer(problem.spec, 1)->gradient({}, problem.rows),
                    says("no column 'observation' is staged"));
  CHECK_THROWS_WITH(problem.trainer("")->apply(trainer->gradient({}, problem.rows), {}),
                    says("its own gradient"));
}

TEST_CASE("a saved state that does not fit is refused, and changes nothing") {
  const Problem problem(varied_specs().front(), 10);
  const auto trainer = problem.trainer("");
  Columns state = trainer->save();
  take_steps(*trainer, problem.rows, 1);
  const Columns before = trainer->save();

  const std::string name = GENERATE("critic.2.bias", "adam.v.actor.1.weight", "adam.steps");
  state.set(name, Column::of(std::vector<std::int64_t>{-1}));
  CHECK_THROWS_WITH(trainer->load(state), says(name));
  CHECK((trainer->save() == before));
}

TEST_CASE("an empty layer and an unknown instruction set are refused") {
  CHECK_THROWS_WITH(make_trainer({{{4}}, {8, 0}, {{Head::categorical, 2}}}, 1),
                    says("actor.1.weight"));
  CHECK_THROWS_AS(make_actor({{{0}}, {}, {{Head::categorical, 2}}}), InputError);
  CHECK_THROWS_WITH(make_actor({{{4}}, {}, {{Head::categorical, 2}}}, "MMX"),
                    says(instruction_sets().front()));
}

}  // namespace rollq::fused
