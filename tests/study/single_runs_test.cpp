// study.time, study.confirm and [pbt].
#include <fmt/format.h>

#include <cmath>
#include <fstream>
#include <set>

#include "lib/core/files.h"
#include "lib/core/statistics.h"
#include "lib/jobfile/job_file.h"
#include "lib/study/member_job.h"
#include "lib/study/results.h"
#include "lib/study/trial_command.h"
#include "tests/study/played.h"
#include "tests/study/study_text.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// NaN for a run that fails.
using ValueOfRun = std::function<double(const Study&, std::int64_t run)>;

constexpr int kLastGeneration = 11;

/// Runs end in an order that `order` decides. Returns all runs that were launched.
std::vector<std::int64_t> play_all(Played& played, const ValueOfRun& value_of, int concurrency = 1,
                                   std::uint64_t order = 0) {
  Study& study = played.study;
  const StudySettings& settings = study.settings();
  RandomStream random(order);
  std::vector<std::int64_t> launched;
  for (std::vector<std::int64_t> going; !study.is_over();) {
    study.fill(concurrency);
    for (const RunOrder& each : std::exchange(study.orders(), {})) {
      if (each.kind != Order::launch) continue;
      going.push_back(each.run);
      launched.push_back(each.run);
    }
    if (going.empty()) FAIL("the study is not over, and runs nothing");
    if (std::ssize(going) > std::int64_t{concurrency} * settings.seeds)
      FAIL("too many runs at once");
    std::swap(going[random.below(going.size())], going.back());
    const std::int64_t run = going.back();
    going.pop_back();
    const double value = value_of(study, run);
    study.on_metric(run, settings.metric, -1, value);
    RunEnd end{std::isnan(value) ? Ended::failed : Ended::succeeded, "it crashed"};
    if (settings.has_population()) {
      end.steps = 100 * (settings.generation_of(run) + 1);
      end.is_last = settings.generation_of(run) == kLastGeneration;
    }
    study.on_end(run, end);
    played.keep_records();
  }
  return launched;
}

/// The true value is -(x - 0.5)^2 times `curvature`, and each run adds standard normal noise.
ValueOfRun noisy_parabola(double curvature) {
  return [curvature](const Study& study, std::int64_t run) {
    const StudySettings& settings = study.settings();
    const double x = study.point_of(run)[0];
    RandomStream noise(derive_key(settings.seed, Purpose::episode, settings.trial_of(run),
                                  settings.repeat_of(run)));
    return -curvature * (x - 0.5) * (x - 0.5) + noise.normal();
  };
}

TEST_CASE("study.time ends the search, keeps what running trials have, and a resume may add more") {
  const auto with_time = [](const std::string& time) {
    return parse_study(fmt::format("study = {{ metric = 'm', time = '{}' }}\n"
                                   "space.x.uniform = [0, 1]\ntrial.command = ['sim', '{{x}}']",
                                   time),
                       "s.toml");
  };
  Played played(with_time("1m"));
  played.play(Curve{1});
  played.study.fill(2);
  played.report(1, {7});
  played.study.add_seconds(59);
  CHECK_FALSE(played.was_told(Order::stop, 1));
  played.study.add_seconds(1);
  CHECK((played.was_told(Order::stop, 1) && played.was_told(Order::stop, 2)));
  played.end(1, Ended::stopped);
  played.end(2, Ended::stopped);
  CHECK((played.study.is_over() && !played.study.has_more() && !played.study.failure()));
  CHECK(played.study.outcome_of(1).value == 7);
  CHECK(played.study.outcome_of(2).status == TrialStatus::stopped);
  CHECK(played.study.best() == 0);

  CHECK(Played(with_time("1m"), played.journal).study.is_over());
  Played longer(with_time("2m"), played.journal);
  longer.study.fill(2);
  CHECK(longer.study.running(9) == std::vector<std::int64_t>{2, 3});

  Played idle(with_time("1s"));
  idle.study.add_seconds(1);
  CHECK_THAT(idle.study.failure().value().error, says("passed before any trial had a value"));
}

TEST_CASE("the time of a confirmation is not taken from a search that is resumed with more") {
  const auto with_time = [](const std::string& time) {
    return parse_study(
        fmt::format(
            "study = {{ metric = 'm', time = '{}', confirm = {{ trials = 1, seeds = 2 }} }}\n"
            "space.x.uniform = [0, 1]\ntrial.command = ['sim', '{{x}}', '{{seed}}']",
            time),
        "s.toml");
  };
  Played played(with_time("1m"));
  played.play(Curve{1});
  played.study.add_seconds(60);
  played.study.fill(2);
  played.study.add_seconds(600);
  for (const int index : {0, 1}) {
    played.report(StudySettings::confirmation_run(0, index), {1});
    played.end(StudySettings::confirmation_run(0, index));
  }
  CHECK(played.study.seconds() == 660);
  CHECK(Played(with_time("1m"), played.journal).study.is_over());
  CHECK(Played(with_time("2m"), played.journal).study.has_more());
}

