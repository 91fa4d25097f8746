#include "lib/study/study_folder.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/job/checkpoint_files.h"
#include "lib/jobfile/job_file.h"
#include "lib/study/journal.h"
#include "lib/study/member_job.h"
#include "lib/study/results.h"
#include "lib/study/study_file.h"
#include "lib/study/trial_command.h"
#include "lib/study/trial_job.h"

namespace rollq {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kJournalFile = "journal.jsonl";
constexpr std::string_view kResultsFile = "results.csv";
constexpr std::string_view kSampleJobFile = "job.toml";
constexpr std::string_view kFingerprintFile = "data.fingerprint";

void require_empty(const fs::path& path) {
  if (StudyFolder::holds_study(path)) {
    throw InputError(
        fmt::format("{} already holds a study; add --resume to continue it, or choose another "
                    "folder with --out",
                    path.string()));
  }
  const std::vector<fs::path> entries = entries_of(path);
  if (entries.empty()) return;
  throw InputError(
      fmt::format("{} is not empty (it holds {}); choose a new or empty folder with --out",
                  path.string(), std::ranges::min(entries).filename().string()));
}

}  // namespace

bool StudyFolder::holds_study(const fs::path& path) {
  std::error_code unreadable;
  return !path.empty() && fs::is_regular_file(path / kJournalFile, unreadable);
}

fs::path StudyFolder::study_file_in(const fs::path& path) { return path / "study.toml"; }

StudyDefaults StudyFolder::defaults_of(const fs::path& path) {
  const fs::path file = study_file_in(path);
  if (!holds_study(path) || !fs::exists(file)) return {};
  return {defaults_in(path / kSampleJobFile),
          parse_study(read_settings_file(file), file.string()).conditional};
}

StudyFolder::StudyFolder(fs::path path, Opening opening) : path_(std::move(path)) {
  if (opening == Opening::open) {
    if (!holds_study(path_)) {
      throw InputError(
          fmt::format("{} holds no study: there is no {}; name the --out folder of a study",
                      path_.string(), (path_ / kJournalFile).string()));
    }
    lock_.emplace(path_);
    return;
  }
  created_ = make_missing_folders(path_);
  // Looked into only under the lock, so that of two studies that start together one is refused.
  lock_.emplace(path_);
  require_empty(path_);
  try {
    OutputFile(path_ / kJournalFile).write(bytes_of(journal_header()));
  } catch (const Error& error) {
    throw InputError(fmt::format("{}; choose another folder with --out", error.what()));
  }
}

fs::path StudyFolder::best_file(const StudySettings& study) const {
  return path_ / (study.trains() ? "best.toml" : "best.sh");
}

void StudyFolder::check_resume(const StudySettings& now) const {
  const fs::path earlier = study_file_in(path_);
  // A study that was killed before it began has none.
  if (!fs::exists(earlier)) return;
  check_resumable(parse_study(read_settings_file(earlier), earlier.string()), now);
  const fs::path job = path_ / kSampleJobFile;
  if (now.trains() && fs::exists(job)) {
    check_resumable(parse_stored_job(read_settings_file(job), job.string()), sample_job(now));
  }
}

void StudyFolder::hold_to_data(const std::string& fingerprint) {
  const fs::path file = path_ / kFingerprintFile;
  if (fingerprint.empty()) return;
  if (!fs::exists(file)) return write_file(file, bytes_of(fingerprint));
  if (text_of(read_file(file)) == fingerprint) return;
  throw InputError(fmt::format(
      "a resumed study cannot change its data, and the steps in data.train or data.test are not "
      "those that the study in {} started with. Put them back, or start a new study",
      path_.string()));
}

std::string StudyFolder::journal() const {
  const std::string text(whole_records(text_of(read_file(path_ / kJournalFile))));
  return text.empty() ? journal_header() : text;
}

void StudyFolder::replay(Study& study) const {
  replay_journal(journal(), (path_ / kJournalFile).string(), study);
}

