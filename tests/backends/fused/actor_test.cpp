#include <cmath>
#include <limits>

#include "lib/core/error.h"
#include "tests/backends/fused/problem.h"
#include "tests/support/catch.h"

namespace rollq::fused {
namespace {

struct Decisions {
  Decisions(const ModelSpec& model, std::size_t rows)
      : spec(model), choices(rows), values(rows * model.outputs()), log_probs(rows) {
    for (std::size_t row = 0; row < rows; ++row) random.emplace_back(row);
  }

  /// Fills in `count` rows, from the observations of the same rows.
  void decide(Actor& actor, const Columns& batch, std::size_t first, std::size_t count) {
    const auto part = [&](auto&& all, std::size_t width) {
      return std::span(all).subspan(first * width, count * width);
    };
    actor.act({part(batch.get<float>(staged::kObservation), spec.input().size),
               random.empty() ? std::span<RandomStream>() : part(random, 1)},
              {part(choices, 1), part(values, spec.outputs()), part(log_probs, 1)});
  }

  Column actions() const {
    if (spec.has_one_choice()) return Column::of(choices);
    return Column::of(values, {std::ssize(choices), spec.outputs()});
  }

  ModelSpec spec;
  std::vector<RandomStream> random;
  std::vector<std::int32_t> choices;
  std::vector<float> values;
  std::vector<float> log_probs;
};

Decisions decide_all(const Problem& problem, const std::string& set, bool greedy = false) {
  const auto actor = make_actor(problem.spec, set);
  actor->load(problem.weights);
  Decisions decisions(problem.spec, problem.rows.size());
  if (greedy) decisions.random.clear();
  decisions.decide(*actor, problem.batch, 0, problem.rows.size());
  return decisions;
}

}  // namespace

TEST_CASE("an actor reports the reference's log-probability of each action that it draws") {
  for (const ModelSpec& spec : varied_specs()) {
    const Problem problem(spec, 70);
    const reference::Model model = problem.exact();
    for (const std::string& set : instruction_sets()) {
      INFO(set << ", " << describe_spec(spec));
      const Decisions decisions = decide_all(problem, set);
      Columns batch = problem.batch;
      batch.set(staged::kAction, decisions.actions());
      reference::Values expected(70);
      for (std::size_t row = 0; row < 70; ++row) expected[row] = model.log_prob(batch, row);
      CHECK(relative_error(decisions.log_probs, expected) < 1e-5);
    }
  }
}

TEST_CASE("without random streams an actor takes the likeliest action") {
  for (const ModelSpec& spec : varied_specs()) {
    INFO(describe_spec(spec));
    const Problem problem(spec, 20);
    const reference::Model model = problem.exact();
    reference::Values means;
    std::vector<std::int32_t> best;
    for (std::size_t row = 0; row < 20; ++row) {
      const reference::Values outputs = model.outputs("actor", problem.batch, row);
      means.insert(means.end(), outputs.begin(), outputs.end());
      best.push_back(std::ranges::max_element(outputs) - outputs.begin());
    }
    const Decisions decisions = decide_all(problem, "", true);
    if (spec.has_one_choice()) {
      CHECK(decisions.choices == best);
    } else {
      CHECK(relative_error(decisions.values, means) < 1e-5);
    }
  }
}

TEST_CASE("a row's decision does not depend on the batch that it is in") {
  constexpr std::size_t kRows = 270;
  for (const ModelSpec& spec : varied_specs()) {
    const Problem problem(spec, kRows);
    for (const std::string& set : instruction_sets()) {
      const Decisions whole = decide_all(problem, set);
      const auto actor = make_actor(spec, set);
      actor->load(problem.weights);
      for (const std::size_t size : {1, 4, 7, 17, 65}) {
        INFO(set << ", " << describe_spec(spec) << ", batches of " << size);
        Decisions parts(spec, kRows);
        parts.decide(*actor, problem.batch, 0, 0);
        for (std::size_t first = 0; first < kRows; first += size) {
          parts.decide(*actor, problem.batch, first, std::min(size, kRows - first));
        }
        CHECK((parts.actions() == whole.actions()));
        CHECK(parts.log_probs == whole.log_probs);
      }
    }
  }
}

TEST_CASE("a NaN observation gives NaN in its own row and in no other") {
  for (const ModelSpec& spec : varied_specs()) {
    Problem problem(spec, 9);
    Column observations = problem.batch.at(staged::kObservation);
    observations.as<float>()[4 * spec.input().size] = std::numeric_limits<float>::quiet_NaN();
    for (const std::string& set : instruction_sets()) {
      const Decisions decisions = decide_all(problem, set);
      for (std::size_t row = 0; row < 9; ++row) {
        INFO(set << ", " << describe_spec(spec) << ", row " << row);
        const float result = decisions.log_probs[row] + decisions.values[row * spec.outputs()];
        CHECK(std::isnan(result) == (row == 4));
      }
    }
  }
}

TEST_CASE("an infinite observation saturates tanh, whatever the layer's padding") {
  Problem problem({{{2}}, {5}, {{Head::gaussian, 2}}, Activation::tanh, false}, 1);
  Column observations = problem.batch.at(staged::kObservation);
  observations.as<float>()[0] = std::numeric_limits<float>::infinity();
  for (const std::string& set : instruction_sets()) {
    INFO(set);
    CHECK(relative_error(decide_all(problem, set, true).values,
                         problem.exact().outputs("actor", problem.batch, 0)) < 1e-5);
  }
}

TEST_CASE("an actor needs no critic, and keeps its weights when new ones do not fit") {
  const Problem problem(varied_specs().front(), 5);
  Columns own;
  own.merge(problem.weights.under("actor."), "actor.");
  const auto actor = make_actor(problem.spec);
  actor->load(own);

  Columns wrong = initial_weights(problem.spec, 1);
  wrong.add<float>("actor.2.bias", {3});
  CHECK_THROWS_WITH(actor->load(wrong), says("'actor.2.bias' is f32[3], not f32[2]"));
  CHECK_THROWS_AS(actor->load({}), FormatError);
  Decisions decisions(problem.spec, 5);
  decisions.decide(*actor, problem.batch, 0, 5);
  CHECK(decisions.log_probs == decide_all(problem, "").log_probs);
}

}  // namespace rollq::fused
