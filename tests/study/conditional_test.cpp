#include <cmath>
#include <fstream>
#include <set>

#include "lib/core/files.h"
#include "lib/jobfile/job_file.h"
#include "lib/study/parameter_values.h"
#include "lib/study/parzen.h"
#include "lib/study/results.h"
#include "lib/study/tpe.h"
#include "lib/study/trial_command.h"
#include "lib/study/trial_job.h"
#include "tests/study/study_text.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using Params = nlohmann::ordered_json;

const std::string kOptimizers =
    "space.o.choice=[{name='sgd', m={uniform=[0,1]}, lr={log_uniform=[0.01,1]}}, "
    "{name='adam', lr={log_uniform=[1e-5,1e-3]}}, {name='none'}]";

StudySettings conditional_study(Overrides overrides) {
  overrides.insert(overrides.begin(), "study.conditional=true");
  return study_with(overrides);
}

std::vector<Params> first_params(const StudySettings& settings, int trials) {
  Study study(settings);
  study.fill(trials);
  std::vector<Params> all;
  for (const Trial& trial : study.trials()) all.push_back(params_of(settings.space, trial.point));
  return all;
}

TEST_CASE("a range inside a choice is drawn only with that choice, and reaches the command") {
  const StudySettings study = conditional_study(
      {kOptimizers, "trial.command=['sim','{o}','{o.name}','{o.m}','{o.lr}','{x}']"});
  std::set<std::string> names;
  for (const Params& params : first_params(study, 30)) {
    const Params& optimizer = params["o"];
    names.insert(optimizer["name"].get<std::string>());
    CHECK(optimizer.contains("m") == (optimizer["name"] == "sgd"));
    if (optimizer["name"] == "sgd") CHECK(optimizer["lr"] >= 0.01);
    if (optimizer["name"] == "adam") CHECK(optimizer["lr"] <= 1e-3);
  }
  CHECK(names.size() == 3);
  CHECK(command_for(study, {0.5, 0, 0.1, 0.25, 1e-5}, 0).arguments ==
        Overrides{"sim", R"({"lr":0.1,"m":0.25,"name":"sgd"})", "sgd", "0.25", "0.1", "0.5"});
  const Overrides adam = command_for(study, {0.5, 1, 0.01, 0, 0.001}, 0).arguments;
  CHECK(Overrides(adam.begin() + 2, adam.end()) == Overrides{"adam", "", "0.001", "0.5"});
  CHECK_THAT(csv_header(study.space), says("iterations,x,o,o.lr,o.m,seconds"));
  CHECK(doubts_about(study).empty());
  CHECK(parse_study(resolved_study(study), "again").space.size() == 5);
}

TEST_CASE("ranges on several lines keep their places when the study is stored") {
  const StudySettings study = study_with(
      {"study.conditional=true"}, "[[space.o.choice]]\nz.int = [1, 2]\na.uniform = [5, 6]\n");
  const StudySettings stored = parse_study(resolved_study(study), "again");
  CHECK(column_names(stored.space) == column_names(study.space));
  CHECK_NOTHROW(check_resumable(stored, study));
}

TEST_CASE("a study that was stored with a literal table in a choice keeps it") {
  const StudySettings stored = study_with({kOptimizers});
  CHECK(params_of(stored.space, {0.5, 0})["o"]["m"].contains("uniform"));
  CHECK_THROWS_WITH(check_resumable(stored, conditional_study({kOptimizers})),
                    says("study.conditional was false"));
}

