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

}  // namespace

std::string trial_folder(std::int64_t trial) { return fmt::format("trials/{:04}", trial); }

std::string run_folder_of(const StudySettings& study, std::int64_t run) {
  const std::string folder = trial_folder(study.trial_of(run));
  return study.seeds == 1 ? folder : fmt::format("{}/run-{}", folder, study.repeat_of(run));
}

ResultJson trial_json(const Study& study, std::int64_t trial) {
  const TrialOutcome outcome = study.outcome_of(trial);
  ResultJson json;
  json["trial"] = trial;
  json["params"] = params_of(study.settings().space, study.trials()[trial].point);
  json["value"] = outcome.value ? ResultJson(*outcome.value) : ResultJson();
  json["status"] = name_of(outcome.status);
  json["iterations"] = outcome.iterations;
  json["values"] = outcome.values;
  json["seconds"] = outcome.seconds;
  json["host"] = text_or_null(outcome.host);
  json["device"] = text_or_null(outcome.device);
  json["folder"] = trial_folder(trial);
  json["error"] = text_or_null(outcome.error);
  return json;
}

std::string csv_header(const SearchSpace& space) {
  std::vector<std::string> cells(kFirstColumns.begin(), kFirstColumns.end());
  for (const Parameter& parameter : space) {
    const bool is_taken =
        holds(kFirstColumns, parameter.name) || holds(kLastColumns, parameter.name);
    cells.push_back((is_taken ? "space." : "") + parameter.name);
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
  for (std::size_t index = 0; index < space.size(); ++index) {
    const double coordinate = study.trials()[trial].point[index];
    cells.push_back(value_text(value_of_parameter(space[index], coordinate)));
  }
  cells.insert(cells.end(), {fmt::format("{:.3f}", outcome.seconds), outcome.host, outcome.device,
                             trial_folder(trial), first_and_last_line(outcome.error)});
  return csv_record(std::move(cells));
}

}  // namespace rollq
