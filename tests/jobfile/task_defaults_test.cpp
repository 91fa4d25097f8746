#include "lib/jobfile/task_defaults.h"

#include "lib/job/seat_model.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/schedules.h"
#include "lib/model/policy.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

const Seat kRobot{"agent", FlatSpace::box({-1, -1}, {1, 1}), FlatSpace::box({-1}, {1})};
const Seat kScreen{"agent", FlatSpace::image(1, 84, 84), FlatSpace::discrete(6), 4};

JobSettings hosted_job(const std::vector<std::string>& overrides = {}) {
  return parse_job("algorithm = 'ppo'\nenv.gymnasium = 'Mine-v0'\nstop.steps = 5000", "job.toml",
                   overrides);
}

/// As a learner gets it: through the text that is stored.
JobSettings fitted_job(const EnvSpec& spec, const std::vector<std::string>& overrides = {},
                       const Checkpoint* start = nullptr) {
  JobSettings job = parse_stored_job(resolved_job(hosted_job(overrides)), "job");
  fit_to_spaces(job, spec, start);
  return job;
}

std::string without_version(JobSettings job) {
  job.defaults = kNewestDefaults;
  return resolved_job(job);
}

TEST_CASE("continuous actions get normalisation and a learning rate that falls until the stop") {
  const JobSettings job = fitted_job({.seats = {kRobot}});
  CHECK(job.model.observation_filter == FilterKind::mean_std);
  CHECK(job.train.normalize_rewards);
  CHECK(job.train.lr.at(2500) == Approx(job.train.lr.at(0) / 2));
  CHECK(job.train.lr.at(5000) == 0);
  CHECK(parse_stored_job(resolved_job(job), "job").open_keys.empty());

  const JobSettings timed = fitted_job({.seats = {kRobot}}, {"stop.steps=none", "stop.time=1h"});
  CHECK(timed.train.lr.at(1'000'000'000) == job.train.lr.at(0));
}

TEST_CASE("a built-in environment gets its defaults as the file is read") {
  const JobSettings job = hosted_job({"env.id=Pendulum-v1"});
  CHECK(job.open_keys.empty());
  CHECK(job.train.lr.steps == 5000);
}

TEST_CASE("a screen gets the standard network, unless the job describes another") {
  const JobSettings job = fitted_job({.seats = {kScreen}});
  const ModelSettings standard = hosted_job({"model.convolutions=atari"}).model;
  CHECK(model_for(kScreen, job.model, true) == model_for(kScreen, standard, true));
  CHECK(job.train.entropy.at(0) == 0.01);
  const auto own = GENERATE(as<std::string>(), "model.hidden=[8]", "model.convolutions=[]",
                            "model.critic_hidden=[8]", "model.file=/net.pt", "train.backend=fused");
  const ModelSettings model = fitted_job({.seats = {kScreen}}, {own}).model;
  CHECK(model.convolutions.empty());
  CHECK_FALSE(model.shared_critic);
}

TEST_CASE("other spaces, and jobs of an earlier release, have the general defaults") {
  const std::string general = without_version(hosted_job({"defaults=2"}));
  const Seat grid{"agent", FlatSpace::image(3, 7, 7), FlatSpace::discrete(3)};
  const Seat choosing{"agent", kRobot.observation, FlatSpace::discrete(3)};
  CHECK(resolved_job(fitted_job({.seats = {grid}})) == general);
  CHECK(resolved_job(fitted_job({.seats = {choosing}})) == general);
  CHECK(resolved_job(fitted_job({.seats = {kRobot, choosing}})) == general);
  CHECK(without_version(fitted_job({.seats = {kRobot}}, {"defaults=2"})) == general);
}

TEST_CASE("a stated key stands, even if it is the general default") {
  const JobSettings job =
      fitted_job({.seats = {kRobot}}, {"train.lr=1e-3", "model.observation_filter=none"});
  CHECK(job.train.lr.at(5000) == 1e-3);
  CHECK(job.model.observation_filter == FilterKind::none);
  CHECK(job.train.normalize_rewards);
  CHECK_FALSE(fitted_job({.seats = {kRobot}}, {"train.reward_scale=0.1"}).train.normalize_rewards);
  CHECK_NOTHROW(parse_stored_job(
      resolved_job(fitted_job({.seats = {kRobot}}, {"train.loss=/loss.py"})), "job"));
}

TEST_CASE("what a wrapper normalises is not normalised again") {
  const bool of_rewards = GENERATE(false, true);
  const JobSettings job =
      fitted_job({.seats = {kRobot}, .normalizers = {{.of_rewards = of_rewards}}});
  CHECK(job.train.normalize_rewards != of_rewards);
  CHECK((job.model.observation_filter == FilterKind::mean_std) == of_rewards);
}

TEST_CASE("the defaults fit the weights that a job starts from") {
  const auto starting_from = [](const Seat& seat, const ObservationFilter& filter) {
    const ModelSpec model = model_for(seat, {.hidden = {2}}, false);
    Checkpoint start;
    start.sections[policy_section(kDefaultPolicy)] =
        encode_policy({kDefaultPolicy, 0, model, initial_weights(model, 1), filter});
    return fitted_job({.seats = {seat}}, {}, &start).model;
  };
  CHECK(starting_from(kRobot, {}).observation_filter == FilterKind::none);
  CHECK(starting_from(kRobot, {{0, 0}, {1, 1}}).observation_filter == FilterKind::mean_std);
  CHECK(starting_from(kScreen, {}).convolutions.empty());
}

TEST_CASE("a resumed job has its run's defaults, with the schedule stretched to a later stop") {
  const JobSettings run = fitted_job({.seats = {kRobot}});
  const Checkpoint checkpoint{.settings = resolved_job(run)};
  JobSettings same = hosted_job();
  fit_to_run(same, checkpoint);
  CHECK(resolved_job(same) == checkpoint.settings);
  CHECK(notes_on_stretching(run, same).empty());

  JobSettings later = hosted_job({"stop.steps=8000"});
  fit_to_run(later, checkpoint);
  CHECK_NOTHROW(check_resumable(run, later));
  CHECK(later.train.lr.at(4000) == run.train.lr.at(2500));
  CHECK_THAT(notes_on_stretching(run, later).at(0),
             says("train.lr is stretched from 5,000 steps to 8,000"));
}

}  // namespace
}  // namespace rollq