void StudyFolder::begin(const Study& study) {
  const StudySettings& settings = study.settings();
  write_file(study_file_in(path_), bytes_of(resolved_study(settings)));
  if (settings.trains()) {
    write_file(path_ / kSampleJobFile, bytes_of(resolved_job(sample_job(settings))));
  }
  const std::string whole = journal();
  if (text_of(read_file(path_ / kJournalFile)) != whole) replace_journal(whole);
  journal_.emplace(path_ / kJournalFile, OutputFile::Mode::append);
  write_results(study);
}

void StudyFolder::replace_journal(std::string_view journal) {
  journal_.reset();
  write_file(path_ / kJournalFile, bytes_of(journal));
}

void StudyFolder::add(std::span<const Record> records, const Study& study) {
  std::string lines;
  std::string rows;
  for (const Record& record : records) {
    lines += journal_line(record);
    if (const auto* ended = std::get_if<TrialEnded>(&record)) rows += csv_row(study, ended->trial);
  }
  journal_.value().write(bytes_of(lines));
  results_.value().write(bytes_of(rows));
  for (const Record& record : records) {
    const auto* begun = std::get_if<GenerationBegun>(&record);
    if (begun == nullptr) continue;
    // After a power cut, the journal must not lead back to a checkpoint that has gone.
    flush_to_disk(path_ / kJournalFile);
    drop_checkpoints(study.settings(), begun->generation - 2);
  }
}

/// Members go on from the generation before theirs, so older ones need only their metrics.
void StudyFolder::drop_checkpoints(const StudySettings& study, std::int64_t generation) const {
  for (int member = 0; generation >= 0 && member < study.pbt.population; ++member) {
    const fs::path run = path_ / run_folder_of(study, study.member_run(generation, member));
    remove_folder(run / kCheckpointsFolder);
    remove_folder(run / "replay");
  }
}

void StudyFolder::write_results(const Study& study) {
  std::string text = csv_header(study.settings().space);
  for (std::int64_t trial = 0; trial < std::ssize(study.trials()); ++trial) {
    // A row that is added when the trial ends must be its only one.
    if (study.trials()[trial].outcome.status >= TrialStatus::done) text += csv_row(study, trial);
  }
  results_.emplace(path_ / kResultsFile).write(bytes_of(text));
}

void StudyFolder::write_best(const Study& study) {
  const std::optional<std::int64_t> best = study.best();
  if (!best || study.first_run(*best) == written_best_) return;
  const StudySettings& settings = study.settings();
  const Point& point = study.trials()[*best].point;
  const std::int64_t run = study.first_run(*best);
  if (settings.has_population()) {
    write_file(best_file(settings), bytes_of(schedule_file_for(settings, study.lineage(*best))));
  } else if (settings.trains()) {
    write_file(best_file(settings),
               bytes_of(job_file_for(settings, point, run, study.trials()[*best].outcome)));
  } else {
    write_file(best_file(settings), bytes_of(script_for(settings, point, run)), 0777);
  }
  written_best_ = run;
}

void StudyFolder::finish(const Study& study) {
  flush_to_disk(path_ / kJournalFile);
  write_results(study);
  write_best(study);
  for (std::int64_t generation = std::ssize(study.generations()) - 3; generation >= 0;
       --generation) {
    drop_checkpoints(study.settings(), generation);
  }
}

bool StudyFolder::discard(const Study& study) {
  const std::int64_t unfinished =
      study.count(TrialStatus::running) + study.count(TrialStatus::stopped);
  std::error_code kept;
  if (!created_ || unfinished < std::ssize(study.trials()) || fs::exists(path_ / "trials", kept)) {
    return false;
  }
  fs::remove(study_file_in(path_), kept);
  for (const std::string_view name :
       {kSampleJobFile, kFingerprintFile, kResultsFile, kJournalFile}) {
    fs::remove(path_ / name, kept);
  }
  remove_if_empty(*created_);
  return true;
}

}  // namespace rollq
