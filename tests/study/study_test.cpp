#include "lib/study/study.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/study/journal.h"
#include "lib/study/results.h"
#include "tests/study/played.h"
#include "tests/study/study_text.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

TEST_CASE("a run that is NaN from its start is not judged, and does not run for ever") {
  Played played(study_with({"asha.max_t=4"}));
  played.play(Curve{1, 1, 1, 1});
  Curve late(99, NAN);
  late.insert(late.end(), {2, 2, 2, 2});
  const TrialOutcome outcome = played.play(late);
  CHECK((outcome.status == TrialStatus::done && outcome.iterations == 4));
  CHECK(played.play(Curve{3, NAN, NAN, NAN}).status == TrialStatus::failed);
  CHECK_THAT(played.play(Curve{NAN}).error, says("never a number"));
  CHECK_FALSE(played.was_told(Order::stop, 3));
  CHECK_THAT(played.play(Curve(100, NAN)).error, says("NaN or null in 100 reports"));
  CHECK(played.was_told(Order::stop, 4));

  Played by_step(study_with({"asha.max_t=50", "asha.time=step"}));
  by_step.study.fill(1);
  by_step.study.on_metric(0, "m", 49, NAN);
  CHECK_FALSE(by_step.was_told(Order::stop, 0));
  by_step.study.on_metric(0, "m", 50, NAN);
  CHECK(by_step.was_told(Order::stop, 0));
}

TEST_CASE("a run's value is its last, best or mean report, and never anything but a number") {
  const auto value_of = [](const Overrides& overrides, const Curve& curve) {
    return Played(study_with(overrides)).play(curve).value;
  };
  CHECK(value_of({}, {1, 6, 2}) == 2);
  CHECK(value_of({"study.score=best"}, {1, 6, 2}) == 6);
  CHECK(value_of({"study.score=best", "study.mode=min"}, {3, 1, 2}) == 1);
  CHECK(value_of({"study.score=mean"}, {1, 6, 2}) == 3);
  CHECK(value_of({}, {NAN, 2}) == 2);
  CHECK(value_of({"study.score=mean"}, {NAN, NAN, 2, 4}) == 3);
  CHECK(value_of({"study.score=best"}, {1, HUGE_VAL, NAN}) == 1);
  for (const double bad : Curve{NAN, HUGE_VAL, -HUGE_VAL}) {
    for (const std::string mode : {"max", "min"}) {
      CHECK_FALSE(value_of({"study.mode=" + mode}, {1, bad}));
      CHECK_FALSE(value_of({"study.mode=" + mode, "study.score=mean"}, {1, bad, 1}));
    }
  }
  Played played(study_with());
  CHECK(played.play(Curve{-5}).status == TrialStatus::done);
  CHECK(played.play(Curve{HUGE_VAL}).error == "its m is NaN or infinite");
  CHECK(played.play(Curve{}).error == "it reported no m");
  played.study.fill(1);
  played.report(3, {9});
  played.end(3, Ended::failed);
  CHECK(played.study.outcome_of(3).error == "it crashed");
  CHECK(played.study.best() == 0);
  CHECK(played.study.count(TrialStatus::failed) == 3);
}

TEST_CASE("ASHA lets a trial pass when it is among the best in `reduction`, as a sort says") {
  for (const int reduction : {2, 3, 4}) {
    Pruner pruner(PrunerKind::asha, {.grace = 5, .reduction = reduction});
    CHECK(pruner.rung_at(4) == -1);
    CHECK(pruner.rung_at(5 * reduction - 1) == 0);
    CHECK(pruner.rung_at(5 * reduction) == 1);
    CHECK(pruner.rung_at(5 * reduction * reduction) == 2);
    RandomStream random(reduction);
    Curve all;
    for (int trial = 0; trial < 300; ++trial) {
      // Few values, so that there are ties.
      const double loss = random.below(40);
      all.insert(std::ranges::upper_bound(all, loss), loss);
      const std::size_t places = std::max<std::size_t>(1, all.size() / reduction);
      REQUIRE(pruner.passes(0, {loss}) == (loss <= all[places - 1]));
      pruner.enter(0, loss);
      pruner.enter(0, HUGE_VAL);
    }
  }
}

TEST_CASE("median stopping compares a trial's best with the median of others' means") {
  Pruner pruner(PrunerKind::median, {.grace = 10, .every = 5, .min_trials = 3});
  CHECK(pruner.rung_at(14) == 0);
  CHECK(pruner.rung_at(20) == 2);
  RandomStream random(1);
  Curve means;
  for (int trial = 0; trial < 200; ++trial) {
    const Standing standing{99, random.uniform(), random.uniform()};
    const std::size_t count = means.size();
    REQUIRE(pruner.passes(0, standing) ==
            (count < 3 || standing.best <= (means[(count - 1) / 2] + means[count / 2]) / 2));
    pruner.enter(0, pruner.entry_of(standing));
    means.insert(std::ranges::upper_bound(means, standing.mean), standing.mean);
  }
}

