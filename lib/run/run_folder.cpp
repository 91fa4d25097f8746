#include "lib/run/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/folders.h"
#include "lib/job/checkpoint.h"
#include "lib/job/checkpoint_files.h"
#include "lib/jobfile/job_file.h"
#include "lib/run/log_entry.h"
#include "lib/run/run_history.h"

namespace rollq {
namespace {

namespace fs = std::filesystem;

constexpr int kRunFormatVersion = 1;
constexpr std::string_view kRunFile = "run.json";
constexpr std::string_view kJobFile = "job.toml";

/// What run.json says.
struct RunRecord {
  std::string job;
  /// An object, once the job has ended.
  nlohmann::json result;
  std::string broker;
};

void write_record(const fs::path& folder, const RunRecord& record) {
  nlohmann::json json{
      {"format_version", kRunFormatVersion}, {"job", record.job}, {"result", record.result}};
  if (!record.broker.empty()) json["broker"] = record.broker;
  write_file(folder / kRunFile, bytes_of(json.dump(2) + "\n"));
}

RunRecord read_record(const fs::path& folder) {
  constexpr std::size_t kLargestRecord = std::size_t{1} << 20;
  const fs::path file = folder / kRunFile;
  auto json = nlohmann::json::parse(text_of(read_file(file, kLargestRecord)), nullptr,
                                    /*allow_exceptions=*/false);
  const bool has_version = json.is_object() && json["format_version"].is_number_unsigned();
  if (has_version && json["format_version"] > kRunFormatVersion) {
    throw FormatError(fmt::format(
        "{}: this run folder has format version {}, and rollq {} reads up to version {}: upgrade "
        "rollq here",
        file.string(), json["format_version"].dump(), ROLLQ_VERSION, kRunFormatVersion));
  }
  if (!has_version || !json["job"].is_string()) {
    throw FormatError(fmt::format(
        R"({} is damaged or was not written by rollq. If this is a rollq run, replace its content )"
        R"(with {{"format_version": {}, "job": ""}}; metrics and checkpoints do not depend on it)",
        file.string(), kRunFormatVersion));
  }
  return {json["job"].get<std::string>(), std::move(json["result"]),
          json["broker"].is_string() ? json["broker"].get<std::string>() : ""};
}

void refuse_unless_empty(const fs::path& path) {
  if (RunFolder::holds_run(path)) {
    throw InputError(fmt::format(
        "{} already holds a run; add --resume to continue it, or choose another folder with --out",
        path.string()));
  }
  std::vector<fs::path> entries = entries_of(path);
  // What a process leaves that is killed as it makes the folder. The next write replaces it.
  std::erase(entries, path / fmt::format(".{}.partial", kRunFile));
  if (entries.empty()) return;
  throw InputError(
      fmt::format("{} is not empty (it holds {}); choose a new or empty folder with --out",
                  path.string(), std::ranges::min(entries).filename().string()));
}

}  // namespace

struct RunFolder::State {
  explicit State(const fs::path& folder) : path(folder), lock(folder), history(folder) {}

  void store(std::string_view name, ByteView encoded) const {
    make_folder(path / kCheckpointsFolder);
    write_file(path / kCheckpointsFolder / name, encoded);
    flush_to_disk(path / kCheckpointsFolder);
  }

