// The folder that keeps one study. The journal is the truth, and the next two are made from it.
//
//   journal.jsonl          its records
//   results.csv            a row for each trial that has ended
//   best.toml or best.sh   the best trial as a job file, or as a command
//   study.toml             the resolved study file
//   job.toml               of a study of training jobs: one trial's job, to check a resume by
//   trials/0007/           a trial's run folder, or its command's output, metrics and files
//   confirm/0007/          the same for its runs on fresh seeds
#pragma once

#include <span>

#include "lib/core/file_streams.h"
#include "lib/core/folders.h"
#include "lib/study/study.h"
#include "lib/study/study_file.h"

namespace rollq {

/// Holds the folder's lock for as long as it lives. Failed writes throw Error.
class StudyFolder {
 public:
  enum class Opening : std::uint8_t { create, open };

  static bool holds_study(const std::filesystem::path& path);
  static std::filesystem::path study_file_in(const std::filesystem::path& path);

  /// Those that the study in `path` began with; the newest if it has not begun.
  static StudyDefaults defaults_of(const std::filesystem::path& path);

  /// Throws InputError if `path` is in use; to create, if it holds anything; to open, if it holds
  /// no study.
  StudyFolder(std::filesystem::path path, Opening opening);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path best_file(const StudySettings& study) const;

  /// Throws InputError if a key of the study or its job has changed that may not.
  void check_resume(const StudySettings& now) const;

  /// Keeps the fingerprint of an offline study's data, which is empty for any other study. Throws
  /// InputError if the folder has another.
  void hold_to_data(const std::string& fingerprint);

  /// Its whole records, after a header.
  std::string journal() const;
  void replay(Study& study) const;

  /// Writes the settings and results that it goes on from. Call it before `add`.
  void begin(const Study& study);

  /// Takes time for these records alone, and does not wait for the disk.
  void add(std::span<const Record> records, const Study& study);

  void replace_journal(std::string_view journal);

  /// If it is another than the last time.
  void write_best(const Study& study);

  /// All results anew, in the order of the trials, and on the disk.
  void finish(const Study& study);

  /// For a study in which nothing came of any trial: undoes its creation, so that the same path can
  /// be used again. Returns whether it did.
  bool discard(const Study& study);

 private:
  void write_results(const Study& study);
  void drop_checkpoints(const StudySettings& study, std::int64_t generation) const;

  std::filesystem::path path_;
  /// The folders that were made for it, innermost first; not set if it was opened.
  std::optional<std::vector<std::filesystem::path>> created_;
  std::optional<FolderLock> lock_;
  std::optional<OutputFile> journal_;
  std::optional<OutputFile> results_;
  /// The first run of the trial that best_file has.
  std::optional<std::int64_t> written_best_;
};

}  // namespace rollq
