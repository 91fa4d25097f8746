#include "lib/jobfile/schedules.h"

#include <fmt/format.h>

#include "lib/core/text.h"
#include "lib/job/job_fields.h"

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

std::vector<std::string> notes_on_stretching(JobSettings before, JobSettings now) {
  const NamedSchedules earlier = schedules_of(before);
  std::vector<std::string> notes;
  for (const auto& [key, schedule] : schedules_of(now)) {
    const auto old = std::ranges::find(earlier, key, &NamedSchedules::value_type::first);
    if (!schedule->stretch || old == earlier.end() || !old->second->stretch ||
        old->second->steps == schedule->steps) {
      continue;
    }
    notes.push_back(fmt::format(
        "the schedule of {} is {} from {} steps to {}, so this differs from one run with that stop",
        key, schedule->steps > old->second->steps ? "stretched" : "shortened",
        with_commas(old->second->steps), with_commas(schedule->steps)));
  }
  return notes;
}

}  // namespace rollq
