#include "lib/jobfile/schedules.h"

#include <fmt/format.h>

#include "lib/core/text.h"
#include "lib/job/job_fields.h"
#include "lib/job/policies.h"

namespace rollq {
namespace {

std::optional<std::int64_t> steps_at_stop(const JobSettings& job) {
  if (!job.stop.updates) return job.stop.steps;
  std::int64_t batch = std::int64_t{job.rollout.envs} * job.rollout.steps;
  if (job.algorithm->needs().worker_gradients)
    batch /= std::min(job.rollout.lanes, job.rollout.envs);
  const std::int64_t steps = std::min(*job.stop.updates, kMaxSteps / batch) * batch;
  // Batches of complete episodes are longer than that by any amount.
  if (job.rollout.batch_mode == BatchMode::complete_episodes) return job.stop.steps;
  return std::min(steps, job.stop.steps.value_or(steps));
}

void note_stretching(JobSettings before, JobSettings now, const std::string& whose,
                     std::vector<std::string>& notes) {
  const NamedSchedules earlier = schedules_of(before);
  for (const auto& [key, schedule] : schedules_of(now)) {
    const auto old = std::ranges::find(earlier, key, &NamedSchedules::value_type::first);
    if (!schedule->stretch || old == earlier.end() || !old->second->stretch ||
        old->second->steps == schedule->steps) {
      continue;
    }
    notes.push_back(
        fmt::format("the schedule of {}{} is {} from {} steps to {}, so this differs from one run "
                    "with that stop",
                    key, whose, schedule->steps > old->second->steps ? "stretched" : "shortened",
                    with_commas(old->second->steps), with_commas(schedule->steps)));
  }
}

}  // namespace

NamedSchedules schedules_of(JobSettings& job) {
  NamedSchedules all = job.algorithm->schedules();
  all.emplace_back("train.lr", &job.train.lr);
  all.emplace_back("train.entropy", &job.train.entropy);
  if (job.train.critic_lr) all.emplace_back("train.critic_lr", &*job.train.critic_lr);
  return all;
}

void stretch_schedules(JobSettings& job) {
  const std::int64_t stop = steps_at_stop(job).value_or(0);
  for (const auto& [key, schedule] : schedules_of(job)) {
    if (schedule->stretch) schedule->steps = std::max(schedule->steps, stop);
  }
}

std::vector<std::string> notes_on_stretching(const JobSettings& before, const JobSettings& now) {
  std::vector<std::string> notes;
  note_stretching(before, now, "", notes);
  for (std::size_t i = 0; i < now.policies.size(); ++i) {
    const PolicySettings& policy = now.policies[i];
    if (!policy.training) continue;
    note_stretching(job_of_policy(before, before.policies.at(i)), job_of_policy(now, policy),
                    fmt::format(" for the policy '{}'", policy.name), notes);
  }
  return notes;
}

}  // namespace rollq
