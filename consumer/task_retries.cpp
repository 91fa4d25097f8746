#include "consumer/task_retries.h"

#include "lib/core/log.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

/// A process may be killed several times in a row. A hang takes long, and an error tends to repeat.
constexpr int kMostDeaths = 4;
constexpr int kDeathsInOtherFault = 2;

}  // namespace

Bytes TaskRetries::run(EnvContext context, const std::function<Bytes(const EnvContext&)>& attempt) {
  context.survives_faults = is_faulty(context.job);
  for (int deaths = 0;;) {
    try {
      return attempt(context);
    } catch (const EnvFault& fault) {
      if (context.survives_faults) throw;
      say("repeating a task of {} after a fault of {}", context.job, shortened(fault.what(), 2000));
      deaths += fault.has_died() ? 1 : kDeathsInOtherFault;
    }
    if (deaths < kMostDeaths) continue;
    context.survives_faults = true;
    const std::lock_guard lock(mutex_);
    faulty_jobs_.insert(context.job);
  }
}

bool TaskRetries::is_faulty(const std::string& job) {
  const std::lock_guard lock(mutex_);
  return faulty_jobs_.contains(job);
}

void TaskRetries::keep_only(const std::set<std::string>& jobs) {
  const std::lock_guard lock(mutex_);
  std::erase_if(faulty_jobs_, [&](const std::string& job) { return !jobs.contains(job); });
}

}  // namespace rollq
