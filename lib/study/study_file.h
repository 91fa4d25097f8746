// Study files in and out. Bad input throws InputError that names file, line, key and what to write.
#pragma once

#include <filesystem>
#include <span>

#include "lib/study/study_settings.h"

namespace rollq {

/// Whether it has one of a study's tables, and so is not meant as a job file.
bool is_study_file(const std::filesystem::path& path);

/// What a study has unless its files say otherwise. A resumed one keeps those that it began with.
struct StudyDefaults {
  int job = kNewestDefaults;
  bool conditional = true;
};

/// Reads and checks a study file and its job file, with each KEY=VALUE of `overrides` laid over it.
StudySettings read_study_file(const std::filesystem::path& path,
                              std::span<const std::string> overrides = {},
                              StudyDefaults defaults = {});

/// Reads and checks a study from stored text, which errors call `source`. Reads no file, so
/// `trial.job_text` is empty.
StudySettings parse_study(std::string_view text, const std::string& source,
                          std::span<const std::string> overrides = {});

/// A study file that states every key, and that parse_study reads back exactly.
std::string resolved_study(const StudySettings& study);

/// What is allowed, and is likely a slip.
std::vector<std::string> doubts_about(const StudySettings& study);

/// Throws InputError if `now` differs from `before` in a key that a resumed study cannot change.
void check_resumable(const StudySettings& before, const StudySettings& now);

/// Markdown tables of the keys.
std::string study_manual();

/// Throws InputError if the space varies what the metric measures. It is for a new study, since one
/// that has begun must still open.
void check_comparable(const StudySettings& study);

}  // namespace rollq