TEST_CASE("a pruned trial keeps its value at the rung, and does not beat one that is done") {
  Played played(study_with({"asha.max_t=4", "asha.reduction=2"}));
  const TrialOutcome first = played.play(Curve{5, 5, 5, 1, 77});
  CHECK(played.was_told(Order::finish, 0));
  CHECK(played.was_told(Order::stop, 0));
  CHECK(std::tuple(first.status, first.value, first.iterations) ==
        std::tuple(TrialStatus::done, 1, 4));
  const TrialOutcome second = played.play(Curve{4, 99, 99, 99});
  CHECK(std::tuple(second.status, second.value, second.iterations) ==
        std::tuple(TrialStatus::pruned, 4, 1));
  CHECK(played.play(Curve{6, 4, 99}).iterations == 2);
  CHECK(played.play(Curve{HUGE_VAL, 99}).status == TrialStatus::failed);
  CHECK(played.study.best() == 0);
  // The infinity has not raised the bar.
  CHECK(played.play(Curve{5, 5, 5, 2}).status == TrialStatus::done);
  CHECK(played.study.leaders(9) == std::vector<std::int64_t>{4, 0, 1, 2});
}

TEST_CASE("with time by step, a report that reaches several rungs is judged once") {
  Played played(study_with({"asha.time=step", "asha.max_t=1000"}));
  played.study.fill(3);
  played.study.on_metric(0, "m", 100, 5);
  played.study.on_metric(0, "m", 200, 6);
  CHECK(played.study.trials()[0].passed_rung == 3);
  CHECK(played.study.records().size() == 3 + 1);
  played.study.on_metric(1, "m", 70, 4);
  CHECK(played.was_told(Order::stop, 1));
  played.study.on_metric(0, "m", 1010, 7);
  CHECK(played.was_told(Order::finish, 0));
  played.study.on_metric(2, "m", -1, 4);
  CHECK_THAT(played.study.failure().value().error, says("trial 2 reported m without one"));
}

TEST_CASE("seeds are judged and scored by their mean, in whatever order they report") {
  for (const bool first_is_ahead : {false, true}) {
    Played played(study_with({"study.seeds=2", "asha.reduction=2"}));
    played.study.fill(1);
    played.report(0, {1, 3, 4});
    played.report(1, {5, 5, 8});
    played.end(0);
    played.end(1);
    CHECK(played.study.outcome_of(0).value == 6);
    CHECK(played.study.outcome_of(0).values == Curve{4, 8});

    played.study.fill(1);
    if (first_is_ahead) played.report(2, {0, 0, 100});
    CHECK_FALSE(played.was_told(Order::stop, 2));
    played.report(3, {7, 7});
    if (!first_is_ahead) played.report(2, {0, 0, 100});
    CHECK((played.was_told(Order::stop, 2) && played.was_told(Order::stop, 3)));
    played.end(2, Ended::stopped);
    CHECK(played.study.count(TrialStatus::running) == 1);
    played.end(3, Ended::stopped);
    const TrialOutcome pruned = played.study.outcome_of(1);
    CHECK(std::tuple(pruned.status, pruned.value, pruned.iterations) ==
          std::tuple(TrialStatus::pruned, 3.5, 2));

    played.study.fill(1);
    played.end(4, Ended::failed);
    CHECK(played.was_told(Order::stop, 5));
  }
}

TEST_CASE("a run that starts over is scored by its last attempt, and enters a rung once") {
  Played played(study_with({"study.score=mean", "asha.reduction=2"}));
  played.study.fill(1);
  played.report(0, {100});
  played.study.on_attempt(0);
  played.report(0, {1, 2, 3});
  played.end(0);
  CHECK(played.study.outcome_of(0).value == 2);
  CHECK(played.study.outcome_of(0).iterations == 3);
  CHECK(std::ranges::count(played.journal, '\n') == 5);
}

TEST_CASE("a study gives up on a metric that nobody reports, but waits for its first trials") {
  Played played(study_with());
  played.study.fill(5);
  for (const std::int64_t run : {4, 3, 2, 1}) {
    played.study.on_metric(run, "M", -1, 1);
    played.study.on_metric(run, "loss", -1, 1);
    played.end(run);
  }
  CHECK_FALSE(played.study.failure());
  SECTION("the first reports it") {
    played.report(0, {1});
    played.end(0);
    for (int trial = 0; trial < 20; ++trial) played.play(Curve{});
    CHECK_FALSE(played.study.failure());
  }
  SECTION("the first does not") {
    played.end(0);
    CHECK(played.study.is_over());
    CHECK(played.study.failure().value().bad_input);
    CHECK_THAT(played.study.failure()->error,
               says("did you mean 'M'? The names seen are: M, loss"));
  }
}

TEST_CASE("a study whose first ten trials all fail gives up, and a resume goes on") {
  Played played(study_with());
  for (std::int64_t run = 0; !played.study.is_over(); ++run) {
    played.study.fill(1);
    played.end(run, Ended::failed);
  }
  CHECK(played.study.failure().value().error ==
        "10 trials failed, and none has a value; trial 0: it crashed");
  Played resumed(study_with(), played.journal);
  for (std::int64_t run = 10; run < 25; ++run) {
    resumed.study.fill(1);
    resumed.end(run, Ended::failed);
  }
  CHECK(resumed.play(Curve{1}).status == TrialStatus::done);
}

