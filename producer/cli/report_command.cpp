#include "lib/broker/study_ids.h"
#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/dashboard/folder_details.h"
#include "lib/dashboard/page.h"
#include "lib/run/run_folder.h"
#include "lib/study/results.h"
#include "producer/cli/commands.h"
#include "producer/cli/study_view.h"
#include "producer/studies/study_job.h"

namespace rollq {
namespace {

constexpr std::size_t kTrialsReported = 5;
constexpr const char* kUnfinished = "unfinished";

Json object_in(const std::filesystem::path& file) {
  Json json = Json::parse(text_of(read_file(file)), nullptr, /*allow_exceptions=*/false);
  if (json.is_object()) return json;
  throw FormatError(fmt::format("{} is damaged or was not written by rollq", file.string()));
}

Json reported(Json job, const char* kind, const JobDetails& details) {
  job["kind"] = kind;
  if (!job.contains("status")) job["status"] = kUnfinished;
  return {{"job", std::move(job)}, {"details", details.json(false)}};
}

Json reported_run(const std::filesystem::path& folder) {
  Json record = object_in(folder / "run.json");
  Json job = record["result"].is_object() ? record["result"] : Json{{"job", record["job"]}};
  return reported(std::move(job), "training", details_of_run(folder));
}

/// Under the id that the page looks for.
std::optional<Json> reported_trial(const std::filesystem::path& folder, const Study& study,
                                   std::int64_t trial) {
  const std::int64_t run = study.first_run(trial);
  const std::filesystem::path own = folder / run_folder_of(study.settings(), run);
  if (!std::filesystem::exists(own)) return std::nullopt;
  Json page = RunFolder::holds_run(own)
                  ? reported_run(own)
                  : reported({{"status", name_of(study.outcome_of(trial).status)}}, "program",
                             details_of_program(own));
  page["job"]["job"] = trial_job_id(study.job().job, study.settings().run_of(trial, 0));
  page["job"]["name"] = fmt::format("trial {}", trial);
  return page;
}

Json reported_study(const std::filesystem::path& folder) {
  const JobDetails details = details_of_study(folder);
  const Study& study = *details.study;
  wire::JobStatusT status;
  status.job = study.job().job;
  status.name = study.settings().name;
  status.seconds = study.seconds();
  status.study = std::make_unique<wire::StudyProgressT>(progress_of(study));
  Json job = study_output(status).data;
  job["status"] = study.has_more() ? kUnfinished : study.best() ? "done" : "failed";
  Json pages = Json::array({reported(std::move(job), "study", details)});
  for (const std::int64_t trial : study.leaders(kTrialsReported)) {
    if (auto page = reported_trial(folder, study, trial)) pages.push_back(std::move(*page));
  }
  return pages;
}

/// Finds the records of `rollq run`, whose program chooses all other names in its folder. Empty for
/// other folders.
std::filesystem::path records_of_program(const std::filesystem::path& folder) {
  const std::filesystem::path records = folder / "_rollq";
  std::error_code unreadable;
  return std::filesystem::exists(records / "result.json", unreadable) ? records : "";
}

Json pages_of(const std::filesystem::path& folder) {
  if (const std::filesystem::path records = records_of_program(folder); !records.empty()) {
    return Json::array(
        {reported(object_in(records / "result.json"), "program", details_of_program(records))});
  }
  if (StudyFolder::holds_study(folder)) return reported_study(folder);
  if (RunFolder::holds_run(folder)) return Json::array({reported_run(folder)});
  throw InputError(fmt::format(
      "{} holds no run, study or program's results; name the --out folder of one. For a job that "
      "is still in the broker, first run: rollq fetch JOB",
      folder.string()));
}

}  // namespace

void require_page_name(const std::filesystem::path& out) {
  if (out.extension() == ".html" || out.extension() == ".htm") return;
  throw InputError(
      fmt::format("--out names the file to write, so {} must end in .html", out.string()));
}

Output report_command(const Options& options) {
  const std::filesystem::path folder = options.target;
  const std::filesystem::path records = records_of_program(folder);
  const std::filesystem::path out = options.out.empty()
                                        ? (records.empty() ? folder : records) / "report.html"
                                        : std::filesystem::path(options.out);
  require_page_name(out);
  write_file(out, bytes_of(report_page(pages_of(folder))));
  return {{{"out", out.string()}}, out.string() + "\n"};
}

}  // namespace rollq
