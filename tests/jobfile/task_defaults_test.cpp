#include "lib/jobfile/task_defaults.h"

#include "lib/batch/rows.h"
#include "lib/batch/transition_store.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/schedules.h"
#include "lib/model/policy.h"
#include "lib/model/staged.h"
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

TEST_CASE("an image of any size gets convolutions that fit it, with any algorithm") {
  const auto algorithm = GENERATE(as<std::string>(), "ppo", "impala", "dqn", "sac", "td3");
  const int height = GENERATE(5, 20, 60);
  const int width = GENERATE(19, 200);
  const bool steers = algorithm == "sac" || algorithm == "td3";
  const Seat seat{"agent", FlatSpace::image(3, height, width),
                  steers ? kRobot.action : kScreen.action};
  const JobSettings job = fitted_job({.seats = {seat}}, {"algorithm=" + algorithm});
  CHECK(job.algorithm->model(job, seat).input().has_convolutions());
  CHECK(job.model.activation == Activation::relu);

  const Checkpoint checkpoint{.settings = resolved_job(job)};
  JobSettings again = hosted_job({"algorithm=" + algorithm});
  fit_to_run(again, checkpoint);
  CHECK_NOTHROW(check_resumable(parse_stored_job(checkpoint.settings, "job"), again));
}

Seat seat_with_camera() {
  const Space camera{.name = "camera",
                     .dtype = "uint8",
                     .shape = {16, 16, 3},
                     .low = {0},
                     .high = {255},
                     .channels_last = true};
  Space joints = Space::box({5});
  joints.name = "joints";
  return Seat::of("watcher",
                  {{.kind = Space::Kind::dict, .members = {joints, camera}}, Space::discrete(3)});
}

TEST_CASE("an image in a Dict gets an encoder, unless the job or its release has none") {
  const Seat seat = seat_with_camera();
  const auto members_with = [&](const std::string& setting) {
    return model_for(seat, fitted_job({.seats = {seat}}, {setting}).model, true).input().members;
  };
  const std::vector<MemberSpec> members = members_with("model.hidden=[8]");
  REQUIRE(members.size() == 2);
  CHECK((members[0].pixels && !members[0].convolutions.empty() && members[1].is_plain()));
  const std::vector<MemberSpec> changed = members_with("model.inputs.camera.hidden=[7]");
  CHECK(changed.at(0).hidden == std::vector{7});
  CHECK(changed.at(0).convolutions == members[0].convolutions);
  for (const char* flat :
       {"defaults=1", "model.convolutions=[]", "model.file=/net.pt", "train.backend=fused"}) {
    CHECK(members_with(flat).empty());
  }
}

TEST_CASE("each policy gets the network for its own agent") {
  const JobSettings job = fitted_job(
      {.seats = {kRobot, seat_with_camera()}},
      {"policies={ blind = {}, seeing = {} }", "agents={ '*' = 'blind', watcher = 'seeing' }"});
  CHECK(job.policies.at(0).model.convolutions.empty());
  CHECK(job.policies.at(1).model.convolutions == kAutoConvolutions);
  CHECK(parse_stored_job(resolved_job(job), "job").open_keys.empty());
}

TEST_CASE("replay keeps the images of a Dict as bytes") {
  const Seat seat = seat_with_camera();
  const auto size = static_cast<std::int64_t>(seat.observation.size());
  Columns rows;
  const auto numbers = rows.add<float>(row::kObservation, {2, size});
  for (std::int64_t i = 0; i < 2 * size; ++i) {
    numbers[i] = static_cast<float>(i % 251) + (i % size < size - 5 ? 0 : 0.5F);
  }
  for (const auto name : {row::kAction, row::kAgent}) rows.add<std::int32_t>(name, {2});
  for (const auto name : {row::kTruncated, row::kCut}) rows.add<std::uint8_t>(name, {2});
  rows.add<std::uint8_t>(row::kTerminated, {2})[1] = 1;
  rows.add<std::int64_t>(row::kEpisode, {2});
  rows.add<float>(row::kReward, {2});
  TransitionStore store({}, 1, seat);
  const std::vector<std::int64_t> entries = store.add_whole(rows);
  const Columns& stored = *store.batches().at(0);
  CHECK(stored.at(row::kObservation).bytes().size() == 2 * (16 * 16 * 3 + 5 * sizeof(float)));
  CHECK_NOTHROW(check_replay_batch(stored, seat));
  Transitions drawn;
  store.gather(entries, {}, drawn);
  CHECK(std::ranges::equal(drawn.staged.get<float>(staged::kObservation).first(2 * size), numbers));
}

TEST_CASE("other spaces, and jobs of an earlier release, have the general defaults") {
  const std::string general = without_version(hosted_job({"defaults=2"}));
  const Seat grid{"agent", FlatSpace::image(3, 4, 4), FlatSpace::discrete(3)};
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

TEST_CASE("PPO's network for continuous actions gives way to one that the job has or starts from") {
  const auto is_tuned = [](const ModelSettings& model) {
    const bool has_norm = model.layer_norm == LayerNorm::critic;
    CHECK((model.activation == Activation::relu) == has_norm);
    CHECK((model.critic_hidden == std::vector{128, 128}) == has_norm);
    return has_norm;
  };
  CHECK(is_tuned(fitted_job({.seats = {kRobot}}).model));
  CHECK(is_tuned(fitted_job({.seats = {kRobot}}, {"train.backend=fused"}).model));
  CHECK(is_tuned(hosted_job({"env.id=Pendulum-v1"}).model));
  for (const char* own : {"defaults=1", "model.hidden=[64,64]", "model.critic=shared",
                          "model.critic_hidden=[8]", "model.file=/net.pt"}) {
    const JobSettings job = fitted_job({.seats = {kRobot}}, {own});
    CHECK_FALSE(is_tuned(job.model));
    CHECK(parse_stored_job(resolved_job(job), "job").open_keys.empty());
  }
  for (const bool was_tuned : {false, true}) {
    const ModelSettings before =
        was_tuned ? fitted_job({.seats = {kRobot}}).model : ModelSettings();
    const ModelSpec model = acting_model(model_for(kRobot, before, false));
    Checkpoint start;
    start.sections[policy_section(kDefaultPolicy)] =
        encode_policy({kDefaultPolicy, 0, model, initial_weights(model, 1)});
    const JobSettings job = fitted_job({.seats = {kRobot}}, {}, &start);
    CHECK(is_tuned(job.model) == was_tuned);
    CHECK(parse_stored_job(resolved_job(job), "job").open_keys.empty());
  }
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