TEST_CASE("a run that passes max_t with almost the metric's name ends the study, and no other") {
  Played played(study_with({"study.metric=ret_men", "asha.max_t=3"}));
  played.study.fill(1);
  for (int step = 0; step < 100; ++step) played.study.on_metric(0, "loss", step, 1);
  for (int step = 0; step < 3; ++step) played.study.on_metric(0, "ret_mean", step, 1);
  CHECK_FALSE(played.study.failure());
  played.study.on_metric(0, "ret_mean", 3, 1);
  CHECK_THAT(played.study.failure().value().error, says("did you mean 'ret_mean'?"));
  CHECK(played.was_told(Order::stop, 0));
}

TEST_CASE("a halt leaves unfinished trials to a resume, which runs them first") {
  Played played(study_with());
  played.study.fill(3);
  played.report(1, {4});
  played.end(1);
  played.study.halt();
  // As a program does that reports once more at SIGTERM, and exits well.
  played.report(0, {0});
  played.end(0);
  played.end(2, Ended::failed);
  CHECK(played.study.is_over());
  CHECK(played.study.count(TrialStatus::stopped) == 2);

  Played resumed(study_with(), played.journal);
  resumed.study.fill(3);
  CHECK(resumed.study.running(9) == std::vector<std::int64_t>{0, 2, 3});
  CHECK(resumed.study.trials()[2].point == played.study.trials()[2].point);

  Played successor(study_with(), played.journal);
  successor.study.take_over();
  successor.study.fill(1);
  CHECK(successor.study.running(9) == std::vector<std::int64_t>{0, 2});
}

TEST_CASE("a study that is cut off anywhere in its journal goes on as if it had not been") {
  const auto curve_of = [](double x) {
    return x > 0.9 ? Curve{NAN} : Curve{x, std::sin(9 * x), x * x, x, 1 - x};
  };
  for (const std::string& search : search_names()) {
    if (search == "grid") continue;
    const StudySettings settings =
        study_with({"study.trials=30", "asha.reduction=2", "study.search=" + search});
    const auto results_of = [&](Played played) {
      while (!played.study.is_over()) played.play(curve_of);
      std::string rows;
      for (int trial = 0; trial < 30; ++trial) rows += csv_row(played.study, trial);
      return std::pair(rows, played.journal);
    };
    const auto [rows, journal] = results_of(Played(settings));
    CHECK_THAT(rows, says("pruned"));
    for (std::size_t cut = journal_header().size(); cut < journal.size(); cut += 331) {
      REQUIRE(results_of(Played(settings, journal.substr(0, cut))).first == rows);
    }
  }
}

TEST_CASE("a damaged or newer journal is refused, with its line") {
  const std::string start = journal_header() + journal_line(TrialBegun{0, {0.5}});
  const std::string ending = journal_line(TrialEnded{0, {.status = TrialStatus::failed}});
  for (const std::string& bad :
       {std::string("{\"event\":\"ended\",\"tr\n"), std::string("[1]\n"), std::string("\n"),
        journal_line(TrialBegun{2, {0.5}}), journal_line(TrialBegun{1, {1.5}}),
        journal_line(TrialBegun{1, {0.5, 0.5}}), journal_line(RungPassed{-1}),
        journal_line(JobBegun{"a.>"})}) {
    CHECK_THROWS_WITH(Played(study_with(), start + bad), says("journal:3: this record is damaged"));
  }
  CHECK_THROWS_WITH(Played(study_with(), start + ending + ending), says("has already ended"));
  CHECK_THROWS_WITH(Played(study_with(), "{\"format_version\":2}\n"), says("upgrade rollq"));
  CHECK_THROWS_WITH(Played(study_with(), "step,loss\n"), says("not the journal"));
}

TEST_CASE("no cell of the results is a formula, and numbers stay numbers") {
  const std::vector<std::pair<std::string, std::string>> cells = {{"'=1+1'", "'=1+1"},
                                                                  {"' @SUM(A1)'", " '@SUM(A1)"},
                                                                  {"'+1'", "'+1"},
                                                                  {"'--fast'", "'--fast"},
                                                                  {"'a;=b'", "\"a;'=b\""},
                                                                  {R"("\t=1")", "\\x09=1"},
                                                                  {"-1.5e-7", "-1.5e-07"},
                                                                  {"'-3'", "-3"},
                                                                  {"[1, 'é']", R"("[1,""é""]")"}};
  for (const auto& [written, cell] : cells) {
    Played played(study_with({fmt::format("space.x.choice=[{}]", written)}));
    played.play(Curve{-2});
    CHECK(csv_row(played.study, 0) == fmt::format("0,done,-2.0,1,{},0.000,,,trials/0000,\n", cell));
  }
  CHECK_THAT(csv_header({{"=x"}, {"value"}}), says("iterations,'=x,space.value,seconds"));
}

}  // namespace
}  // namespace rollq
