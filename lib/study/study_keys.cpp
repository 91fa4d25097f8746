#include "lib/study/study_keys.h"

#include <limits>

#include "lib/study/search.h"
#include "lib/study/study_fields.h"

namespace rollq {
namespace {

constexpr std::int64_t kLatestTime = 1'000'000'000'000'000;
constexpr double kLongestLimit = 365.0 * 86'400;

/// Adds keys that one reason may bar.
class KeyGroup {
 public:
  explicit KeyGroup(SettingKeys& keys, std::string barred = "")
      : keys_(keys), barred_(std::move(barred)) {}

  SettingKey& fixed(const std::string& name, Field field, std::string help) {
    SettingKey& key = keys_.add(name, std::move(field), OnResume::fixed, std::move(help));
    key.barred = barred_;
    return key;
  }

  SettingKey& changeable(const std::string& name, Field field, std::string help) {
    SettingKey& key = fixed(name, std::move(field), std::move(help));
    key.on_resume = OnResume::free;
    return key;
  }

 private:
  SettingKeys& keys_;
  std::string barred_;
};

void describe_study(SettingKeys& keys, StudySettings& study) {
  keys.begin_table("study");
  KeyGroup add(keys);
  add.changeable("name", text_field(study.name, 100), "A label for the study.").default_note =
      "the file's name without its ending";
  add.fixed("metric", text_field(study.metric, 200), "The metric that scores a trial.")
      .default_note = R"(required; with `trial.job`, `"return_mean"`)";
  add.fixed("mode", enum_field(study.mode, {"max", "min"}), "Whether more or less is better.");
  add.changeable("trials", whole_field(study.trials, 1, kMaxTrials), "How many there are in all.")
      .default_note = "required; for a grid, its size; with `time`, no limit";
  const auto duration = [](double& target) { return duration_field(target, 0.001, kLongestLimit); };
  add.changeable("time", optional_field(study.time, duration),
                 "The search [ends](#a-time-limit) after so long, over all resumes.");
  add.fixed("search", choice_field(study.search, search_names()), "How parameters are chosen.");
  add.fixed("score", enum_field(study.score, {"last", "best", "mean"}),
            "Which of a run's reports of the metric make its value.");
  add.changeable("concurrency", whole_field(study.concurrency, 0, 10'000),
                 "Trials at once; 0 for as many as the workers or learners have room for.");
  add.fixed("seed", whole_field(study.seed, 0, std::numeric_limits<std::int64_t>::max() - 1000),
            "Decides the search, and a command's first `{seed}`.");
  add.fixed("seeds", whole_field(study.seeds, 1, kMaxSeeds),
            "Runs in each trial, with consecutive seeds. The trial's value is their mean.");
  add.fixed("start_with", tables_field(study.start_with, "[{ lr = 3e-4 }]"),
            "The parameters of the [first trials](#first-trials).");
  add.fixed("conditional", boolean_field(study.conditional),
            "With `false`, a range inside a choice is passed on as the table that it is written "
            "as, and a job gets the keys of every algorithm.")
      .default_note = "{}; `false` in a stored study that does not state it";
}

void describe_confirm(SettingKeys& keys, ConfirmSettings& confirm, bool is_wanted) {
  keys.begin_table("study.confirm");
  KeyGroup add(keys, is_wanted ? "" : "is not in use");
  add.changeable("trials", whole_field(confirm.trials, 0, 100),
                 "So many of the best trials [run again](#confirming-the-winner); 0 for none.")
      .default_note = "{}; `3` if the table is given";
  add.changeable("seeds", whole_field(confirm.seeds, 1, kMaxSeeds), "Fresh seeds for each.");
}

void describe_pbt(SettingKeys& keys, PbtSettings& pbt, bool is_wanted) {
  keys.begin_table("pbt");
  KeyGroup add(keys, is_wanted ? "" : "is not in use");
  add.fixed("population", whole_field(pbt.population, 2, 1000), "How many members there are.")
      .default_note = "`study.trials` if that is stated, else `8`";
  add.fixed("every", whole_field(pbt.every, 1, 1'000'000'000), "Updates in a generation.");
  add.fixed("quantile", real_field(pbt.quantile, 0.001, 0.5),
            "The share of the worst members that is replaced, and of the best that is copied.");
  add.fixed("resample", real_field(pbt.resample, 0, 1),
            "The probability that a copy draws a parameter anew from its range.");
  add.fixed("factor", real_field(pbt.factor, 1, 100),
            "Otherwise the parameter is multiplied or divided by this.");
}

KeyGroup describe_pruner(SettingKeys& keys, const std::string& table, PrunerSettings& pruner,
                         bool is_wanted) {
  keys.begin_table(table);
  KeyGroup add(keys, is_wanted ? "" : "is not of this study's pruner");
  const auto time = [](std::int64_t& target) { return whole_field(target, 1, kLatestTime); };
  add.fixed("time", enum_field(pruner.time, {"reports", "step"}),
            "Whether time counts a run's reports of the metric, or is their step.");
  add.fixed("max_t", optional_field(pruner.max_t, time), "A run is done at this time.");
  add.fixed("grace", time(pruner.grace), "The time of the first comparison.");
  return add;
}

void describe_pruners(SettingKeys& keys, StudySettings& study, bool both) {
  describe_pruner(keys, "asha", study.asha, both || study.pruner == PrunerKind::asha)
      .fixed("reduction", whole_field(study.asha.reduction, 2, 1000),
             "One trial in so many passes a rung, and the next rung is so many times as late.");
  KeyGroup add =
      describe_pruner(keys, "median", study.median, both || study.pruner == PrunerKind::median);
  add.fixed("every", whole_field(study.median.every, 1, kLatestTime), "Time between comparisons.")
      .default_note = "{}; required with `\"step\"`";
  add.fixed("min_trials", whole_field(study.median.min_trials, 1, kMaxTrials),
            "Nothing is pruned at a time that fewer other trials have reached.");
}

/// Not written unless it is stated, so that it follows `gpus` in a resumed study too.
Field class_field(std::string& target) {
  Field field = word_field(target, 32);
  field.write = [&target] { return target.empty() ? "" : toml_text(target); };
  return field;
}

void describe_limits(KeyGroup& add, CommandSettings& command) {
  const auto limit = [](double& target) { return duration_field(target, 0, kLongestLimit); };
  add.changeable("priority", whole_field(command.priority, -1000, 1000),
                 "Where jobs share workers, a higher one goes first.");
  add.changeable("memory_limit", size_field(command.memory_limit), "For each run; 0 for none.");
  add.changeable("time_limit", limit(command.time_limit), "For each attempt; 0 for none.");
  add.changeable("stall_limit", limit(command.stall_limit),
                 "The longest time without output or a metric; 0 for none.");
  add.changeable("retries", whole_field(command.retries, 0, 100),
                 "Further attempts after one that fails. A lost worker uses none.");
  add.changeable("grace", limit(command.grace),
                 "How long a silent worker has to come back in; 0 for three leases.");
}

void describe_trial(SettingKeys& keys, StudySettings& study, const std::filesystem::path& folder) {
  keys.begin_table("trial");
  KeyGroup of_job(keys, study.trains() ? "" : "is for a study of training jobs, with trial.job");
  of_job
      .changeable("job", path_field(study.trial.job, folder), "The job file that each trial runs.")
      .default_note = "this or `command` is required";
  of_job.changeable("defaults", whole_field(study.trial.defaults, 1, kNewestDefaults),
                    "The [`defaults`](configuration.md) of that file, unless it states them. A "
                    "stored study keeps its own.");
  of_job.changeable("set", dotted_keys_field(study.trial.set),
                    "Laid over that file in every trial.");

  KeyGroup add(keys, !study.trains() ? ""
                                     : "is for a study of commands, and this one has trial.job; "
                                       "state what a trial needs in that job file");
  CommandSettings& command = study.trial.command;
  const auto cpus = [](double& target) { return real_field(target, 0, 1024); };
  const auto gpus = [](double& target) { return real_field(target, 0, 1); };
  add.fixed("command", words_field(command.arguments, R"(["./sim", "--lr", "{lr}"])"),
            "The program and its arguments.");
  add.fixed("env", variables_field(command.variables), "Its environment variables.");
  add.fixed("pattern", text_field(command.pattern, 4096),
            "A regular expression that finds metrics in its output.");
  add.changeable("files", words_field(command.files, R"(["data/"])"),
                 "Files and folders that travel with it.");
  add.changeable("base", path_field(study.trial.base, folder),
                 "Where the relative paths of its program and `files` start.")
      .default_note = "the study file's folder";
  add.changeable("chdir", text_field(command.folder, 4000),
                 "A folder on the worker to run in, in place of shipped files.");
  add.changeable("resource_class", class_field(command.resource_class),
                 "The `--class` of the workers that run it.")
      .default_note = R"(`"cpu"`; with `gpus`, `"gpu"`)";
  add.changeable("cpus", optional_field(command.cpus, cpus), "Cores for each run.").default_note =
      "`1`; with a GPU, `0`";
  add.changeable("gpus", optional_field(command.gpus, gpus), "The share of one GPU for each run.")
      .default_note = "`0`; in the class `gpu`, `1`";
  describe_limits(add, command);
}

}  // namespace

SettingKeys written_study_keys(StudySettings& study) {
  SettingKeys keys;
  describe_study(keys, study);
  describe_confirm(keys, study.confirm, study.confirm.trials > 0);
  describe_pruners(keys, study, /*both=*/false);
  describe_pbt(keys, study.pbt, study.has_population());
  describe_trial(keys, study, {});
  return keys;
}

SettingKeys study_keys(StudySettings& study, const std::filesystem::path& folder) {
  SettingKeys keys;
  keys.add("space", space_field(study.space), OnResume::fixed, "");
  describe_study(keys, study);
  describe_confirm(keys, study.confirm, /*is_wanted=*/true);
  describe_pruners(keys, study, /*both=*/true);
  describe_pbt(keys, study.pbt, /*is_wanted=*/true);
  describe_trial(keys, study, folder);
  return keys;
}

}  // namespace rollq
