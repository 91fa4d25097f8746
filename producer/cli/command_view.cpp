#include "producer/cli/command_view.h"

#include <unistd.h>

#include <cstring>

#include "lib/command/command_settings.h"
#include "lib/command/history.h"
#include "lib/core/duration.h"
#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/program.h"
#include "lib/core/text.h"
#include "producer/cli/table.h"

namespace rollq {
namespace {

constexpr const char* kRecordsFolder = "_rollq";
constexpr const char* kResultFile = "result.json";

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

bool is_folder_of(const std::filesystem::path& path, const std::string& job) {
  const std::filesystem::path file = path / kRecordsFolder / kResultFile;
  if (!std::filesystem::exists(file)) return false;
  const Json result = Json::parse(read_file(file), nullptr, /*allow_exceptions=*/false);
  return result.is_object() && result.contains("job") && result["job"] == job;
}

}  // namespace

std::string command_state(const wire::ReportT& latest) {
  if (is_over(latest) && has_succeeded(latest)) return "done";
  if (latest.stopping) return "cancelled";
  if (is_over(latest)) return "failed";
  return is_running(latest) ? "running" : "queued";
}

Output command_output(const wire::CommandT& command, const wire::ReportT& latest,
                      const Waiting& waiting) {
  const bool over = is_over(latest);
  Output output;
  output.data = {{"job", command.job},
                 {"name", command.arguments.front()},
                 {"status", command_state(latest)},
                 {"command", command_line(command)},
                 {"exit_status", over ? Json(latest.exit_status) : Json()},
                 {"ending", over ? Json(wire::EnumNameCommandEnding(latest.ending)) : Json()},
                 {"error", text_or_null(latest.error)},
                 {"waiting", text_or_null(waiting.why)},
                 {"working", text_or_null(waiting.working)},
                 {"attempts", latest.attempt},
                 {"worker", text_or_null(latest.worker_name)},
                 {"host", text_or_null(latest.host)},
                 {"device", text_or_null(latest.device)},
                 {"seconds", over ? Json(latest.seconds) : Json()}};
  std::vector<TableRow> rows;
  const auto add = [&](const char* label, const std::string& value) {
    if (!value.empty()) rows.push_back({label, value});
  };
  add("job", command.job);
  add("command", shortened(command_line(command), 500));
  add("status", command_state(latest));
  add("error", latest.error);
  add("waiting", waiting.why);
  add("working", waiting.working);
  if (latest.attempt > 0) {
    add("attempt", fmt::format("{}, on worker {}, host {}{}", latest.attempt, latest.worker_name,
                               latest.host, latest.device.empty() ? "" : ", GPU " + latest.device));
    if (over) add("ran for", format_duration(latest.seconds));
  }
  output.text = render_table(rows);
  constexpr int kLargestStatus = 255;
  if (over && !has_succeeded(latest)) {
    output.status = std::clamp(latest.exit_status, kExitFailed, kLargestStatus);
  }
  return output;
}

CommandOut::CommandOut(std::filesystem::path path, std::string job)
    : path_(std::move(path)), job_(std::move(job)), folder_(path_ / kRecordsFolder, path_) {}

CommandOut::~CommandOut() {
  if (lock_) remove_if_empty(made_);
}

void CommandOut::claim() {
  made_ = make_missing_folders(path_);
  // Looked into only under the lock, so that of two commands that start together one is refused.
  lock_.emplace(path_);
  if (!std::filesystem::is_empty(path_) && !is_folder_of(path_, job_)) {
    throw InputError(
        fmt::format("{} is not an empty folder; give --out a new one", path_.string()));
  }
  if (access(path_.c_str(), W_OK | X_OK) == 0) return;
  throw InputError(fmt::format("cannot write {}: {}; choose another folder with --out",
                               path_.string(), std::strerror(errno)));
}

void CommandOut::record(const Json& result) {
  std::filesystem::create_directories(path_ / kRecordsFolder);
  write_file(path_ / kRecordsFolder / kResultFile, bytes_of(json_text(result) + "\n"));
  is_begun_ = true;
}

void CommandOut::add(const wire::ReportT& report, bool output) {
  if (report.files.empty() && report.metric_names.empty() && !output && !is_begun_) return;
  // So that a fetch which is cut short can be repeated.
  if (!is_begun_) record({{"job", job_}});
  wire::ReportT kept = report;
  for (const auto& part : kept.files) {
    if (part->path.substr(0, part->path.find('/')) != kRecordsFolder) continue;
    part->path = fmt::format("{}/{}", kRecordsFolder, part->path);
  }
  output ? folder_.add(kept) : folder_.add_without_output(kept);
}

void CommandOut::finish(Output& result, const std::map<std::string, double>& metrics, bool always) {
  result.data["metrics"] = metrics;
  result.data["out"] = always || is_begun_ ? Json(path_.string()) : Json();
  if (always || is_begun_) record(result.data);
}

}  // namespace rollq