TEST_CASE("fresh seeds alone pick the winner, which must not fail on any") {
  const StudySettings settings =
      study_with({"study.trials=5", "study.seeds=2", "study.confirm={}", "asha.reduction=2",
                  "trial.command=['sim','{x}','{seed}']"});
  std::set<std::string> fresh;
  Played played(settings);
  const auto launched = play_all(played, [&](const Study& study, std::int64_t run) -> double {
    const auto trial = static_cast<double>(settings.trial_of(run));
    if (!StudySettings::is_confirmation(run)) return 100 + trial;
    fresh.insert(command_for(settings, study.point_of(run), run).arguments[2]);
    return trial == 2 && settings.repeat_of(run) == 4 ? NAN : settings.repeat_of(run) - trial;
  });
  CHECK(launched.size() == 5 * 2 + 3 * 5);
  CHECK(fresh == std::set<std::string>{"3", "4", "5", "6", "7"});
  const Winner winner = played.study.winner().value();
  CHECK(std::tuple(played.study.best(), played.study.best_value()) == std::tuple(3, 1));
  CHECK(std::abs(winner.standard_error.value() - std::sqrt(0.5)) < 1e-12);
  CHECK(winner.held_out == 1);
  CHECK(played.study.outcome_of(3).value == 103);
  CHECK(confirmation_json(played.study)["trials"][2]["error"] == "it crashed");

  Played hopeless(study_with({"study.trials=2", "study.confirm.seeds=1"}));
  play_all(hopeless, [](const Study&, std::int64_t run) {
    return StudySettings::is_confirmation(run) ? NAN : 1;
  });
  CHECK_THAT(hopeless.study.failure().value().error, says("none is confirmed"));
}

TEST_CASE("a confirmation that is cut off anywhere repeats no run that has ended") {
  const StudySettings settings = study_with({"study.trials=6", "study.confirm={trials=2,seeds=3}"});
  Played whole(settings);
  play_all(whole, noisy_parabola(1), 3);
  for (std::size_t cut = 0; (cut = whole.journal.find('\n', cut) + 1) != 0;) {
    Played resumed(settings, whole.journal.substr(0, cut));
    const auto ended =
        std::ranges::count(resumed.study.runs(), TrialStatus::done, &BegunRun::status);
    REQUIRE(std::ssize(play_all(resumed, noisy_parabola(1), 2, cut)) == 6 + 2 * 3 - ended);
    REQUIRE(confirmation_json(resumed.study) == confirmation_json(whole.study));
  }
  Played more(study_with({"study.trials=6", "study.confirm={trials=2,seeds=4}"}), whole.journal);
  CHECK(play_all(more, noisy_parabola(1)).size() == 2);
}

TEST_CASE("the best trial's value is biased, and the confirmed one is not") {
  constexpr int kStudies = 300;
  struct Errors {
    Curve search;
    Curve confirmed;
    Curve held_out;
  };
  const auto errors_of = [](double curvature, int candidates) {
    StudySettings settings = study_with({"study.trials=40", "study.confirm.seeds=5"});
    settings.confirm.trials = candidates;
    Errors errors;
    for (settings.seed = 0; settings.seed < kStudies; ++settings.seed) {
      Played played(settings);
      played.keeps_journal = false;
      play_all(played, noisy_parabola(curvature));
      const auto truth = [&](std::int64_t trial) {
        return -curvature * std::pow(played.study.trials()[trial].point[0] - 0.5, 2);
      };
      const std::int64_t luckiest = played.study.leaders(1).at(0);
      const Winner winner = played.study.winner().value();
      errors.search.push_back(played.study.outcome_of(luckiest).value.value() - truth(luckiest));
      errors.confirmed.push_back(winner.value - truth(winner.trial));
      errors.held_out.push_back(winner.held_out.value() - truth(winner.trial));
    }
    UNSCOPED_INFO(fmt::format("{} candidates: search {:+.3f}, confirmed {:+.3f}, held out {:+.3f}",
                              candidates, mean_of(errors.search), mean_of(errors.confirmed),
                              mean_of(errors.held_out)));
    return errors;
  };
  const auto is_unbiased = [](const Curve& errors) {
    return std::abs(mean_of(errors)) < 3.5 * deviation_of(errors) / std::sqrt(kStudies);
  };
  const Errors one = errors_of(10, 1);
  CHECK(mean_of(one.search) > 1.5);
  CHECK(is_unbiased(one.confirmed));
  // The best of three equal means of five runs is 0.846 / sqrt(5) too high, and no case is worse.
  const Errors three = errors_of(10, 3);
  CHECK(mean_of(three.confirmed) < 0.38 + 0.07);
  CHECK(is_unbiased(three.held_out));
}

struct Bred {
  Bred() {
    std::ofstream(folder.path() / "job.toml")
        << "algorithm = 'ppo'\nenv.id = 'CartPole-v1'\nstop.updates = 24\n";
    std::ofstream(folder.path() / "s.toml") << R"([pbt]
every = 2
[space]
train.lr = { log_uniform = [1e-4, 1] }
train.entropy = { choice = [0, 0.01, 0.1] }
model.hidden = { choice = [[8], [16], [32]] }
[trial]
job = "job.toml"
)";
  }

  StudySettings read(const Overrides& overrides = {}) const {
    return read_study_file(folder.path() / "s.toml", overrides);
  }

  TemporaryFolder folder;
};

