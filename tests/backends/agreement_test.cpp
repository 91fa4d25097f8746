// The fused kernels, on each instruction set, against LibTorch's autograd.
#include <functional>

#include "lib/backends/fused/fused.h"
#include "tests/backends/fixtures.h"
#include "tests/support/catch.h"

namespace rollq::test {
namespace {

constexpr std::uint32_t kRows = 203;

struct Pairing {
  ModelSpec spec;
  Columns weights;
  Columns batch;
  BackendChoice torch;
  std::string instruction_set;

  std::unique_ptr<Trainer> torch_trainer() const {
    return ready_trainer(spec, torch, weights, batch);
  }

  std::unique_ptr<Trainer> fused_trainer() const {
    auto trainer = fused::make_trainer(spec, 1, instruction_set);
    trainer->load(weights);
    trainer->stage(batch);
    return trainer;
  }
};

void for_each_pairing(const std::vector<ModelSpec>& models, std::uint32_t rows,
                      const std::function<void(const Pairing&)>& check) {
  for (const BackendChoice& torch : torch_choices()) {
    for (const ModelSpec& spec : models) {
      const Columns weights = random_weights(spec, 1);
      const Columns batch = random_batch(spec, weights, rows);
      for (const std::string& instruction_set : fused::instruction_sets()) {
        INFO(label(spec) << "; " << instruction_set << " against " << label(torch));
        check({spec, weights, batch, torch, instruction_set});
      }
    }
  }
}

struct Actions {
  std::vector<std::int32_t> choices;
  std::vector<float> values;
  std::vector<float> log_probs;
};

Actions act(Actor& actor, const Pairing& pairing, std::size_t rows, bool greedy) {
  const ModelSpec& spec = pairing.spec;
  Actions actions{.log_probs = std::vector<float>(rows)};
  if (spec.has_one_choice()) actions.choices.resize(rows);
  if (spec.head() == Head::gaussian) actions.values.resize(rows * spec.outputs());
  std::vector<RandomStream> streams;
  for (std::size_t row = 0; !greedy && row < rows; ++row) streams.emplace_back(row);
  actor.load(pairing.weights);
  actor.act(
      {pairing.batch.get<float>(staged::kObservation).first(rows * spec.input().size), streams},
      {actions.choices, actions.values, actions.log_probs});
  return actions;
}

void check_same_statistics(const LossStatistics& ours, const LossStatistics& theirs) {
  const auto near = [](double value) { return Approx(value).epsilon(0).margin(kTolerance); };
  CHECK(ours.policy_loss == near(theirs.policy_loss));
  CHECK(ours.value_loss == near(theirs.value_loss));
  CHECK(ours.entropy == near(theirs.entropy));
  CHECK(ours.kl == near(theirs.kl));
  CHECK(ours.clip_fraction == near(theirs.clip_fraction));
  CHECK(ours.gradient_norm == near(theirs.gradient_norm));
}

void check_same_predictions(const Pairing& pairing) {
  const auto predict = [&](Trainer& trainer) {
    const auto rows = static_cast<std::int64_t>(pairing.batch.at(staged::kAction).rows());
    Columns out;
    trainer.forward({.log_probs = out.add<float>("log_probs", {rows}),
                     .values = out.add<float>("values", {pairing.spec.critic ? rows + 3 : 0})});
    return out;
  };
  CHECK(difference(predict(*pairing.fused_trainer()), predict(*pairing.torch_trainer())) <=
        kTolerance);
}

/// Returns LibTorch's statistics.
TrainerMetrics check_same_gradient(const Pairing& pairing, const PolicyGradientLoss& loss,
                                   const std::vector<std::uint32_t>& rows) {
  const auto ours = pairing.fused_trainer();
  const auto theirs = pairing.torch_trainer();
  CHECK(difference(ours->gradient(loss, rows).read(), theirs->gradient(loss, rows).read()) <=
        kTolerance);
  TrainerMetrics statistics = theirs->take_metrics();
  check_same_statistics(ours->take_metrics(), statistics);
  return statistics;
}

}  // namespace

TEST_CASE("both back ends choose the same actions with the same probabilities") {
  for_each_pairing(all_models(), kRows, [](const Pairing& pairing) {
    const auto ours = fused::make_actor(pairing.spec, pairing.instruction_set);
    const auto theirs = make_actor(pairing.spec, pairing.torch);
    for (const std::size_t rows : {1, 67, 0, 4}) {
      for (const bool greedy : {false, true}) {
        const Actions actual = act(*ours, pairing, rows, greedy);
        const Actions expected = act(*theirs, pairing, rows, greedy);
        CHECK(actual.choices == expected.choices);
        CHECK(difference(actual.values, expected.values) <= kTolerance);
        CHECK(difference(actual.log_probs, expected.log_probs) <= kTolerance);
      }
    }
  });
}

TEST_CASE("both back ends predict the same log-probabilities and values") {
  for_each_pairing(all_models(), kRows, check_same_predictions);
}

TEST_CASE("both back ends give the same losses and gradients") {
  for_each_pairing(all_models(), kRows, [](const Pairing& pairing) {
    using Objective = PolicyGradientLoss::Objective;
    for (const Objective objective : {Objective::clipped, Objective::plain}) {
      const PolicyGradientLoss loss{objective, 0.15F, 0.7F, 0.05F};
      check_same_gradient(pairing, loss, {kRows - 1});
      check_same_gradient(pairing, loss, {5, 9, 5});
      const LossStatistics many = check_same_gradient(pairing, loss, random_rows(131, kRows, 2));
      CHECK(many.clip_fraction > 0.3);
      CHECK(many.clip_fraction < 0.9);
    }
  });
}

TEST_CASE("both back ends agree on layer normalisation") {
  std::vector<ModelSpec> models;
  for (const std::size_t index : {1, 8, 11}) {
    for (const LayerNorm networks : {LayerNorm::critic, LayerNorm::all}) {
      models.push_back(all_models()[index]);
      models.back().layer_norm = networks;
    }
  }
  for_each_pairing(models, kRows, [](const Pairing& pairing) {
    check_same_predictions(pairing);
    check_same_gradient(pairing, {}, random_rows(kRows, kRows, 2));
  });
}

TEST_CASE("both back ends agree on a critic with layers of its own") {
  std::vector<ModelSpec> models;
  for (const std::vector<int>& layers : {std::vector<int>{}, {130}, {9, 70, 3, 21}, {128, 192}}) {
    models.push_back(all_models()[7]);
    models.back().critic_hidden = layers;
  }
  for_each_pairing(models, kRows, [](const Pairing& pairing) {
    REQUIRE(pairing.weights.under("critic.").size() ==
            2 * (pairing.spec.critic_hidden->size() + 1));
    check_same_predictions(pairing);
    check_same_gradient(pairing, {}, random_rows(kRows, kRows, 2));
    const auto ours = pairing.fused_trainer();
    const auto theirs = pairing.torch_trainer();
    train(*ours, kRows, 0, 4);
    train(*theirs, kRows, 0, 4);
    check_same_state(*ours, *theirs);
  });
}

TEST_CASE("both back ends let no gradient through a clipped value") {
  for_each_pairing({all_models()[0], all_models()[7]}, kRows, [](Pairing pairing) {
    RandomStream random(4);
    for (float& value : pairing.batch.add<float>(staged::kProximalValue, {kRows})) {
      value = static_cast<float>(random.normal());
    }
    const std::vector<std::uint32_t> rows = random_rows(131, kRows, 2);
    CHECK(check_same_gradient(pairing, {.value_clip = 0.4F}, rows).value_loss >
          1.1 * check_same_gradient(pairing, {}, rows).value_loss);
  });
}

TEST_CASE("both back ends agree on a batch that each splits into parts") {
  constexpr std::uint32_t kManyRows = 2500;
  for_each_pairing({all_models()[0], all_models()[1]}, kManyRows, [](const Pairing& pairing) {
    check_same_predictions(pairing);
    check_same_gradient(pairing, {.entropy = 0.01F}, random_rows(kManyRows, kManyRows, 3));
  });
}

TEST_CASE("both back ends end a whole update with the same weights and optimizer") {
  for_each_pairing(all_models(), kRows, [](const Pairing& pairing) {
    const auto ours = pairing.fused_trainer();
    const auto theirs = pairing.torch_trainer();
    train(*ours, kRows, 0, 8);
    train(*theirs, kRows, 0, 8);
    CHECK(difference(theirs->weights(), pairing.weights) > 100 * kTolerance);
    check_same_state(*ours, *theirs);
    check_same_statistics(ours->take_metrics(), theirs->take_metrics());
  });
}

}  // namespace rollq::test
