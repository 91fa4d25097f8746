// The tile units, which must be as exact as multiply-adds in float32.
#include "lib/backends/fused/amx.h"

#include <cmath>
#include <limits>

#include "lib/model/finite.h"
#include "lib/model/trainer_checks.h"
#include "tests/backends/fused/problem.h"
#include "tests/support/catch.h"

namespace rollq::fused {
namespace {

bool has_tile_units() {
  if (amx::present() && amx::start()) return true;
  WARN("skipped: this processor has no AMX");
  return false;
}

Floats tile_product(const Floats& left, const Floats& right) {
  const std::size_t size = amx::Pieces{nullptr, kPanel}.size(kPanel);
  Floats room(2 * size);
  const amx::Pieces left_pieces{room.data(), kPanel};
  const amx::Pieces right_pieces{room.data() + size, kPanel};
  amx::split_left({left.data(), kPanel}, kPanel, left_pieces);
  amx::split_right({right.data(), kPanel}, kPanel, right_pieces);
  Floats out(kPanel * kPanel);
  amx::multiply({left_pieces, right_pieces, {}, {out.data(), kPanel}, kPanel, kPanel});
  return out;
}

Columns gradient_on(const std::string& set, const Problem& problem) {
  return problem.trainer(set)->gradient(PolicyGradientLoss{.entropy = 0.1F}, problem.rows).read();
}

}  // namespace

TEST_CASE("a number times one comes back from the tile units with every bit") {
  if (!has_tile_units()) return;
  RandomStream random(1);
  Floats numbers(kPanel * kPanel);
  for (float& x : numbers)
    x = std::ldexp(random.normal(), static_cast<int>(random.below(180)) - 80);
  Floats identity(numbers.size());
  for (std::size_t i = 0; i < kPanel; ++i) identity[i * kPanel + i] = 1;
  CHECK(tile_product(numbers, identity) == numbers);
  CHECK(tile_product(identity, numbers) == numbers);
}

TEST_CASE("the tile units round no worse than a chain of multiply-adds") {
  if (!has_tile_units()) return;
  // Factors of one sign show what the products that are left out add up to.
  const double least = GENERATE(-1.0, 0.0);
  RandomStream random(2);
  Floats left(kPanel * kPanel);
  Floats right(left.size());
  for (Floats* factor : {&left, &right}) {
    for (float& x : *factor) x = static_cast<float>(random.uniform(least, 1));
  }
  const Floats found = tile_product(left, right);
  double tile_squares = 0;
  double chain_squares = 0;
  for (std::size_t at = 0; at < found.size(); ++at) {
    double exact = 0;
    float chain = 0;
    for (std::size_t k = 0; k < kPanel; ++k) {
      const float one = left[at / kPanel * kPanel + k];
      const float other = right[k * kPanel + at % kPanel];
      exact += double{one} * other;
      chain = std::fma(one, other, chain);
    }
    tile_squares += std::pow(found[at] - exact, 2);
    chain_squares += std::pow(chain - exact, 2);
  }
  CHECK(tile_squares <= chain_squares);
}

TEST_CASE("only wide layers over long minibatches go to the tile units") {
  if (!has_tile_units()) return;
  const auto goes = [](const std::vector<int>& hidden, std::size_t rows) {
    const Problem problem({{{3}}, hidden, {{Head::categorical, 2}}, Activation::tanh, false}, rows);
    return gradient_on("AMX", problem) != gradient_on("AVX3", problem);
  };
  CHECK(goes({128, 128}, 192));
  CHECK_FALSE(goes({128, 128}, 191));
  CHECK_FALSE(goes({128, 64}, 192));
  CHECK_FALSE(goes({160, 128}, 192));
}

TEST_CASE("the tile units give the scores and input gradients that multiply-adds do") {
  if (!has_tile_units()) return;
  constexpr std::int64_t kRows = 299;
  const ModelSpec spec{.inputs = {{.size = GENERATE(3, 128)}},
                       .hidden = {192, 576, 128},
                       .heads = {{Head::action_values, 1}},
                       .activation = Activation::elu};
  Columns batch;
  RandomStream random(3);
  for (float& x : batch.add<float>(staged::kObservation, {kRows, spec.input().size}))
    x = random.normal();
  const auto results = [&](const std::string& set) {
    const auto trainer = make_trainer(spec, 2, set);
    Columns state = initial_weights(spec, 1);
    state.merge(initial_weights(spec, 2), kTargetPrefix);
    trainer->load(state);
    trainer->stage(batch);
    Columns out;
    trainer->forward({.scores = out.add<float>("target", {kRows - 1}),
                      .first_scored = 1,
                      .weights = WeightSet::target});
    trainer->forward({.scores = out.add<float>("current", {kRows})});
    trainer->input_gradient(out.add<float>("outputs", {kRows}),
                            out.add<float>("gradients", {kRows, spec.input().size}));
    return out;
  };
  check_close(results("AMX"), reference::to_double(results("AVX3")), 5e-6);
}

TEST_CASE("the tile units add up the gradient over several long tiles of a shard") {
  if (!has_tile_units()) return;
  Problem problem({{{3}}, {192, 128}, {{Head::categorical, 2}}, Activation::tanh, false}, 100);
  while (problem.rows.size() < 8300) problem.rows.push_back(problem.rows.size() % 97);
  check_close(gradient_on("AMX", problem), reference::to_double(gradient_on("AVX3", problem)),
              1e-5);
}

TEST_CASE("NaN passes through the tile units, and leaves no trace in shorter minibatches") {
  if (!has_tile_units()) return;
  const Problem problem({{{128}}, {192, 128}, {{Head::categorical, 2}}, Activation::relu, false},
                        256);
  const auto trainer = problem.trainer("AMX");
  Columns bad = problem.batch;
  const Column observations = bad.at(staged::kObservation).clone();
  bad.set(staged::kObservation, observations).as<float>()[problem.rows.back() * 128] =
      std::numeric_limits<float>::quiet_NaN();
  trainer->stage(bad);
  CHECK_FALSE(all_finite(trainer->gradient({}, problem.rows).read().get<float>("actor.1.weight")));
  for (const std::size_t count : {255, 225, 193, 20, 200}) {
    const auto rows = std::span(problem.rows).first(count);
    CHECK(
        (trainer->gradient({}, rows).read() == problem.trainer("AMX")->gradient({}, rows).read()));
  }
}

}  // namespace rollq::fused