/// Member 5 fails in generation 3.
double nearness_to_a_falling_rate(const Study& study, std::int64_t run) {
  const std::int64_t generation = study.settings().generation_of(run);
  if (run == study.settings().member_run(3, 5)) return NAN;
  return -std::abs(std::log10(study.point_of(run)[0]) + 1 + 0.1 * generation);
}

TEST_CASE("each generation replaces the failed and the worst by perturbed copies of the best") {
  const StudySettings settings = Bred().read({"pbt.resample=0"});
  std::vector<Member> before;
  std::vector<TrialOutcome> outcomes;
  for (int member = 0; member < 10; ++member) {
    before.push_back({member, {0.01 * (member + 1), 1, static_cast<double>(member % 3)}});
    outcomes.push_back({TrialStatus::done, member});
  }
  outcomes[4] = {TrialStatus::failed};
  outcomes[5] = {TrialStatus::done};
  std::set<double> factors;
  for (int generation = 1; generation < 20; ++generation) {
    const std::vector<Member> after = next_generation(settings, generation, before, outcomes);
    for (int member = 0; member < 10; ++member) {
      const auto& [parent, point] = after[member];
      if (member > 1 && member != 4) {
        REQUIRE((parent == member && point == before[member].point));
        continue;
      }
      REQUIRE(parent >= 8);
      factors.insert(std::round(120 * point[0] / before[parent].point[0]));
      REQUIRE(std::abs(point[1] - 1) == 1);
      REQUIRE(point[2] == before[parent].point[2]);
    }
  }
  CHECK(factors == std::set<double>{100, 144});
}

TEST_CASE("a population is the same in whatever order its runs end, and across a resume") {
  const StudySettings settings = Bred().read();
  Played whole(settings);
  CHECK(play_all(whole, nearness_to_a_falling_rate).size() == 8 * 12);
  const auto results_of = [](const Study& study) {
    std::string rows = schedule_json(study).dump();
    for (int member = 0; member < 8; ++member) rows += csv_row(study, member);
    return rows;
  };
  CHECK(whole.study.count(TrialStatus::done) == 8);
  CHECK(whole.study.outcome_of(5).iterations == 12);
  CHECK(whole.study.parent_run(settings.member_run(4, 5)) != settings.member_run(3, 5));
  CHECK(results_of(Played(settings, whole.journal).study) == results_of(whole.study));
  for (std::size_t cut = journal_header().size(); cut < whole.journal.size(); cut += 1931) {
    Played resumed(settings, whole.journal.substr(0, cut));
    play_all(resumed, nearness_to_a_falling_rate, 1 + cut % 8, cut);
    REQUIRE(results_of(resumed.study) == results_of(whole.study));
  }

  const std::vector<Ancestor> lineage = whole.study.lineage(whole.study.best().value());
  const JobSettings job = parse_job(schedule_file_for(settings, lineage), "best.toml");
  CHECK_FALSE(job.train.lr.points.empty());
  for (std::int64_t step = 0; step < 1200; step += 50) {
    REQUIRE(job.train.lr.at(step) == lineage.at(step / 100).point[0]);
  }

  Played doomed(settings);
  play_all(doomed, [](const Study&, std::int64_t run) { return run < 8 ? 1 : NAN; });
  CHECK_THAT(doomed.study.failure().value().error, says("every member failed in generation 1"));
}

TEST_CASE("each slip in [pbt] is named, with what to write") {
  const Bred bred;
  const std::vector<std::pair<Overrides, std::string>> slips = {
      {{"asha.grace=1"}, "remove [asha] or [median]"},
      {{"study.trials=40", "pbt.population=8"}, "remove study.trials"},
      {{"study.trials=1"}, "remove study.trials"},
      {{"study.seeds=2"}, "remove study.seeds"},
      {{"study.confirm.seeds=2"}, "remove study.confirm"},
      {{"study.search=grid"}, "remove study.search"},
      {{"pbt.every=24"}, "lower pbt.every"},
      {{"trial.set.stop.updates=1001"}, "raise pbt.every to 3"},
      {{"trial.set.stop={updates='none',time=5}"}, "give it stop.steps or stop.updates"}};
  for (const auto& [overrides, advice] : slips) {
    CHECK_THROWS_WITH(bred.read(overrides), says(advice));
  }
  CHECK_THROWS_WITH(study_with({"pbt.every=1", "study.trials=4"}), says("use trial.job"));
  CHECK(bred.read({"study.trials=4"}).pbt.population == 4);
  const std::vector<std::string> doubts = doubts_about(bred.read());
  REQUIRE(doubts.size() == 1);
  CHECK_THAT(doubts[0], says("a copy keeps its parent's model.hidden"));
}

}  // namespace
}  // namespace rollq
