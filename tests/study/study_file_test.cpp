#include <fmt/format.h>

#include <fstream>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/jobfile/job_file.h"
#include "lib/study/trial_command.h"
#include "lib/study/trial_job.h"
#include "tests/study/study_text.h"
#include "tests/support/catch.h"

namespace rollq {

TEST_CASE("placeholders are filled once, and a resolved study reads back as itself") {
  const StudySettings study = parse_study(R"([study]
metric = "m"
search = "grid"
seed = 7
seeds = 2
[median]
time = "step"
every = 10
[space]
z = { choice = ["{dir}", [64, 64], 1.0, true] }
"a.b" = { int = [-1, 1] }
c.d = { log_int = [2, 2] }
[trial]
command = ["sim", "{z}", "{{{a.b}}}", "{dir}/{trial}-{seed}", 5]
env = { "A B" = "{c.d}", N = 3 }
gpus = 0.5
memory_limit = "1G"
)",
                                          "s.toml");
  CHECK(study.trials == 12);
  CHECK_THAT(script_for(study, {1, 0, 2}, 0), says("--memory=1073741824 --gpus 0.5"));
  const CommandSettings command = command_for(study, {0, -1, 2}, 7);
  CHECK(command.arguments ==
        Overrides{"sim", "{dir}", "{-1}", kOutputFolderMark + std::string("/3-8"), "5"});
  CHECK(command.variables == std::map<std::string, std::string>{{"A B", "2"}, {"N", "3"}});
  CHECK(command_for(study, {1, 0, 2}, 0).arguments[1] == "[64,64]");
  CHECK(command_for(study, {2, 0, 2}, 0).arguments[1] == "1.0");
  CHECK(doubts_about(study).empty());
  const StudySettings whole = study_with({"space.y.choice=['1']", "trial.command=['a', '{*}']"});
  CHECK(command_for(whole, {0.5, 0}, 0).arguments[1] == R"({"x":0.5,"y":"1"})");
  CHECK(doubts_about(whole).empty());
  CHECK_THAT(doubts_about(study_with({"space.y.int=[1,2]"})).at(0), says("space.y has no effect"));

  const StudySettings again = parse_study(resolved_study(study), "other.toml");
  CHECK(resolved_study(again) == resolved_study(study));
  CHECK(again.space[0].name == "z");
  const StudySettings moved =
      parse_study(resolved_study(study_with()), "", Overrides{"trial.gpus=1"});
  CHECK(command_of(moved.trial.command, "", 0, {}).resource_class == "gpu");
  CHECK_NOTHROW(check_resumable(study_with(), study_with({"study.trials=7", "trial.cpus=2"})));
  CHECK_THROWS_WITH(check_resumable(study_with(), study_with({"space.x.uniform=[0,2]"})),
                    says("space was { x = { uniform = [0.0, 1.0] } } and is now"));
  CHECK_THROWS_WITH(check_resumable(study_with(), study_with({}, "[asha]")), says("[asha]"));
}

