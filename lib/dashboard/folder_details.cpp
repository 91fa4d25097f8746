#include "lib/dashboard/folder_details.h"

#include <ctime>
#include <sstream>

#include "lib/core/file_streams.h"
#include "lib/core/files.h"
#include "lib/core/log.h"
#include "lib/core/setting_value.h"
#include "lib/core/text.h"
#include "lib/run/metric_file.h"
#include "lib/study/journal.h"
#include "lib/study/study_file.h"
#include "lib/study/study_folder.h"

namespace rollq {
namespace {

std::string text_if_any(const std::filesystem::path& file) {
  return std::filesystem::exists(file) ? std::string(text_of(read_file(file))) : "";
}

void read_curves(const std::filesystem::path& file, Curves& curves) {
  constexpr auto kPeriod = std::chrono::seconds(5);
  Time said = Clock::now();
  MetricFile(file).for_each_row([&](const MetricRow& row) {
    curves.add(row);
    if (Clock::now() - said < kPeriod) return;
    said = Clock::now();
    say("reading {}: update {}", file.string(), with_commas(row.update));
  });
}

void read_run_log(const std::filesystem::path& file, LogTail& log) {
  std::istringstream lines(text_if_any(file));
  for (std::string line; std::getline(lines, line);) {
    std::tm stamp{};
    const char* rest = strptime(line.c_str(), "%Y-%m-%dT%H:%M:%SZ", &stamp);
    if (rest == nullptr) {
      log.add_line(0, line);
    } else {
      log.add_line(static_cast<double>(timegm(&stamp)), *rest == ' ' ? rest + 1 : rest);
    }
  }
}

void read_output(const std::filesystem::path& file, bool is_stderr, LogTail& log) {
  constexpr std::size_t kPiece = std::size_t{1} << 20;
  if (!std::filesystem::exists(file)) return;
  const InputFile input(file);
  Bytes piece;
  for (std::int64_t at = 0; !(piece = input.read_at(at, kPiece)).empty(); at += std::ssize(piece)) {
    log.add_output(text_of(piece), is_stderr);
  }
}

/// Reads the metrics of the last attempt.
Curves read_readings(const std::filesystem::path& file) {
  Curves curves;
  Json attempt;
  std::istringstream lines(text_if_any(file));
  for (std::string line; std::getline(lines, line);) {
    Json row = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!row.is_object() || !row["name"].is_string() || !row["value"].is_number()) continue;
    if (std::exchange(attempt, row["attempt"]) != attempt) curves = {};
    const std::int64_t step =
        row["step"].is_number_integer() ? row["step"].get<std::int64_t>() : -1;
    curves.add_reading(row["name"].get<std::string>(), step, row["value"].get<double>());
  }
  return curves;
}

}  // namespace

JobDetails details_of_run(const std::filesystem::path& folder) {
  JobDetails details{.settings = text_if_any(folder / "job.toml")};
  read_curves(folder / "metrics.jsonl", details.metrics);
  read_curves(folder / "evaluations.jsonl", details.evaluations);
  read_run_log(folder / "log.txt", details.log);
  return details;
}

JobDetails details_of_study(const std::filesystem::path& folder) {
  const std::filesystem::path file = StudyFolder::study_file_in(folder);
  const std::filesystem::path journal = folder / "journal.jsonl";
  JobDetails details{.settings = read_settings_file(file)};
  replay_journal(text_if_any(journal), journal.string(),
                 details.study.emplace(parse_study(details.settings, file.string())));
  return details;
}

JobDetails details_of_program(const std::filesystem::path& records) {
  JobDetails details{.metrics = read_readings(records / "metrics.jsonl")};
  read_output(records / "stdout.txt", false, details.log);
  read_output(records / "stderr.txt", true, details.log);
  return details;
}

}  // namespace rollq
