// Whole estimates, against the exact values of a tabular problem.
#include "lib/ope/estimate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/batch/rows.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/ope/likelihood.h"
#include "tests/ope/tabular.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

JobSettings job_with(double gamma) {
  JobSettings settings;
  settings.train.gamma = gamma;
  return settings;
}

/// For what does not depend on the fit.
JobSettings hasty_job() {
  JobSettings settings = job_with(0.95);
  settings.estimate.max_rounds = 1;
  settings.estimate.resamples = 100;
  return settings;
}

Policy climbing_values() { return table_policy(Ladder::climber(), Head::action_values); }

std::string all_warnings(const Estimate& estimate) {
  return fmt::format("{}", fmt::join(estimate.warnings, "\n"));
}

/// Its interval is about two standard errors each way, so this is about four.
void check_near(const Interval& found, double exact) {
  CHECK(found.low < found.value);
  CHECK(found.value < found.high);
  CHECK(found.value == Approx(exact).margin(found.high - found.low));
}

void check_all_near(const Estimate& estimate, double exact) {
  CHECK(estimate.dr.value == Approx(exact).epsilon(0.03));
  CHECK(estimate.dm.value == Approx(exact).epsilon(0.03));
  for (const Interval& found : {estimate.pdis, estimate.wis, estimate.dr}) check_near(found, exact);
  CHECK(estimate.settled);
  CHECK_THAT(all_warnings(estimate), Catch::Matchers::Equals(""));
}

TEST_CASE("with 5,000 episodes every estimate of a greedy policy is near its exact value") {
  const Ladder ladder;
  const double exact = ladder.value(Ladder::climber(), 0.95);
  const double logged = ladder.value(Ladder::wanderer(), 0.95);
  REQUIRE(logged < exact * 2 / 3);
  const Log log = ladder.log(Ladder::wanderer(), 5000, GENERATE(1, 2));
  const Estimate estimate = estimate_policy(climbing_values(), log, job_with(0.95));
  check_all_near(estimate, exact);
  check_near(estimate.behaviour, logged);
  CHECK(estimate.dr.high - estimate.dr.low < (estimate.pdis.high - estimate.pdis.low) / 2);
  CHECK(estimate.effective_sample_size < 250);
  CHECK(estimate.horizon == 6);
}

TEST_CASE("with gamma 1 and no terminal state, every estimate stops at the time limit") {
  const Ladder ladder{.time_limit = 4, .falls = false};
  const Log log = ladder.log(Ladder::wanderer(), 5000, 4);
  check_all_near(estimate_policy(climbing_values(), log, job_with(1)),
                 ladder.value(Ladder::climber(), 1));
}

TEST_CASE("the direct method carries values across a long horizon") {
  const Ladder ladder{.time_limit = 200, .falls = false};
  const Log log = ladder.log(Ladder::wanderer(), 200, 5);
  const Estimate estimate = estimate_policy(climbing_values(), log, job_with(1));
  CHECK(estimate.dm.value == Approx(ladder.value(Ladder::climber(), 1)).epsilon(0.05));
  CHECK(estimate.effective_sample_size == 0);
  CHECK_THAT(all_warnings(estimate), says("the data cannot support"));
}

TEST_CASE("ratios and fitted Q judge the same policy, with its exploration and its masks") {
  const Ladder ladder{.masked = true};
  Ladder::Table exploring;
  exploring.fill({1.0 / 3, 1.0 / 3, 1.0 / 3});
  exploring = ladder.legal(exploring);
  for (int rung = 0; rung < Ladder::kRungs; ++rung) {
    for (int action = 0; action < Ladder::kActions; ++action) {
      double& odds = exploring[rung][action];
      odds = 0.3 * odds + 0.7 * Ladder::climber()[rung][action];
    }
  }
  const Log log = ladder.log(ladder.legal(Ladder::wanderer()), 5000, 6);
  JobSettings told = job_with(0.95);
  told.estimate.epsilon = 0.3;
  const Estimate estimate = estimate_policy(climbing_values(), log, told);
  check_all_near(estimate, ladder.value(exploring, 0.95));

  // A policy's own rate counts only if it is not run greedily.
  Policy policy = climbing_values();
  policy.exploration = 0.3F;
  JobSettings hasty = hasty_job();
  CHECK(estimate_policy(policy, log, hasty).pdis.value ==
        estimate_policy(climbing_values(), log, hasty).pdis.value);
  hasty.evaluation.greedy = false;
  CHECK(estimate_policy(policy, log, hasty).pdis.value == Approx(estimate.pdis.value));
}

TEST_CASE("the logging policy itself has weights of 1, and the likelihood that was logged") {
  const Log log = Ladder().log(Ladder::wanderer(), 300, 7);
  const Policy policy = table_policy(Ladder::wanderer());
  JobSettings settings = hasty_job();
  settings.evaluation.greedy = false;
  const Estimate estimate = estimate_policy(policy, log, settings);
  CHECK(estimate.pdis.value == Approx(estimate.behaviour.value));
  CHECK(estimate.wis.value == Approx(estimate.behaviour.value));
  CHECK(estimate.effective_sample_size == Approx(300));
  CHECK(metrics_of(estimate) == metrics_of(estimate_policy(policy, log, settings)));
  std::vector<std::string> names;
  for (const auto& [name, value] : metrics_of(estimate)) names.push_back(name);
  CHECK(names == estimate_metric_names());
  CHECK_FALSE(estimate.settled);
  CHECK_THAT(all_warnings(estimate), says("did not settle in 1 round"));

  double sum = 0;
  for (const float log_prob : log.rows.get<float>(row::kLogProb)) sum += log_prob;
  CHECK(mean_log_likelihood(policy, log) == Approx(sum / static_cast<double>(log.steps())));
}

