// Instruction sets whose arithmetic has the same name give the same bits.
#include <limits>
#include <map>

#include "tests/backends/fused/problem.h"
#include "tests/support/catch.h"

namespace rollq::fused {
namespace {

constexpr std::size_t kAnyRows = std::numeric_limits<std::size_t>::max();

/// The state after a few steps, with the metrics of those and the predictions that follow.
Columns learnt_with(const Problem& problem, const std::string& instruction_set) {
  const auto trainer = problem.trainer(instruction_set);
  for (int step = 0; step < 3; ++step) {
    // The limit binds, so that the gradient's norm reaches the weights.
    trainer->apply(trainer->gradient(PolicyGradientLoss{.entropy = 0.1F}, problem.rows),
                   {.lr = 0.01F, .max_gradient_norm = 0.01F});
  }
  Columns learnt = trainer->save();
  const TrainerMetrics means = trainer->take_metrics();
  learnt.set("metrics", Column::of(std::vector{means.policy_loss, means.value_loss, means.entropy,
                                               means.kl, means.gradient_norm}));
  trainer->forward({.log_probs = learnt.add<float>("log_probs", {std::ssize(problem.rows)})});
  return learnt;
}

}  // namespace

TEST_CASE("trainers of one kind of arithmetic give the same bits, for every shape of model") {
  for (const ModelSpec& spec : varied_specs()) {
    for (const std::size_t rows : {3, 21, 75, 300}) {
      const Problem problem(spec, rows);
      std::map<std::string, Columns> by_kind;
      for (const std::string& set : instruction_sets()) {
        INFO(set << ", " << describe_spec(spec) << ", " << rows << " rows");
        const Columns learnt = learnt_with(problem, set);
        CHECK(
            (by_kind.emplace(trainer_arithmetic(spec, rows, set), learnt).first->second == learnt));
      }
    }
  }
}

TEST_CASE("only the tile units and the lack of FMA make another kind of arithmetic") {
  const ModelSpec wide{{{4}}, {256, 256}, {{Head::categorical, 2}}};
  const ModelSpec narrow{{{4}}, {64, 64}, {{Head::categorical, 2}}};
  for (const std::string& set : instruction_sets()) {
    INFO(set);
    const std::string acting = actor_arithmetic(set);
    if (set == "SSE4") CHECK_THAT(acting, says("without fused multiply-add"));
    if (set == "AMX" || set.starts_with("AVX")) CHECK(acting == "rollq's own kernels");
    CHECK(trainer_arithmetic(narrow, kAnyRows, set) == acting);
    CHECK(trainer_arithmetic(wide, 64, set) == acting);
    CHECK(trainer_arithmetic(wide, kAnyRows, set) ==
          (set == "AMX" ? "rollq's kernels on tile units (AMX)" : acting));
  }
}

}  // namespace rollq::fused