TEST_CASE("a grid visits each combination of a conditional space once") {
  const StudySettings study = conditional_study(
      {"study.search=grid", "space.x.choice=[1,2]",
       "space.net.choice=[0, [{int=[1,3]}, 64], {depth={choice=[1, {width={int=[5,6]}}]}}]"});
  CHECK(study.trials == 2 * (1 + 3 + 3));
  std::set<std::string> nets;
  std::set<std::string> points;
  for (const Params& params : first_params(study, 99)) {
    nets.insert(params["net"].dump());
    points.insert(params.dump());
  }
  CHECK(points.size() == 14);
  CHECK(nets == std::set<std::string>{"0", "[1,64]", "[2,64]", "[3,64]", R"({"depth":1})",
                                      R"({"depth":{"width":5}})", R"({"depth":{"width":6}})"});
}

TEST_CASE("a density learns a conditional range only from the points that have it") {
  const SearchSpace space =
      conditional_study({"space.x.choice=[{a={uniform=[0,1]}}, 'plain']"}).space;
  std::vector<Point> points(12, Point{1, 0});
  for (const double near : {0.88, 0.9, 0.92}) points.push_back({0, near});
  std::vector<WeightedPoint> weighted;
  weighted.reserve(points.size());
  for (const Point& point : points) weighted.push_back({&point});
  const ParzenEstimator estimator(space, weighted);
  constexpr int kSteps = 1000;
  double first_share = 0;
  for (int step = 0; step < kSteps; ++step) {
    first_share += std::exp(estimator.log_density({0, (step + 0.5) / kSteps})) / kSteps / 2;
  }
  CHECK(std::abs(first_share + std::exp(estimator.log_density({1, 0})) / 2 - 1) < 1e-4);
  CHECK(estimator.log_density({1, 0}) == estimator.log_density({1, 0.7}));
  // The twelve zeros stand for no value, and attract nothing.
  CHECK(estimator.log_density({0, 0.9}) > estimator.log_density({0, 0}) + 1);
  RandomStream random(1);
  int firsts = 0;
  for (int draw = 0; draw < 4000; ++draw) firsts += estimator.sample(random)[0] == 0;
  CHECK(std::abs(firsts / 4000.0 - first_share) < 0.04);
}

TEST_CASE("TPE beats random search on a conditional space") {
  const SearchSpace space = conditional_study({kOptimizers}).space;
  const auto loss_of = [](const Point& point) {
    const double shared = std::abs(point[0] - 0.3);
    if (point[1] == 0)
      return shared + std::abs(point[3] - 0.9) + std::abs(std::log10(point[2]) + 1);
    return shared + (point[1] == 1 ? 1 + std::abs(std::log10(point[4]) + 4) : 2);
  };
  const auto best_loss = [&](Search search, std::uint64_t seed) {
    std::vector<Observation> history;
    for (int trial = 0; trial < 60; ++trial) {
      const Point point = search({space, seed, trial, history});
      history.push_back({point, Observation::Outcome::finished, loss_of(point)});
    }
    return std::ranges::min(history, {}, &Observation::loss).loss;
  };
  int wins = 0;
  for (int seed = 0; seed < 20; ++seed) {
    wins += best_loss(tpe_search, seed) < best_loss(random_search, seed);
  }
  // Equal searches would get so far once in fifty times.
  CHECK(wins >= 15);
}

TEST_CASE("study.start_with gives the first trials, and draws what it leaves out") {
  const std::vector<Params> params = first_params(
      conditional_study({kOptimizers, "space.a.b.choice=[[1,2],[3]]",
                         "study.start_with=[{x=1, a.b=[3], o={name='adam', lr=1e-4}}, {o='sgd'}, "
                         "{o={m=0.5}}]"}),
      3);
  CHECK(params[0] == Params::parse(R"({"x":1.0,"o":{"lr":1e-4,"name":"adam"},"a.b":[3]})"));
  CHECK((params[1]["o"]["name"] == "sgd" && params[1]["o"]["m"] > 0));
  CHECK((params[2]["o"]["name"] == "sgd" && params[2]["o"]["m"] == 0.5));
  CHECK(params[1]["x"] != params[2]["x"]);
}

