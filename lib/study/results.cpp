#include "lib/study/results.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>

#include "lib/core/log.h"
#include "lib/core/text.h"
#include "lib/study/parameter_values.h"

namespace rollq {
namespace {

using ResultJson = nlohmann::ordered_json;

constexpr std::array<std::string_view, 4> kFirstColumns = {"trial", "status", "value",
                                                           "iterations"};
constexpr std::array<std::string_view, 5> kLastColumns = {"seconds", "host", "device", "folder",
                                                          "error"};

bool is_plain_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && std::isfinite(number);
}

/// Bytes that are not UTF-8 become U+FFFD.
std::string as_utf8(const std::string& text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text;
  return ResultJson::parse(
      ResultJson(text).dump(-1, ' ', /*ensure_ascii=*/true, ResultJson::error_handler_t::replace));
}

/// Spreadsheets that are set to split at a semicolon start a cell there, even within quotes.
std::string without_formulas(const std::string& text) {
  std::string safe;
  bool at_start = true;
  for (const char letter : text) {
    if (at_start && holds(std::string_view("=+-@"), letter)) safe += '\'';
    at_start = letter == ';' || (at_start && (letter == ' ' || letter == '"'));
    safe += letter;
  }
  return safe;
}

std::string csv_cell(const std::string& text) {
  if (is_plain_number(text)) return text;
  std::string safe = without_formulas(printable(as_utf8(text)));
  if (safe.find_first_of(",;\"") == std::string::npos) return safe;
  std::string quoted = "\"";
  for (const char letter : safe) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string csv_record(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), csv_cell);
  return fmt::format("{}\n", fmt::join(cells, ","));
}

ResultJson text_or_null(const std::string& text) {
  return text.empty() ? ResultJson() : ResultJson(text);
}

ResultJson number_or_null(const std::optional<double>& number) {
  return number ? ResultJson(*number) : ResultJson();
}

std::string confirmation_folder(std::int64_t trial) { return fmt::format("confirm/{:04}", trial); }

std::string folder_of_row(const Study& study, std::int64_t trial) {
  if (!study.settings().has_population()) return trial_folder(trial);
  return run_folder_of(study.settings(), study.first_run(trial));
}

}  // namespace

std::string trial_folder(std::int64_t trial) { return fmt::format("trials/{:04}", trial); }

std::string run_folder_of(const StudySettings& study, std::int64_t run) {
  if (StudySettings::is_confirmation(run)) {
    return fmt::format("{}/run-{}", confirmation_folder(study.trial_of(run)), study.repeat_of(run));
  }
  const std::string folder = trial_folder(study.trial_of(run));
  if (study.has_population()) {
    return fmt::format("{}/generation-{:04}", folder, study.generation_of(run));
  }
  return study.seeds == 1 ? folder : fmt::format("{}/run-{}", folder, study.repeat_of(run));
}

ResultJson trial_json(const Study& study, std::int64_t trial) {
  const TrialOutcome outcome = study.outcome_of(trial);
  ResultJson json;
  json["trial"] = trial;
  json["params"] = params_of(study.settings().space, study.trials()[trial].point);
  json["value"] = number_or_null(outcome.value);
  json["status"] = name_of(outcome.status);
  json["iterations"] = outcome.iterations;
  json["values"] = outcome.values;
  json["seconds"] = outcome.seconds;
  json["host"] = text_or_null(outcome.host);
  json["device"] = text_or_null(outcome.device);
  json["folder"] = folder_of_row(study, trial);
  json["error"] = text_or_null(outcome.error);
  return json;
}

ResultJson confirmation_json(const Study& study) {
  ResultJson json;
  ResultJson& trials = json["trials"] = ResultJson::array();
  for (const Candidate& candidate : study.candidates()) {
    trials.push_back({{"trial", candidate.trial},
                      {"value", number_or_null(candidate.value)},
                      {"values", candidate.values},
                      {"folder", confirmation_folder(candidate.trial)},
                      {"error", text_or_null(candidate.error)}});
  }
  const Winner winner = study.winner().value_or(Winner());
  json["standard_error"] = number_or_null(winner.standard_error);
  json["held_out"] = number_or_null(winner.held_out);
  return json;
}

ResultJson schedule_json(const Study& study) {
  ResultJson generations = ResultJson::array();
  const std::optional<std::int64_t> best = study.best();
  if (!best) return generations;
  for (const Ancestor& ancestor : study.lineage(*best)) {
    generations.push_back({{"trial", ancestor.member},
                           {"params", params_of(study.settings().space, ancestor.point)},
                           {"steps", ancestor.outcome.step},
                           {"value", number_or_null(ancestor.outcome.value)}});
  }
  return generations;
}

std::string stage_of(const Study& study) {
  if (const std::int64_t begun = std::ssize(study.generations()); begun > 0) {
    return fmt::format("generation {}, from update {}", begun - 1,
                       with_commas((begun - 1) * study.settings().pbt.every));
  }
  const std::vector<Candidate> candidates = study.candidates();
  if (candidates.empty()) return "";
  std::size_t done = 0;
  for (const Candidate& candidate : candidates) done += candidate.values.size();
  return fmt::format("confirming {} on fresh seeds; {} of {} are done",
                     counted(std::ssize(candidates), "trial"), done,
                     counted(std::ssize(candidates) * study.settings().confirm.seeds, "run"));
}

std::string csv_header(const SearchSpace& space) {
  std::vector<std::string> cells(kFirstColumns.begin(), kFirstColumns.end());
  for (const std::string& name : column_names(space)) {
    const bool is_taken = holds(kFirstColumns, name) || holds(kLastColumns, name);
    cells.push_back((is_taken ? "space." : "") + name);
  }
  cells.insert(cells.end(), kLastColumns.begin(), kLastColumns.end());
  return csv_record(std::move(cells));
}

std::string csv_row(const Study& study, std::int64_t trial) {
  const SearchSpace& space = study.settings().space;
  const TrialOutcome outcome = study.outcome_of(trial);
  std::vector<std::string> cells = {std::to_string(trial), std::string(name_of(outcome.status)),
                                    outcome.value ? toml_real(*outcome.value) : "",
                                    std::to_string(outcome.iterations)};
  const Point& point = study.trials()[trial].point;
  for (const std::string& name : column_names(space)) {
    const std::optional<std::size_t> index = active_named(space, point, name);
    cells.push_back(index ? value_text(value_in(space, point, *index)) : "");
  }
  cells.insert(cells.end(), {fmt::format("{:.3f}", outcome.seconds), outcome.host, outcome.device,
                             folder_of_row(study, trial), first_and_last_line(outcome.error)});
  return csv_record(std::move(cells));
}

}  // namespace rollq
