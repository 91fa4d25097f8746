// What lib/model/trainer.h promises, on every back end.
#include <cmath>
#include <limits>

#include "lib/core/error.h"
#include "tests/backends/fixtures.h"
#include "tests/support/catch.h"

namespace rollq::test {
namespace {

constexpr std::uint32_t kBatchRows = 150;

struct Problem {
  explicit Problem(Head head = Head::categorical, std::uint32_t rows = kBatchRows)
      : spec{.inputs = {{.size = 5}}, .hidden = {33, 17}, .heads = {{head, 3}}, .critic = true},
        weights(random_weights(spec, 1)),
        batch(random_batch(spec, weights, rows)) {}

  std::unique_ptr<Trainer> trainer(const BackendChoice& choice) const {
    return ready_trainer(spec, choice, weights, batch);
  }

  ModelSpec spec;
  Columns weights;
  Columns batch;
};

Columns without(const Columns& columns, std::string_view unwanted) {
  Columns rest;
  for (const auto& [name, column] : columns) {
    if (name != unwanted) rest.set(name, column);
  }
  return rest;
}

}  // namespace

TEST_CASE("a trainer goes on from what any back end saved") {
  const Problem problem(GENERATE(Head::categorical, Head::gaussian));
  for (const BackendChoice& from : all_choices()) {
    for (const BackendChoice& to : all_choices()) {
      INFO(label(from) << ", then " << label(to));
      const auto first = problem.trainer(from);
      train(*first, kBatchRows, 0, 4);
      const Columns saved = decode_columns(encode_columns(first->save()));
      const auto second = ready_trainer(problem.spec, to, saved, problem.batch);
      CHECK((second->save() == saved));

      train(*first, kBatchRows, 4, 4);
      train(*second, kBatchRows, 4, 4);
      check_same_state(*second, *first);
      CHECK(second->save().get<std::int64_t>("adam.steps")[0] == 8);
      if (from.backend == to.backend && from.gpu < 0 && to.gpu < 0) {
        CHECK((second->save() == first->save()));
      }
    }
  }
}

TEST_CASE("loading weights alone starts the optimizer afresh") {
  const Problem problem;
  for (const BackendChoice& choice : all_choices()) {
    INFO(label(choice));
    const auto used = problem.trainer(choice);
    train(*used, kBatchRows, 0, 2);
    used->load(problem.weights);
    CHECK((used->weights() == problem.weights));
    CHECK((used->save() == problem.trainer(choice)->save()));
  }
}

TEST_CASE("the number of threads does not change a bit") {
  constexpr std::uint32_t kLargeBatch = 6500;
  const Problem problem(GENERATE(Head::categorical, Head::gaussian), kLargeBatch);
  for (BackendChoice choice : all_choices()) {
    if (choice.gpu >= 0) continue;
    INFO(label(choice));
    const auto outcome = [&](int threads) {
      choice.threads = threads;
      const auto trainer = problem.trainer(choice);
      train(*trainer, kLargeBatch, 0, 3);
      Columns all = trainer->save();
      trainer->forward({.log_probs = all.add<float>("log_probs", {kLargeBatch}),
                        .values = all.add<float>("values", {kLargeBatch})});
      all.add<double>("kl", {1})[0] = trainer->take_metrics().kl;
      return all;
    };
    const Columns alone = outcome(1);
    CHECK((outcome(2) == alone));
    CHECK((outcome(5) == alone));
  }
}

TEST_CASE("staging some columns keeps the others") {
  const Problem problem;
  for (const BackendChoice& choice : all_choices()) {
    INFO(label(choice));
    Columns first = problem.batch;
    first.add<float>(staged::kAdvantage, {kBatchRows});
    Columns second;
    second.set(staged::kAdvantage, problem.batch.at(staged::kAdvantage));
    const auto in_parts = ready_trainer(problem.spec, choice, problem.weights, first);
    in_parts->stage(second);
    const auto at_once = problem.trainer(choice);
    train(*in_parts, kBatchRows, 0, 2);
    train(*at_once, kBatchRows, 0, 2);
    check_same_state(*in_parts, *at_once);
  }
}

TEST_CASE("NaN in a batch shows in the statistics, which reading resets") {
  Problem problem;
  const std::string_view name = GENERATE(staged::kObservation, staged::kAdvantage);
  Column damaged = problem.batch.at(name).clone();
  damaged.as<float>()[0] = std::numeric_limits<float>::quiet_NaN();
  problem.batch.set(name, damaged);
  for (const BackendChoice& choice : all_choices()) {
    INFO(label(choice) << ", " << name);
    const auto trainer = problem.trainer(choice);
    trainer->gradient({}, random_rows(kBatchRows, kBatchRows, 1));
    CHECK(std::isnan(trainer->take_metrics().policy_loss));
    CHECK(trainer->take_metrics().policy_loss == 0);
  }
}

TEST_CASE("a damaged state is refused by name and changes nothing") {
  const Problem problem;
  for (const BackendChoice& choice : all_choices()) {
    INFO(label(choice));
    const auto trainer = problem.trainer(choice);
    const Columns earlier = trainer->save();
    train(*trainer, kBatchRows, 0, 1);
    const Columns before = trainer->save();
    for (const std::string name : {"critic.2.bias", "adam.v.critic.2.bias", "adam.steps"}) {
      Columns reshaped = earlier;
      reshaped.add<float>(name, {7});
      for (const Columns& state : {reshaped, without(earlier, name)}) {
        CHECK_THROWS_AS(trainer->load(state), FormatError);
        CHECK_THROWS_WITH(trainer->load(state), says(name));
      }
    }
    CHECK((trainer->save() == before));
  }
}

TEST_CASE("a batch that does not fit the model is refused") {
  const Problem problem;
  for (const BackendChoice& choice : all_choices()) {
    INFO(label(choice));
    const auto differentiate = [&](const Columns& batch, std::uint32_t row) {
      ready_trainer(problem.spec, choice, problem.weights, batch)->gradient({}, std::array{row});
    };
    CHECK_NOTHROW(differentiate(problem.batch, kBatchRows - 1));
    CHECK_THROWS_AS(differentiate(problem.batch, kBatchRows), FormatError);
    CHECK_THROWS_AS(differentiate(without(problem.batch, staged::kValueTarget), 0), FormatError);

    Columns batch = problem.batch;
    batch.add<float>(staged::kObservation, {kBatchRows, problem.spec.input().size + 1});
    CHECK_THROWS_AS(differentiate(batch, 0), FormatError);

    for (const int action : {-1, problem.spec.outputs()}) {
      batch = problem.batch;
      batch.add<std::int32_t>(staged::kAction, {kBatchRows})[0] = action;
      CHECK_THROWS_AS(differentiate(batch, 0), FormatError);
    }
  }
}

}  // namespace rollq::test
