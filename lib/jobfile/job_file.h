// Job files in and out. Bad input throws InputError that names file, line, key and what to write.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "lib/core/setting_value.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// Reads and checks a job file, with each KEY=VALUE of `overrides` laid over it. `defaults` holds
/// unless it states that key.
JobSettings read_job_file(const std::filesystem::path& path,
                          std::span<const std::string> overrides = {},
                          int defaults = kNewestDefaults);

/// Reads and checks a job from text; errors call it `source`. Reads no file.
JobSettings parse_job(std::string_view text, const std::string& source,
                      std::span<const std::string> overrides = {});

/// For text from a checkpoint or a broker, which keeps the defaults of the release that stored it.
JobSettings parse_stored_job(std::string_view text, const std::string& source,
                             std::span<const std::string> overrides = {});

/// For the text of the file at `path`, with each table of `layers` laid over it. Reads no file.
JobSettings parse_job_at(std::string_view text, const std::filesystem::path& path,
                         std::span<const SettingValue> layers, int defaults = kNewestDefaults);

/// The `defaults` of the job file in a run's or study's folder; the newest if there is none.
int defaults_in(const std::filesystem::path& stored_job);

/// A job file that states every key but the open ones, and that parse_job reads back exactly.
std::string resolved_job(const JobSettings& settings);

/// Throws InputError if `now` differs from `before` in a key that a resumed run cannot change. It
/// names each with both values, and lists the keys that may change.
void check_resumable(const JobSettings& before, const JobSettings& now);

}  // namespace rollq
