#include "lib/jobfile/task_defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/job_keys.h"
#include "lib/jobfile/schedules.h"
#include "lib/model/policy.h"

namespace rollq {
namespace {

/// The first `defaults` that depend on the spaces.
constexpr int kFirstTaskDefaults = 3;

/// The convolutions for Atari leave nothing of a smaller frame.
constexpr std::int64_t kSmallestScreen = 36;

/// These describe one network, so the spaces decide all of them or none.
constexpr std::array kNetworkKeys{"model.convolutions", "model.hidden", "model.activation",
                                  "model.critic"};

std::string key_of_setting(const std::string& setting) {
  return setting.substr(0, setting.find(' '));
}

TaskKind task_kind_of(const Seat& seat) {
  const FlatSpace& seen = seat.observation;
  if (!seen.is_image()) {
    return seat.action.kind == FlatSpace::Kind::box ? TaskKind::continuous : TaskKind::other;
  }
  const bool is_screen =
      seen.shape.size() == 3 && std::min(seen.shape[1], seen.shape[2]) >= kSmallestScreen;
  return is_screen ? TaskKind::images : TaskKind::other;
}

TaskKind task_kind_of(const EnvSpec& spec) {
  const TaskKind kind = task_kind_of(spec.seats.front());
  const auto is_alike = [&](const Seat& seat) { return task_kind_of(seat) == kind; };
  return std::ranges::all_of(spec.seats, is_alike) ? kind : TaskKind::other;
}

void close_network_keys(std::vector<std::string>& open) {
  for (const char* key : kNetworkKeys) std::erase(open, key);
}

/// Closes the keys whose default would normalise twice, or not fit the weights to start from.
void close_unsuitable(std::vector<std::string>& open, const EnvSpec& spec,
                      const Checkpoint* start) {
  if (normalizes_observations(spec.normalizers)) std::erase(open, "model.observation_filter");
  if (std::ranges::any_of(spec.normalizers, &Normalizer::of_rewards)) {
    std::erase(open, "train.normalize_rewards");
  }
  if (start == nullptr) return;
  const Policy policy = decode_policy(start->section(policy_section(kDefaultPolicy)));
  if (policy.filter.mean.empty()) std::erase(open, "model.observation_filter");
  if (policy.model.input().bytes && policy.model.input().convolutions.empty())
    close_network_keys(open);
}

}  // namespace

std::vector<std::string> open_keys_of(const JobSettings& job, const SettingKeys& keys) {
  std::vector<std::string> open;
  if (job.defaults < kFirstTaskDefaults || !job.policies.empty()) return open;
  for (const TaskDefaults& defaults : job.algorithm.info().task_defaults) {
    for (const std::string& setting : defaults.settings) {
      const std::string key = key_of_setting(setting);
      if (!keys.stated(key) && !holds(open, key)) open.push_back(key);
    }
  }
  if (keys.stated("model.convolutions") || keys.stated("model.hidden") || job.model.critic_hidden ||
      !job.model.file.empty() || job.train.backend == Backend::fused) {
    close_network_keys(open);
  }
  // Normalising would undo a scale, and a user's code sees each batch's advantages once.
  if (job.train.reward_scale != 1) std::erase(open, "train.normalize_rewards");
  if (!job.train.loss.empty()) std::erase(open, "train.recompute_advantages");
  return open;
}

std::vector<std::string> fit_to_spaces(JobSettings& job, const EnvSpec& spec,
                                       const Checkpoint* start) {
  std::vector<std::string> open = std::exchange(job.open_keys, {});
  const std::vector<TaskDefaults>& all = job.algorithm.info().task_defaults;
  if (open.empty()) return {};
  const auto defaults = std::ranges::find(all, task_kind_of(spec), &TaskDefaults::kind);
  if (defaults == all.end()) return {};
  close_unsuitable(open, spec, start);

  SettingKeys keys = job_keys(job);
  std::vector<std::string> chosen;
  for (const std::string& setting : defaults->settings) {
    if (!holds(open, key_of_setting(setting))) continue;
    keys.read(parse_toml(setting, "the defaults"));
    chosen.push_back(key_of_setting(setting));
  }
  stretch_schedules(job);
  for (const auto& [key, schedule] : schedules_of(job)) {
    // With no stop to fall towards, a default stays where it starts.
    if (schedule->stretch && schedule->steps == 0) *schedule = Schedule::constant(schedule->start);
  }
  for (std::string& key : chosen) key += " = " + keys.value(key);
  return chosen;
}

void fit_to_run(JobSettings& job, const Checkpoint& checkpoint) {
  if (job.open_keys.empty()) return;
  JobSettings run = parse_stored_job(checkpoint.settings, "the checkpoint's job");
  // check_resumable says what is wrong with another algorithm.
  if (run.algorithm.name() != job.algorithm.name()) return;
  const SettingKeys stored = job_keys(run);
  SettingKeys keys = job_keys(job);
  for (const std::string& key : std::exchange(job.open_keys, {})) {
    const std::string value = stored.value(key);
    if (!value.empty())
      keys.read(parse_toml(fmt::format("{} = {}", key, value), "the checkpoint's job"));
  }
  stretch_schedules(job);
}

std::string task_defaults_manual(const AlgorithmInfo& algorithm) {
  std::string text;
  for (const auto& [kind, settings] : algorithm.task_defaults) {
    text += fmt::format("\nIts [defaults](#defaults-from-the-spaces) for {}: `{}`.\n",
                        kind == TaskKind::images ? "images" : "continuous actions",
                        fmt::join(settings, "`, `"));
  }
  return text;
}

}  // namespace rollq
