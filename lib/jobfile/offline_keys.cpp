#include "lib/jobfile/offline_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "lib/algorithms/registry.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr int kOfflineRuns = 64;
constexpr int kOfflineRunSteps = 32;
/// An estimate takes about as long as so many updates of a small model.
constexpr int kEstimateEvery = 100;

/// Keys, or the starts of keys, that only a job with an environment and workers has a use for.
constexpr std::array kOnlineKeys{
    "agents",           "model.memory",          "model.sequence",
    "rollout.lanes",    "rollout.lag",           "rollout.resource_class",
    "rollout.cpus",     "rollout.gpus",          "rollout.max_tasks",
    "rollout.record",   "train.replay_",         "train.learning_starts",
    "train.priority_",  "train.epsilon",         "train.normalize_rewards",
    "stop.return_mean", "rollout.publish_every", "rollout.half_precision"};
/// An offline job has a use for these while `rollq eval` runs its policy.
constexpr std::array kPlayingKeys{"env.", "evaluation.agents", "evaluation.params",
                                  "evaluation.function"};

bool is_idle_in(const JobSettings& job, const std::string& key) {
  const auto starts_it = [&](const char* start) { return key.starts_with(start); };
  if (key == "train.prefill") return is_offline(job) || job.algorithm->needs().replay_rows == 0;
  if (!is_offline(job)) return starts_it("estimate.");
  return std::ranges::any_of(kOnlineKeys, starts_it) ||
         (job.env.id.empty() && std::ranges::any_of(kPlayingKeys, starts_it));
}

void check_algorithm_suits(const JobSettings& job, const KeyChecker& check) {
  if (!is_offline(job) && !job.algorithm->needs().online) {
    check.refuse({"algorithm"}, R"(this algorithm learns from logs; in place of [env], write )"
                                R"(train = "PATH" under [data])");
  }
  if (!is_offline(job) || job.algorithm->needs().offline) return;
  std::vector<std::string> able;
  for (const AlgorithmChoice& other : all_algorithms()) {
    if (other->needs().offline) able.push_back(toml_text(other.name()));
  }
  check.refuse({"algorithm", "data.train"},
               fmt::format("this algorithm needs an environment; to learn from logs, use {} or {}",
                           fmt::join(able.begin(), able.end() - 1, ", "), able.back()));
}

void check_prefill_key(const JobSettings& job, const KeyChecker& check) {
  if (is_offline(job) || !check.keys().stated("train.prefill")) return;
  if (job.algorithm->needs().replay_rows == 0) {
    throw InputError(fmt::format(
        R"({}: train.prefill fills a replay, and algorithm "{}" has none; use "dqn", "sac" or )"
        R"("td3", or start from a run of "bc" with model.init_from)",
        check.keys().origin("train.prefill"), job.algorithm.name()));
  }
  if (!job.data.prefill.empty() &&
      std::ranges::count(job.policies, true, &PolicySettings::train) > 1) {
    check.refuse({"train.prefill"},
                 "the logs fill one replay, and several policies train; remove the key, or set "
                 "train = false in all of them but one");
  }
}

}  // namespace

SettingKeys for_its_source(const SettingKeys& keys, const JobSettings& job) {
  SettingKeys fitted;
  for (const SettingKey& key : keys.all()) {
    Field field = key.field;
    field.write = [&job, name = key.name, write = key.field.write] {
      return is_idle_in(job, name) ? "" : write();
    };
    SettingKey& copy = fitted.add(key.name, std::move(field), key.on_resume, key.help);
    copy.default_note = key.default_note;
    copy.barred = key.barred;
  }
  return fitted;
}

void derive_offline(JobSettings& job, const SettingKeys& keys) {
  if (!is_offline(job)) return;
  RolloutSettings& rollout = job.rollout;
  rollout.lanes = 1;
  rollout.lag = 0;
  if (!keys.stated("rollout.envs")) rollout.envs = kOfflineRuns;
  if (!keys.stated("rollout.steps")) rollout.steps = kOfflineRunSteps;
  if (!keys.stated("evaluation.every")) {
    job.evaluation.every = job.data.test.empty() ? 0 : kEstimateEvery;
  }
}

void check_source(const JobSettings& job, const KeyChecker& check) {
  const SettingKeys& keys = check.keys();
  check_algorithm_suits(job, check);
  check_prefill_key(job, check);
  for (const SettingKey& key : keys.all()) {
    if (!keys.stated(key.name) || !is_idle_in(job, key.name)) continue;
    throw InputError(fmt::format(
        "{}: {} {}", keys.origin(key.name), key.name,
        is_offline(job)
            ? "means nothing to a job that learns from [data]; remove the key"
            : "is for a job with [data], or for `rollq estimate --set`; remove the key"));
  }
  if (!is_offline(job)) return;
  if (!job.policies.empty()) {
    check.refuse({"data.train"},
                 "an offline job trains one policy; remove [policies], and choose whose steps it "
                 "learns from with data.policy");
  }
  if (job.evaluation.every > 0 && job.data.test.empty() && job.env.id.empty()) {
    check.refuse({"evaluation.every"},
                 R"(an offline job is evaluated on logs; add test = "PATH" under [data], or set )"
                 "evaluation.every to 0");
  }
}

}  // namespace rollq
