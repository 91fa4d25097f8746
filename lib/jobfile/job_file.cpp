#include "lib/jobfile/job_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/job/job_fields.h"
#include "lib/jobfile/algorithm_keys.h"
#include "lib/jobfile/job_checks.h"
#include "lib/jobfile/job_keys.h"
#include "lib/jobfile/model_keys.h"
#include "lib/jobfile/policy_keys.h"
#include "lib/jobfile/policy_training.h"
#include "lib/jobfile/task_defaults.h"

namespace rollq {
namespace {

/// Other keys' defaults, and whether they may be stated, depend on the algorithm, on [model] and on
/// each policy's kind. So the layers are read once for those.
JobSettings defaults_for(const std::vector<SettingValue>& layers,
                         const std::filesystem::path& folder, int defaults) {
  JobSettings first = job_defaults(algorithm_named_in(layers, folder), defaults);
  first.policies = policies_named_in(layers);
  SettingKeys keys = job_keys(first, folder);
  for (const SettingValue& layer : layers) keys.read(layer);
  derive_model_defaults(first.model, keys, "model");
  JobSettings settings = job_defaults(first.algorithm.name(), first.defaults);
  for (const PolicySettings& policy : first.policies) {
    settings.policies.push_back({.name = policy.name,
                                 .random = policy.random,
                                 .versions_of = policy.versions_of,
                                 .model = first.model,
                                 .function = policy.function});
  }
  return settings;
}

std::string name_from(const std::filesystem::path& source) {
  const std::string stem = source.stem();
  return source != "-" && stem.size() <= kLongestJobName && is_utf8(stem) ? stem : "job";
}

JobSettings job_from(std::string_view text, const std::string& source,
                     const std::filesystem::path& folder, std::span<const std::string> overrides,
                     int defaults, std::span<const SettingValue> more = {}) {
  std::vector<SettingValue> layers;
  layers.push_back(parse_toml(text, source));
  layers.insert(layers.end(), more.begin(), more.end());
  for (const std::string& argument : overrides) layers.push_back(parse_override(argument));

  JobSettings settings = defaults_for(layers, folder, defaults);
  settings.name = name_from(source);
  SettingKeys keys = job_keys(settings, folder);
  for (const SettingValue& layer : layers) keys.read(layer);
  derive_defaults(settings, keys);
  check_job(settings, keys, source);
  read_policy_training(settings, layers, source);
  settings.open_keys = open_keys_of(settings, keys);
  // The weights that a job starts from have a say too, and only its learner is sure to have them.
  if (!settings.open_keys.empty() && has_builtin_spaces(settings) &&
      settings.model.init_from.empty()) {
    fit_to_spaces(settings, env_spec(settings.env));
  }
  return settings;
}

}  // namespace

JobSettings read_job_file(const std::filesystem::path& path, std::span<const std::string> overrides,
                          int defaults) {
  return job_from(read_settings_file(path), path.string(), path.parent_path(), overrides, defaults);
}

JobSettings parse_job(std::string_view text, const std::string& source,
                      std::span<const std::string> overrides) {
  return job_from(text, source, {}, overrides, kNewestDefaults);
}

JobSettings parse_stored_job(std::string_view text, const std::string& source,
                             std::span<const std::string> overrides) {
  return job_from(text, source, {}, overrides, kFirstDefaults);
}

JobSettings parse_job_at(std::string_view text, const std::filesystem::path& path,
                         std::span<const SettingValue> layers, int defaults) {
  return job_from(text, path.string(), path.parent_path(), {}, defaults, layers);
}

int defaults_in(const std::filesystem::path& stored_job) {
  if (!std::filesystem::exists(stored_job)) return kNewestDefaults;
  const SettingValue file = parse_toml(read_settings_file(stored_job), stored_job.string());
  int defaults = kFirstDefaults;
  for (const SettingValue& key : file.items) {
    if (key.name == "defaults") whole_field(defaults, 1, kNewestDefaults).read(key, key.name);
  }
  return defaults;
}

std::string resolved_job(const JobSettings& settings) {
  JobSettings bound = settings;
  const SettingKeys keys = job_keys(bound);
  // Any kind of environment can be laid over an offline job that names none.
  const bool lacks_env = is_offline(settings) && settings.env.id.empty();
  SettingKeys kept;
  for (const SettingKey& key : keys.all()) {
    if (lacks_env && (key.name.starts_with("env.") || key.name == "evaluation.function")) continue;
    if (holds(settings.open_keys, key.name)) continue;
    kept.add(key.name, key.field, key.on_resume, key.help).barred = key.barred;
  }
  if (settings.open_keys.empty()) return kept.toml();
  return fmt::format("{}\n# The environment's spaces will decide {}\n", kept.toml(),
                     fmt::join(settings.open_keys, ", "));
}

void check_resumable(const JobSettings& before, const JobSettings& now) {
  check_same_policies(before, now);
  JobSettings bound_before = before;
  JobSettings bound_now = now;
  check_fixed_keys(job_keys(bound_before), job_keys(bound_now));
  check_fixed_policy_training(before, now);
  if (before.env.params != now.env.params && is_hosted(now.env) && now.env.save_state) {
    throw InputError(
        "with env.save_state a resumed run cannot change env.params, since its saved environments "
        "would keep the old ones. Put them back, or start a new run with model.init_from");
  }
}

}  // namespace rollq
