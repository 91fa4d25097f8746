#include <cmath>

#include "lib/batch/vtrace.h"
#include "lib/core/random.h"
#include "lib/jobfile/job_file.h"
#include "tests/algorithms/training_loop.h"
#include "tests/batch/made_rows.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// Twelve segments, with each kind of ending.
struct TraceProblem {
  TraceProblem() {
    RandomStream random(1);
    for (int i = 0; i < 12; ++i) {
      const std::size_t begin = rewards.size();
      for (std::uint32_t left = 1 + random.below(9); left > 0; --left) {
        rewards.push_back(static_cast<float>(random.normal()));
        ratios.push_back(static_cast<float>(std::exp(random.normal())));
      }
      segments.push_back({begin, rewards.size(), static_cast<SegmentEnd>(i % 3)});
    }
    values.resize(rewards.size() + 8);
    for (float& value : values) value = static_cast<float>(random.normal());
  }

  std::vector<RowSegment> segments;
  std::vector<float> rewards, ratios, values;
};

constexpr auto kVtrace = AdvantageRule::Kind::vtrace;

/// Equation 1 of the paper, with the λ of its remark 2. `last` is the value after `end`.
double literal_trace_target(const TraceProblem& problem, const AdvantageRule& rule, std::size_t s,
                            std::size_t end, double last) {
  const auto value = [&](std::size_t t) { return t == end ? last : problem.values[t]; };
  double target = value(s);
  for (std::size_t t = s; t < end; ++t) {
    double product = 1;
    for (std::size_t i = s; i < t; ++i) {
      product *= rule.lambda * std::fmin(rule.max_trace, problem.ratios[i]);
    }
    const double delta = std::fmin(rule.max_ratio, problem.ratios[t]) *
                         (problem.rewards[t] + rule.gamma * value(t + 1) - value(t));
    target += std::pow(rule.gamma, t - s) * product * delta;
  }
  return target;
}

JobSettings small_impala(const std::vector<std::string>& overrides = {}) {
  return parse_job(R"(
    algorithm = "impala"
    env = { id = "CartPole-v1" }
    model = { hidden = [8] }
    rollout = { envs = 4, steps = 16, lanes = 2, lag = 2 }
    train = { lr = 1e-2 }
    stop = { updates = 100 }
  )",
                   "the test's job", overrides);
}

TEST_CASE("V-trace equals the paper's sum of products, term by term") {
  const AdvantageRule rule =
      GENERATE(AdvantageRule{kVtrace, 0.9, 1, 1, 1}, AdvantageRule{kVtrace, 1, 0.7, 3, 0.8},
               AdvantageRule{kVtrace, 0.99, 1, 2, 0});
  const TraceProblem problem;
  const Vtrace found =
      vtrace(problem.segments, problem.rewards, problem.values, problem.ratios, rule);
  std::size_t next_final = problem.rewards.size();
  for (const auto& [begin, end, ending] : problem.segments) {
    const double last = ending == SegmentEnd::terminated ? 0 : problem.values[next_final++];
    for (std::size_t s = begin; s < end; ++s) {
      const double next = literal_trace_target(problem, rule, s + 1, end, last);
      const double advantage = problem.rewards[s] + rule.gamma * next - problem.values[s];
      const double target = literal_trace_target(problem, rule, s, end, last);
      CHECK(std::abs(found.targets[s] - target) < 1e-5);
      CHECK(std::abs(found.advantages[s] - advantage) < 1e-5);
      CHECK(found.weights[s] == std::fmin(rule.max_ratio, problem.ratios[s]));
    }
  }
  CHECK_THROWS_WITH(
      vtrace(problem.segments, problem.rewards, problem.rewards, problem.ratios, rule),
      says("and 8 after them"));
}

TEST_CASE("on a policy's own rows, V-trace's targets are those of generalised advantages") {
  const TraceProblem problem;
  const std::vector<float> ones(problem.rewards.size(), 1);
  const Vtrace found =
      vtrace(problem.segments, problem.rewards, problem.values, ones, {kVtrace, 0.9, 0.7});
  const auto advantages =
      generalized_advantages(problem.segments, problem.rewards, problem.values, 0.9, 0.7);
  for (std::size_t t = 0; t < ones.size(); ++t) {
    CHECK(std::abs(found.targets[t] - problem.values[t] - advantages[t]) < 1e-5);
  }
}

TEST_CASE("IMPALA weighs a row by its ratio, up to the limit") {
  // At an observation of 0 the first policy gives each action 1/2, and the critic gives 0.
  const Columns rows = made_rows({{0, {{0, 1, 0, 0.125F}}}, {1, {{0, -1, 1, 1.0F}}}});
  const Metrics metrics =
      make_algorithm(small_impala({"train.max_ratio=2"}), small_seat(), {})->update(rows, 0);
  // The ratios 4 and 1/2 become 2 and 1/2, so the targets are 2 and -1/2.
  CHECK(std::abs(metrics.at("ratio_mean") - 1.25) < 1e-5);
  CHECK(std::abs(metrics.at("value_loss") - (4 + 0.25) / 2) < 1e-4);
  CHECK(std::abs(metrics.at("policy_loss") - std::log(2) * (2 - 0.5) / 2) < 1e-4);
  CHECK(!metrics.contains("clip_fraction"));
}

TEST_CASE("IMPALA and APPO go on from a saved state with the same bits") {
  const bool clips = GENERATE(false, true);
  const JobSettings job = small_impala(
      clips ? std::vector<std::string>{"train.clip=0.01", "train.epochs=3", "train.minibatch=32"}
            : std::vector<std::string>{"model.observation_filter=mean_std"});
  TrainingLoop straight(job, {});
  TrainingLoop restarted(job, {});
  Metrics metrics;
  for (int update = 0; update < 6; ++update) {
    metrics = straight.update();
    restarted.update();
    restarted.restart({});
  }
  CHECK(straight.algorithm().weights() == restarted.algorithm().weights());
  CHECK(metrics.at("ratio_mean") < 1);
  if (clips) CHECK(metrics.at("clip_fraction") > 0);
}

TEST_CASE("V-trace's trace may not be longer than its ratio") {
  CHECK_THROWS_WITH(small_impala({"train.max_trace=2"}), says("lower train.max_trace"));
}

}  // namespace
}  // namespace rollq