TEST_CASE("each slip in a conditional space or a starting point is named") {
  const std::vector<std::pair<Overrides, std::string>> slips = {
      {{"space.o.choice=[{m={unifrom=[0,1]}}]"}, "did you mean 'uniform'?"},
      {{"space.o.choice=[{m={uniform=[1,0]}}]"}, "space.o.m.uniform goes from 1 down to 0"},
      {{"space.o.choice=[{m={int=[1,8],log=true}}]"}, "set study.conditional = false"},
      {{kOptimizers, "space.o.m.uniform=[0,1]"}, "also stated inside a choice"},
      {{kOptimizers, "trial.command=['sim','{o.mm}']"}, "did you mean 'o.m'?"},
      {{"study.start_with={x=1}"}, "write it as [{ lr = 3e-4 }]"},
      {{"study.start_with=[{x=2}]"}, "x = 2, which is not in space.x"},
      {{"study.start_with=[{X=1}]"}, "did you mean 'x'?"},
      {{kOptimizers, "study.start_with=[{o={name='adam',m=0.5}}]"}, "is not in space.o"},
      {{"space.x.choice=[{a=1,b=1},{a=1,b=2}]", "study.start_with=[{x={a=1}}]"}, "several choices"},
      {{"space.x.int=[1,2]", "study.search=grid", "study.start_with=[{x=1}]"}, "a grid tries"}};
  for (const auto& [overrides, advice] : slips) {
    CHECK_THROWS_WITH(conditional_study(overrides), says(advice));
  }
}

TEST_CASE("a search over algorithms gives each trial only the keys that its own takes") {
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "job.toml")
      << "algorithm = 'ppo'\nenv.id = 'CartPole-v1'\ntrain.epochs = 3\nstop.updates = 2\n";
  std::ofstream(folder.path() / "s.toml") << "study.trials = 12\ntrial.job = 'job.toml'\n";
  const auto jobs_of = [&](const Overrides& overrides) {
    Study study(read_study_file(folder.path() / "s.toml", overrides));
    CHECK(doubts_about(study.settings()).empty());
    study.fill(12);
    std::map<std::string, std::string> jobs;
    for (const Trial& trial : study.trials()) {
      const JobSettings job = job_for(study.settings(), trial.point, 0);
      jobs.try_emplace(job.algorithm.name(), resolved_job(job));
    }
    return jobs;
  };
  const Overrides flat = {"space.train.clip.choice=[0.125]", "space.algorithm.choice=['ppo','dqn']",
                          "space.train.epsilon.choice=[0.375]"};
  const Overrides nested = {
      "space.algorithm.choice=[{name='ppo', train.clip={uniform=[0.125,0.125]}}, "
      "{name='dqn', 'train.epsilon'={choice=[0.375]}}]"};
  const Overrides named = {
      "space.setup.choice=[{algorithm='ppo', train.clip=0.125}, "
      "{algorithm='dqn', train.epsilon=0.375}]"};
  for (const Overrides& overrides : {flat, nested, named}) {
    const auto jobs = jobs_of(overrides);
    CHECK_THAT(jobs.at("ppo"), says("clip = 0.125") && says("epochs = 3"));
    CHECK_THAT(jobs.at("dqn"), says("epsilon = 0.375"));
  }
  const auto with = [&](const std::string& more) {
    Overrides overrides = flat;
    overrides.push_back(more);
    return read_study_file(folder.path() / "s.toml", overrides);
  };
  CHECK(first_params(with("study.start_with=[{train.epsilon=0.375}]"), 1).at(0) ==
        Params{{"algorithm", "dqn"}, {"train.epsilon", 0.375}});
  CHECK_THROWS_WITH(with("study.start_with=[{algorithm='dqn', train.clip=0.125}]"),
                    says("train.clip, which the algorithm of that point does not take"));
  CHECK_THROWS_WITH(with("trial.set.train.max_trace=1"), says("is only for algorithm"));
}

}  // namespace
}  // namespace rollq
