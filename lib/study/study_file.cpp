#include "lib/study/study_file.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/study/algorithm_choices.h"
#include "lib/study/member_job.h"
#include "lib/study/parameter_values.h"
#include "lib/study/search.h"
#include "lib/study/starting_points.h"
#include "lib/study/study_fields.h"
#include "lib/study/study_keys.h"
#include "lib/study/trial_command.h"
#include "lib/study/trial_job.h"

namespace rollq {
namespace {

constexpr int kConfirmedTrials = 3;
constexpr int kPopulation = 8;

/// With the choices on which it depends whether other keys may be stated.
StudySettings outline_of(const std::vector<SettingValue>& layers) {
  StudySettings study{.search = search_names().front()};
  for (const SettingValue& layer : layers) {
    const SettingValue* trial = member_named(layer, "trial");
    if (trial != nullptr && member_named(*trial, "job") != nullptr) {
      study.trial.job = "stated";
      study.metric = "return_mean";
    }
    for (const SettingValue& table : layer.items) {
      if (table.name != "asha" && table.name != "median") continue;
      const PrunerKind kind = table.name == "asha" ? PrunerKind::asha : PrunerKind::median;
      if (study.pruner != PrunerKind::none && study.pruner != kind) {
        throw InputError(table.origin + ": a study has one pruner; keep [asha] or [median]");
      }
      study.pruner = kind;
    }
  }
  return study;
}

void require_keys(const StudySettings& study, const std::string& source) {
  const auto refuse = [&](std::string_view problem) {
    throw InputError(fmt::format("{}: {}", source, problem));
  };
  if (!study.trains() && study.trial.command.arguments.empty()) {
    refuse(R"(nothing says what a trial runs; under [trial], write job = "job.toml" or )"
           R"(command = ["./program", "--lr", "{lr}"])");
  }
  if (study.metric.empty()) {
    refuse(R"(study.metric is missing; under [study], write metric = "NAME")");
  }
  if (study.trials == 0 && study.search != "grid") {
    refuse("study.trials is missing; under [study], write how many to run, such as trials = 40");
  }
}

void derive_study_defaults(StudySettings& study, const SettingKeys& keys) {
  if (keys.stated("study.confirm") && !keys.stated("study.confirm.trials")) {
    study.confirm.trials = kConfirmedTrials;
  }
  if (keys.stated("pbt") && !keys.stated("pbt.population")) {
    // Any other number of trials is refused for differing from it.
    const bool fits = study.trials >= 2 && study.trials <= 1000;
    study.pbt.population = fits ? static_cast<int>(study.trials) : kPopulation;
  }
  if (keys.stated("study.trials")) return;
  if (study.time) study.trials = kMaxTrials;
  if (study.has_population()) study.trials = study.pbt.population;
}

void check_population(const StudySettings& study, const SettingKeys& keys) {
  const auto refuse_if = [&](bool is_wrong, const std::string& key, std::string_view problem) {
    if (is_wrong) throw InputError(fmt::format("{}: {}", keys.origin(key), problem));
  };
  refuse_if(!study.trains(), "pbt",
            "[pbt] copies the checkpoints of training jobs; use trial.job, or remove [pbt]");
  refuse_if(study.pruner != PrunerKind::none, "pbt",
            "[pbt] replaces its worst members itself; remove [asha] or [median]");
  refuse_if(study.trials != study.pbt.population, "study.trials",
            "with [pbt] the trials are the members, 2 to 1000 of them; remove study.trials, and "
            "state only pbt.population");
  refuse_if(study.seeds > 1, "study.seeds",
            "a member of [pbt] is one run; remove study.seeds, and try the winner's best.toml "
            "with `rollq train --seeds`");
  refuse_if(study.confirm.trials > 0, "study.confirm",
            "[pbt] finds one schedule; remove study.confirm, and try the winner's best.toml with "
            "`rollq train --seeds`");
  refuse_if(study.search == "grid", "study.search",
            "[pbt] draws its first members at random; remove study.search, and name any that it "
            "must have in study.start_with");
}

void check_starting_points(const StudySettings& study, const SettingKeys& keys) {
  if (study.search == "grid" && !study.start_with.empty()) {
    throw InputError(fmt::format("{}: a grid tries every point in order; remove study.start_with",
                                 keys.origin("study.start_with")));
  }
  RandomStream random;
  for (const SettingValue& table : study.start_with) starting_point(study.space, table, random);
}

void fit_to_grid(StudySettings& study, const SettingKeys& keys) {
  for (const Parameter& parameter : study.space) {
    if (parameter.is_discrete()) continue;
    throw InputError(fmt::format(
        "{}: a grid cannot cover the range of space.{}; list its values as {{ choice = [...] }}, "
        "or choose another study.search",
        parameter.origin, parameter.name));
  }
  const double size = grid_size(study.space);
  if (!keys.stated("study.trials") && size > kMaxTrials) {
    throw InputError(
        fmt::format("{}: this grid has {:.3g} points, and a study at most {} trials; make it "
                    "smaller, or choose "
                    "another study.search",
                    keys.origin("study.search"), size, with_commas(kMaxTrials)));
  }
  if (!keys.stated("study.trials") || size < static_cast<double>(study.trials)) {
    study.trials = static_cast<std::int64_t>(size);
  }
}

void check_pruner(const StudySettings& study, const SettingKeys& keys) {
  const PrunerSettings& pruner = study.pruning();
  if (study.pruner == PrunerKind::median && pruner.time == PrunerTime::step &&
      !keys.stated("median.every")) {
    throw InputError(
        fmt::format("{}: trials seldom report at the very same step, so say how many steps lie "
                    "between comparisons, such as "
                    "every = 10_000; make it at least the steps between two reports",
                    keys.origin("median.time")));
  }
  if (!pruner.max_t || pruner.grace <= *pruner.max_t) return;
  const std::string table = study.pruner == PrunerKind::asha ? "asha" : "median";
  throw InputError(fmt::format(
      "{0}: {1}.grace is {2}, which is after {1}.max_t, {3}; lower one or raise the other",
      keys.origin(table + ".grace"), table, pruner.grace, *pruner.max_t));
}

StudySettings study_from(std::string_view text, const std::string& source,
                         const std::filesystem::path& folder,
                         std::span<const std::string> overrides, StudyDefaults defaults) {
  std::vector<SettingValue> layers;
  layers.push_back(parse_toml(text, source));
  if (const SettingValue* key = member_named(layers[0], "algorithm")) {
    throw InputError(fmt::format(
        R"({}: this is a job file; run it with rollq train, or name it as job = "..." under the )"
        "[trial] of a study file",
        key->origin));
  }
  for (const std::string& argument : overrides) layers.push_back(parse_override(argument));

  StudySettings study = outline_of(layers);
  const std::string stem = std::filesystem::path(source).stem();
  study.name = source != "-" && stem.size() <= 100 && is_utf8(stem) ? stem : "study";
  study.trial.base = std::filesystem::absolute(folder.empty() ? "." : folder).lexically_normal();
  study.trial.defaults = defaults.job;
  study.conditional = defaults.conditional;
  SettingKeys keys = study_keys(study, folder);
  for (const SettingValue& layer : layers) keys.read(layer);
  derive_study_defaults(study, keys);
  require_keys(study, source);
  if (study.conditional) add_inner_ranges(study.space);
  if (study.conditional && study.trains()) add_algorithm_conditions(study);
  if (study.has_population()) check_population(study, keys);
  check_starting_points(study, keys);
  if (study.search == "grid") fit_to_grid(study, keys);
  check_pruner(study, keys);
  if (!study.trains()) check_trial_command(study, keys);
  return study;
}

}  // namespace

bool is_study_file(const std::filesystem::path& path) {
  const SettingValue document = parse_toml(read_settings_file(path), path.string());
  return member_named(document, "algorithm") == nullptr &&
         (member_named(document, "study") != nullptr || member_named(document, "trial") != nullptr);
}

StudySettings read_study_file(const std::filesystem::path& path,
                              std::span<const std::string> overrides, StudyDefaults defaults) {
  StudySettings study =
      study_from(read_settings_file(path), path.string(), path.parent_path(), overrides, defaults);
  if (!study.trains()) return study;
  try {
    study.trial.job_text = read_settings_file(study.trial.job);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: trial.job: {}", path.string(), error.what()));
  }
  const JobSettings sample = sample_job(study);
  if (study.has_population()) check_member_job(study, sample);
  return study;
}

StudySettings parse_study(std::string_view text, const std::string& source,
                          std::span<const std::string> overrides) {
  return study_from(text, source, {}, overrides, {.job = kFirstDefaults, .conditional = false});
}

std::string resolved_study(const StudySettings& study) {
  StudySettings bound = study;
  std::string text = written_study_keys(bound).toml().substr(1) + "\n[space]\n";
  for (const Parameter& parameter : study.space) {
    if (!parameter.is_inner()) text += parameter_toml(parameter) + "\n";
  }
  return text;
}

void check_comparable(const StudySettings& study) {
  if (!study.trains() || study.metric.find(kEstimateMetrics) == std::string::npos) return;
  for (const Parameter& parameter : study.space) {
    const std::string& key = parameter.name;
    if (!key.ends_with("train.gamma") && !key.ends_with("estimate.epsilon") && key != "data.test") {
      continue;
    }
    throw InputError(fmt::format(
        "{}: {} changes what is estimated, so the trials' values cannot be compared; take it out "
        "of [space]",
        parameter.origin, key));
  }
}

std::vector<std::string> doubts_about(const StudySettings& study) {
  std::vector<std::string> doubts;
  if (study.space.empty()) doubts.emplace_back("[space] is empty, so all trials are alike");
  if (std::ssize(study.start_with) > study.trials) {
    doubts.push_back(fmt::format("study.start_with has {}, and the study only {}",
                                 counted(std::ssize(study.start_with), "point"),
                                 counted(study.trials, "trial")));
  }
  if (study.has_population()) {
    for (std::string& line : unchanging_parameters(study.space)) doubts.push_back(std::move(line));
  }
  if (study.trains()) {
    for (std::string& choice : hopeless_choices(study)) doubts.push_back(std::move(choice));
    return doubts;
  }
  const std::set<std::string> used = placeholders_in(study.trial.command);
  for (const Parameter& parameter : study.space) {
    const auto uses_it = [&](const std::string& name) {
      return name == parameter.name || name.starts_with(parameter.name + ".") ||
             (parameter.is_inner() && parameter.name.starts_with(name + "."));
    };
    if (used.contains("*") || std::ranges::any_of(used, uses_it)) continue;
    doubts.push_back(fmt::format(
        "{0}: neither trial.command nor trial.env has {{{1}}}, so space.{1} has no effect",
        parameter.origin, parameter.name));
  }
  if ((study.seeds > 1 || study.confirm.trials > 0) && !used.contains("seed")) {
    doubts.emplace_back("neither trial.command nor trial.env has {seed}, so its seeds are alike");
  }
  return doubts;
}

void check_resumable(const StudySettings& before, const StudySettings& now) {
  if (before.pruner != now.pruner) {
    throw InputError(
        "a resumed study cannot add, remove or replace [asha] or [median]; put it back, or start a "
        "new study");
  }
  if (before.has_population() != now.has_population()) {
    throw InputError(
        "a resumed study cannot add or remove [pbt]; put it back, or start a new study");
  }
  StudySettings bound_before = before;
  StudySettings bound_now = now;
  check_fixed_keys(study_keys(bound_before), study_keys(bound_now));
}

std::string study_manual() {
  StudySettings defaults{.search = search_names().front()};
  return written_study_keys(defaults).manual();
}

}  // namespace rollq
