#include "lib/jobfile/task_defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <optional>

#include "lib/core/text.h"
#include "lib/job/encoders.h"
#include "lib/jobfile/image_defaults.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/job_keys.h"
#include "lib/jobfile/model_keys.h"
#include "lib/jobfile/schedules.h"
#include "lib/model/policy.h"

namespace rollq {
namespace {

/// The first `defaults` that depend on the spaces.
constexpr int kFirstTaskDefaults = 3;

std::string key_of_setting(const std::string& setting) {
  return setting.substr(0, setting.find(' '));
}

/// A Dict with an image in it may be of both kinds.
bool is_of_kind(const Seat& seat, TaskKind kind) {
  const auto is_convolved = [](const Image& image) { return !convolutions_for(image).empty(); };
  if (kind == TaskKind::images) return std::ranges::any_of(images_of(seat), is_convolved);
  return kind == TaskKind::continuous && !seat.observation.is_image() &&
         seat.action.kind == FlatSpace::Kind::box;
}

/// These were chosen together, and only for the built-in network with its default layers.
constexpr std::array kNetworkKeys{"model.activation", "model.layer_norm", "model.critic_hidden"};

/// The policy that a job without [policies] starts from.
std::optional<Policy> starting_policy(const JobSettings& job, const Checkpoint* start) {
  if (start == nullptr || !job.policies.empty()) return std::nullopt;
  return decode_policy(start->section(policy_section(kDefaultPolicy)));
}

/// The keys whose default for a kind of task would normalise twice, or not fit the network.
std::vector<std::string> unsuitable_keys(const JobSettings& job, const EnvSpec& spec,
                                         const std::vector<std::string>& open,
                                         const Checkpoint* start) {
  const std::optional<Policy> first = starting_policy(job, start);
  std::vector<std::string> keys;
  if (normalizes_observations(spec.normalizers) || (first && first->filter.mean.empty())) {
    keys.emplace_back("model.observation_filter");
  }
  if (std::ranges::any_of(spec.normalizers, &Normalizer::of_rewards)) {
    keys.emplace_back("train.normalize_rewards");
  }
  const auto has_images = [](const Seat& seat) { return is_of_kind(seat, TaskKind::images); };
  if (!holds(open, "model.critic_hidden") || std::ranges::any_of(spec.seats, has_images) ||
      (first && (first->model.layer_norm != LayerNorm::critic ||
                 first->model.activation != Activation::relu))) {
    keys.insert(keys.end(), kNetworkKeys.begin(), kNetworkKeys.end());
  }
  return keys;
}

}  // namespace

std::vector<std::string> open_keys_of(const JobSettings& job, const SettingKeys& keys) {
  std::vector<std::string> open;
  if (job.defaults < kFirstTaskDefaults) return open;
  // No built-in environment has images.
  if (!has_builtin_spaces(job)) open = open_network_keys(job, keys);
  if (!job.policies.empty()) return open;
  const ModelSettings& model = job.model;
  const bool has_own_network = keys.stated("model.hidden") || model.critic_hidden ||
                               model.shared_critic || !model.file.empty() || !model.module.empty();
  for (const TaskDefaults& defaults : job.algorithm.info().task_defaults) {
    for (const std::string& setting : defaults.settings) {
      const std::string key = key_of_setting(setting);
      if (has_own_network && holds(kNetworkKeys, key)) continue;
      if (!keys.stated(key) && !holds(open, key)) open.push_back(key);
    }
  }
  // A stored job that stated its layers would have a network of its own.
  if (holds(open, "model.critic_hidden") && !holds(open, "model.hidden")) {
    open.emplace_back("model.hidden");
  }
  // Normalising would undo a scale, and a user's code sees each batch's advantages once.
  if (job.train.reward_scale != 1) std::erase(open, "train.normalize_rewards");
  if (!job.train.loss.empty()) std::erase(open, "train.recompute_advantages");
  return open;
}

std::vector<std::string> fit_to_spaces(JobSettings& job, const EnvSpec& spec,
                                       const Checkpoint* start) {
  std::vector<std::string> open = std::exchange(job.open_keys, {});
  if (open.empty()) return {};
  std::vector<std::string> settings = network_defaults(job, spec, open, start);
  const std::vector<std::string> unsuitable = unsuitable_keys(job, spec, open, start);
  for (const TaskDefaults& defaults : job.algorithm.info().task_defaults) {
    const auto suits = [&](const Seat& seat) { return is_of_kind(seat, defaults.kind); };
    if (!std::ranges::all_of(spec.seats, suits)) continue;
    for (const std::string& setting : defaults.settings) {
      if (!holds(unsuitable, key_of_setting(setting))) settings.push_back(setting);
    }
  }
  if (settings.empty()) return {};

  SettingKeys keys = job_keys(job);
  std::vector<std::string> chosen;
  for (const std::string& setting : settings) {
    if (!holds(open, key_of_setting(setting))) continue;
    keys.read(parse_toml(setting, "the defaults"));
    if (!holds(chosen, key_of_setting(setting))) chosen.push_back(key_of_setting(setting));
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
    // The run may have other policies, which check_resumable refuses too.
    if (!takes_key(stored, key)) continue;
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