TEST_CASE("logs that cannot support an estimate get a warning, or are refused") {
  const Ladder ladder;
  const auto warnings_on = [](const Log& log) {
    return all_warnings(estimate_policy(climbing_values(), log, hasty_job()));
  };
  CHECK_THAT(warnings_on(ladder.log(Ladder::wanderer(), 100, 8)), says("effective sample size"));
  CHECK_THAT(warnings_on(ladder.log(Ladder::wanderer(), 1, 8)), says("of 1 episode,"));

  // It never leaps from the lowest rung, where half of the episodes start.
  Ladder::Table timid = Ladder::climber();
  timid[0] = {0.5, 0.5, 0};
  CHECK_THAT(warnings_on(ladder.log(timid, 1000, 9)), says("mean weight is 0."));

  Log log = ladder.log(Ladder::wanderer(), 100, 10);
  Column log_probs = log.rows.at(row::kLogProb);
  std::ranges::fill(log_probs.as<float>(), 0.0F);
  CHECK_THAT(warnings_on(log), says("every logged probability is 1"));
  std::ranges::fill(log_probs.as<float>(), -50.0F);
  CHECK_THAT(warnings_on(log), says("pdis and dr mean nothing"));
  log.probability_fault = "log.csv:7: column 'prob' is 0";
  CHECK_THROWS_WITH(warnings_on(log), says("log.csv:7: column 'prob' is 0"));
}

TEST_CASE("episodes that the log ends before are left out, unless all are") {
  Log log = Ladder{.falls = false}.log(Ladder::wanderer(), 10, 11);
  Column truncated = log.rows.at(row::kTruncated);
  Column cut = log.rows.at(row::kCut);
  const auto cut_first = [&](std::size_t episodes) {
    for (std::size_t last = 5; last < 6 * episodes; last += 6) {
      truncated.bytes()[last] = 0;
      cut.bytes()[last] = 1;
    }
    return estimate_policy(climbing_values(), log, hasty_job());
  };
  const Estimate some = cut_first(4);
  CHECK((some.episodes == 6 && some.unfinished == 4));
  CHECK_THAT(all_warnings(some), says("before 4 of its 10 episodes"));
  const Estimate all = cut_first(10);
  CHECK(all.episodes == 10);
  CHECK_THAT(all_warnings(all), says("no logged episode is marked as ended"));
}

TEST_CASE("an estimate on what the policy learnt from says so") {
  const Log log = Ladder().log(Ladder::wanderer(), 10, 13);
  const auto warns = [&](const std::string& train, const std::string& test) {
    JobSettings settings = hasty_job();
    settings.data = {train, test};
    return all_warnings(estimate_policy(climbing_values(), log, settings)).find("flatters") !=
           std::string::npos;
  };
  CHECK(warns("/logs/a.csv", "/logs/a.csv"));
  CHECK(warns("/logs/", "/logs/test.csv"));
  CHECK(warns("/logs/*.csv", "/logs/test.csv"));
  CHECK(warns("/logs/train", "/logs"));
  CHECK_FALSE(warns("/logs/train", "/logs/train-2"));
}

TEST_CASE("an estimate stops when it is asked to") {
  std::stop_source source;
  source.request_stop();
  const Log log = Ladder().log(Ladder::wanderer(), 10, 12);
  CHECK_THROWS_AS(estimate_policy(climbing_values(), log, job_with(1), source.get_token()),
                  EstimateStopped);
}

TEST_CASE("the doubly robust interval covers the exact value in 88 of 100 logs", "[.coverage]") {
  const Ladder ladder;
  const double exact = ladder.value(Ladder::climber(), 0.95);
  std::map<std::string, int> covered;
  std::map<std::string, double> worst;
  for (int seed = 1001; seed <= 1100; ++seed) {
    const Log log = ladder.log(Ladder::wanderer(), 5000, seed);
    for (const auto& [name, found] :
         estimate_policy(climbing_values(), log, job_with(0.95)).intervals()) {
      covered[name] += found.low <= exact && exact <= found.high ? 1 : 0;
      worst[name] = std::max(worst[name], std::abs(found.value / exact - 1));
    }
  }
  fmt::print("the exact value is {:.4f}, and the logging policy's {:.4f}\n", exact,
             ladder.value(Ladder::wanderer(), 0.95));
  for (const char* name : {"pdis", "wis", "dm", "dr"}) {
    fmt::print("{:5} covers it in {} of 100, and is off by at most {:.1f}%\n", name, covered[name],
               100 * worst[name]);
  }
  CHECK(covered["dr"] >= 88);
  CHECK(worst["dr"] <= 0.03);
}

}  // namespace
}  // namespace rollq
