#include "lib/job/job_file.h"

#include "lib/job/job_checks.h"
#include "lib/job/job_fields.h"
#include "lib/job/job_keys.h"

namespace rollq {
namespace {

/// Other keys' defaults, and whether they may be stated, depend on it.
AlgorithmKind algorithm_in(const std::vector<SettingValue>& layers) {
  JobSettings settings;
  SettingKeys keys = job_keys(settings);
  for (const SettingValue& layer : layers) keys.read(layer);
  return settings.algorithm;
}

std::string name_from(const std::filesystem::path& source) {
  const std::string stem = source.stem();
  return stem.size() <= kLongestJobName && is_utf8(stem) ? stem : "job";
}

JobSettings job_from(std::string_view text, const std::string& source,
                     const std::filesystem::path& folder, std::span<const std::string> overrides,
                     std::span<const SettingValue> more = {}) {
  std::vector<SettingValue> layers;
  layers.push_back(parse_toml(text, source));
  layers.insert(layers.end(), more.begin(), more.end());
  for (const std::string& argument : overrides) layers.push_back(parse_override(argument));

  JobSettings settings = job_defaults(algorithm_in(layers));
  settings.name = name_from(source);
  SettingKeys keys = job_keys(settings, folder);
  for (const SettingValue& layer : layers) keys.read(layer);
  derive_defaults(settings, keys);
  check_job(settings, keys, source);
  return settings;
}

}  // namespace

JobSettings read_job_file(const std::filesystem::path& path,
                          std::span<const std::string> overrides) {
  return job_from(read_settings_file(path), path.string(), path.parent_path(), overrides);
}

JobSettings parse_job(std::string_view text, const std::string& source,
                      std::span<const std::string> overrides) {
  return job_from(text, source, {}, overrides);
}

JobSettings parse_job_at(std::string_view text, const std::filesystem::path& path,
                         std::span<const SettingValue> layers) {
  return job_from(text, path.string(), path.parent_path(), {}, layers);
}

std::string resolved_job(const JobSettings& settings) {
  JobSettings bound = settings;
  return job_keys(bound).toml();
}

void check_resumable(const JobSettings& before, const JobSettings& now) {
  JobSettings bound_before = before;
  JobSettings bound_now = now;
  check_fixed_keys(job_keys(bound_before), job_keys(bound_now));
}

}  // namespace rollq
