#include "lib/study/study_file.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/study/search.h"
#include "lib/study/study_fields.h"
#include "lib/study/study_keys.h"
#include "lib/study/trial_command.h"
#include "lib/study/trial_job.h"

namespace rollq {
namespace {

const SettingValue* member_named(const SettingValue& table, std::string_view name) {
  const auto found = std::ranges::find(table.items, name, &SettingValue::name);
  return found == table.items.end() ? nullptr : &*found;
}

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

void require_keys(const StudySettings& study, const SettingKeys& keys, const std::string& source) {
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
  if (!keys.stated("study.trials") && study.search != "grid") {
    refuse("study.trials is missing; under [study], write how many to run, such as trials = 40");
  }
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
                         std::span<const std::string> overrides, int defaults) {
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
  study.trial.defaults = defaults;
  SettingKeys keys = study_keys(study, folder);
  for (const SettingValue& layer : layers) keys.read(layer);
  require_keys(study, keys, source);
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
                              std::span<const std::string> overrides, int defaults) {
  StudySettings study =
      study_from(read_settings_file(path), path.string(), path.parent_path(), overrides, defaults);
  if (!study.trains()) return study;
  try {
    study.trial.job_text = read_settings_file(study.trial.job);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: trial.job: {}", path.string(), error.what()));
  }
  sample_job(study);
  return study;
}

StudySettings parse_study(std::string_view text, const std::string& source,
                          std::span<const std::string> overrides) {
  return study_from(text, source, {}, overrides, kFirstDefaults);
}

std::string resolved_study(const StudySettings& study) {
  StudySettings bound = study;
  std::string text = written_study_keys(bound).toml().substr(1) + "\n[space]\n";
  for (const Parameter& parameter : study.space) text += parameter_toml(parameter) + "\n";
  return text;
}

void check_comparable(const StudySettings& study) {
  if (!study.trains() || study.metric.find(kEstimateMetrics) == std::string::npos) return;
  for (const Parameter& parameter : study.space) {
    const std::string& key = parameter.name;
    if (key != "train.gamma" && key != "estimate.epsilon" && key != "data.test") continue;
    throw InputError(fmt::format(
        "{}: {} changes what is estimated, so the trials' values cannot be compared; take it out "
        "of [space]",
        parameter.origin, key));
  }
}

std::vector<std::string> doubts_about(const StudySettings& study) {
  std::vector<std::string> doubts;
  if (study.space.empty()) doubts.emplace_back("[space] is empty, so all trials are alike");
  if (study.trains()) {
    for (std::string& choice : hopeless_choices(study)) doubts.push_back(std::move(choice));
    return doubts;
  }
  const std::set<std::string> used = placeholders_in(study.trial.command);
  for (const Parameter& parameter : study.space) {
    if (used.contains(parameter.name) || used.contains("*")) continue;
    doubts.push_back(fmt::format(
        "{0}: neither trial.command nor trial.env has {{{1}}}, so space.{1} has no effect",
        parameter.origin, parameter.name));
  }
  if (study.seeds > 1 && !used.contains("seed")) {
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
  StudySettings bound_before = before;
  StudySettings bound_now = now;
  check_fixed_keys(study_keys(bound_before), study_keys(bound_now));
}

std::string study_manual() {
  StudySettings defaults{.search = search_names().front()};
  return written_study_keys(defaults).manual();
}

}  // namespace rollq