  fs::path path;
  FolderLock lock;
  RunHistory history;
  RunRecord record;
  /// Unknown until `begin`, and until then no checkpoint is removed.
  std::optional<int> keep;
  /// The folders that `create` made, innermost first; not set by `open`.
  std::optional<std::vector<fs::path>> created;
};

RunFolder::RunFolder(std::unique_ptr<State> state) : state_(std::move(state)) {}
RunFolder::RunFolder(RunFolder&& other) noexcept = default;
RunFolder& RunFolder::operator=(RunFolder&& other) noexcept = default;
RunFolder::~RunFolder() = default;

RunFolder RunFolder::create(const fs::path& path) {
  if (path.empty()) throw InputError("the run folder's name is empty; give one with --out");
  const std::vector<fs::path> made = make_missing_folders(path);
  // Looked into only under the lock, so that of two jobs that start together one is refused.
  auto state = std::make_unique<State>(path);
  refuse_unless_empty(path);
  state->created = made;
  try {
    write_record(path, state->record);
  } catch (const Error& error) {
    remove_if_empty(made);
    throw InputError(fmt::format("{}; choose another folder with --out", error.what()));
  }
  return RunFolder(std::move(state));
}

RunFolder RunFolder::open(const fs::path& path) {
  if (!holds_run(path)) {
    throw InputError(fmt::format("{} holds no run: there is no {}; name the --out folder of a run",
                                 path.string(), (path / kRunFile).string()));
  }
  auto state = std::make_unique<State>(path);
  state->record = read_record(path);
  return RunFolder(std::move(state));
}

bool RunFolder::holds_run(const fs::path& path) {
  std::error_code unreadable;
  return !path.empty() && fs::is_regular_file(path / kRunFile, unreadable);
}

const fs::path& RunFolder::path() const { return state_->path; }

const std::string& RunFolder::job() const { return state_->record.job; }

const std::string& RunFolder::broker() const { return state_->record.broker; }

void RunFolder::begin(const std::string& job, const JobSettings& settings,
                      const std::string& broker) {
  const RunRecord record{.job = job, .broker = job == this->job() ? this->broker() : broker};
  write_file(path() / kJobFile, bytes_of(resolved_job(settings)));
  write_record(path(), record);
  state_->record = record;
  state_->keep = settings.checkpoint.keep;
}

void RunFolder::rewind(std::int64_t update) { state_->history.rewind(update); }

void RunFolder::add_metrics(std::span<const MetricRow> rows) { state_->history.add_metrics(rows); }

void RunFolder::add_evaluations(std::span<const MetricRow> rows) {
  state_->history.add_evaluations(rows);
}

void RunFolder::add_log(double time, const std::string& line) {
  append_to_file(state_->path / "log.txt", log_entry(time, line));
}

void RunFolder::store_checkpoint(std::int64_t update, ByteView encoded) {
  // A run resumed from this checkpoint will not write the rows before it again.
  state_->history.flush();
  state_->store(checkpoint_name(update), encoded);
  if (state_->keep) remove_old_checkpoints(path() / kCheckpointsFolder, update, *state_->keep);
}

void RunFolder::store_best(ByteView encoded) { state_->store(kBestCheckpoint, encoded); }

bool RunFolder::has_checkpoint() const {
  return !stored_checkpoints(path() / kCheckpointsFolder).empty();
}

std::optional<double> RunFolder::best_return() const {
  const auto best = try_checkpoint_file(path() / kCheckpointsFolder / kBestCheckpoint);
  return best ? best->evaluation_return : std::nullopt;
}

void RunFolder::finish(const std::string& result) {
  const RunRecord record{job(), nlohmann::json::parse(result, nullptr, /*allow_exceptions=*/false)};
  if (!record.result.is_object()) {
    throw Error(fmt::format("a run's result must be a JSON object, not '{:.80}'", result));
  }
  state_->history.finish();
  write_record(path(), record);
  state_->record = record;
}

bool RunFolder::is_finished() const { return !state_->record.result.is_null(); }

bool RunFolder::empty_of_results() const {
  return !is_finished() && std::ranges::all_of(entries_of(path()), [](const fs::path& entry) {
    return entry.filename() == kRunFile || entry.filename() == kJobFile;
  });
}

void RunFolder::discard() && {
  if (state_->created && empty_of_results()) {
    std::error_code left_behind;
    fs::remove(path() / kJobFile, left_behind);
    fs::remove(path() / kRunFile, left_behind);
    remove_if_empty(*state_->created);
  }
  state_.reset();
}

}  // namespace rollq