TEST_CASE("each slip in a study file is named, with what to write") {
  const std::vector<std::pair<Overrides, std::string>> slips = {
      {{"study.metrc=m"}, "did you mean 'metric'?"},
      {{"study.max_t=5"}, "max_t belongs in [asha]"},
      {{"study.mode=maximize"}, "study.mode cannot be 'maximize'"},
      {{"study.metric="}, "study.metric is missing"},
      {{"study.trials=1e7"}, "from 1 to 1_000_000"},
      {{"study.search=grid"}, "s.toml:6: a grid cannot cover the range of space.x"},
      {{"space.x=[1,2]"}, "write { choice = [...] }"},
      {{"space.x=3"}, "{ choice = [VALUE] } to fix it"},
      {{"space.x.loguniform=[1,2]"}, "did you mean 'log_uniform'?"},
      {{"space.x.log_uniform=[-6,-3]"}, "not their exponents"},
      {{"space.x.uniform=[2,1]"}, "put the lower end first"},
      {{"space.x.uniform=[0,5,0,9]"}, "write decimals with a point"},
      {{"space.x.uniform=[0,inf]"}, "each end of space.x.uniform takes a number"},
      {{"space.x.int=[0.5,2]"}, "takes a whole number"},
      {{"space.x={int=[1,2],uniform=[1,2]}"}, "keep either int or uniform"},
      {{"space.x.choice=[]"}, "1 to 10,000 values"},
      {{"space.x.choice=[1,2,1]"}, "has 1 twice"},
      {{R"(space.x.choice=["a\u0000"])"}, "without a zero byte"},
      {{"space.dir.int=[1,2]"}, "give this parameter another name"},
      {{"trial.command=sim {x}"}, R"(write it as ["./sim")"},
      {{"trial.command=[]"}, "nothing says what a trial runs"},
      {{"trial.command=['sim','{X}']"}, "{X} is not in [space]; did you mean 'x'?"},
      {{"trial.env.A={x"}, "trial.env: '{x' has a { without its pair"},
      {{"trial.pattern=("}, "trial.pattern"},
      {{"trial.job=job.toml"}, "s.toml:8: trial.command is for a study of commands"},
      {{"asha.grace=9", "asha.max_t=5"}, "asha.grace is 9, which is after asha.max_t, 5"},
      {{"median.time=step"}, "such as every = 10_000"},
      {{"asha.grace=1", "median.grace=1"}, "a study has one pruner"}};
  for (const auto& [overrides, advice] : slips) {
    CHECK_THROWS_WITH(study_with(overrides), says(advice));
  }
}

TEST_CASE("a trial's job follows its parameters, and only a bad key stops the study") {
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "job.toml")
      << "algorithm = 'ppo'\nseed = 5\n[env]\nid = 'CartPole-v1'\n";
  std::ofstream(folder.path() / "s.toml") << R"([study]
trials = 4
seeds = 2
[space]
rollout.envs = { choice = [0, 2] }
"model.hidden" = { choice = [[8], [8, 8]] }
[trial]
job = "job.toml"
set = { stop.updates = 3 }
)";
  const auto read = [&](const Overrides& overrides) {
    return read_study_file(folder.path() / "s.toml", overrides);
  };
  const StudySettings study = read({});
  const JobSettings job = job_for(study, {1, 1}, 3);
  CHECK(study.metric == "return_mean");
  CHECK(job.model.hidden == std::vector{8, 8});
  CHECK(job.rollout.lanes == 2);
  CHECK(job.stop.updates == 3);
  CHECK(job.seed == 6);
  CHECK(job_for(read({"asha.time=step", "asha.max_t=500"}), {1, 1}, 0).stop.steps == 500);
  std::ofstream(folder.path() / "hosted.toml")
      << "algorithm = 'ppo'\nenv.gymnasium = 'game.py:make'\n";
  const StudySettings hosted = read({"trial.job=" + (folder.path() / "hosted.toml").string(),
                                     "trial.set.env.callbacks=hooks.py:Hooks"});
  const EnvSettings env = parse_job(job_file_for(hosted, {1, 0}, 0), "elsewhere/best.toml").env;
  CHECK(std::filesystem::equivalent(env.folder, folder.path()));
  CHECK(env.callbacks == "hooks.py:Hooks");
  CHECK_THROWS_WITH(job_for(study, {0, 1}, 0), says("s.toml:5: rollout.envs takes"));
  const std::vector<std::string> doubts = doubts_about(study);
  REQUIRE(doubts.size() == 1);
  CHECK_THAT(doubts[0], says("s.toml:5: rollout.envs takes") && says("Every trial that draws it"));
  CHECK_THROWS_WITH(read({"space.train.lrr.uniform=[0,1]"}), says("did you mean 'lr'?"));
  CHECK_THROWS_WITH(read({"study.metric=evaluation/return_mean"}), says("never evaluates"));
  std::vector<std::string> estimated{"study.metric=estimate.dr", "trial.set.evaluation.every=1"};
  CHECK_THROWS_WITH(read(estimated), says("makes no estimates"));
  estimated.insert(estimated.end(), {"trial.job=" + (folder.path() / "hosted.toml").string(),
                                     "trial.set.env.callbacks=hooks.py:Hooks"});
  CHECK_NOTHROW(read(estimated));
  CHECK_THROWS_WITH(read({"trial.gpus=1"}), says("in that job file"));
  CHECK_THROWS_WITH(read_study_file(folder.path() / "job.toml"), says("this is a job file"));
}

}  // namespace rollq
