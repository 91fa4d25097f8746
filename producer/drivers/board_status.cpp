#include "producer/drivers/board_status.h"

#include <fmt/format.h>

#include "lib/broker/placement.h"
#include "lib/core/duration.h"
#include "lib/core/log.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxNotes = 8;

struct Sighting {
  const wire::PresenceT* host = nullptr;
  const wire::ActivityT* activity = nullptr;
};

/// The job's task that has gone longest without a sign of life, or else has run longest.
Sighting slowest_task(const WorkerStats& worker_stats, const std::string& job,
                      const std::string& kind) {
  const auto key = [](const wire::ActivityT& activity) {
    return std::pair(activity.still_seconds, activity.seconds);
  };
  Sighting slowest;
  for (const wire::PresenceT& host : worker_stats.fleet().members) {
    for (const auto& activity : host.activities) {
      if (host.role != wire::Role::worker || activity->job != job || activity->kind != kind)
        continue;
      if (slowest.activity == nullptr || key(*activity) > key(*slowest.activity)) {
        slowest = {&host, activity.get()};
      }
    }
  }
  return slowest;
}

std::string describe_task(const Sighting& sighting, bool stuck) {
  const wire::ActivityT& task = *sighting.activity;
  const std::string where = fmt::format("one {} on worker {} (host {})", task.kind,
                                        sighting.host->name, sighting.host->host);
  if (!stuck && task.phase == "rebuilding") {
    return fmt::format("{} is rebuilding its episodes from their actions, at step {} of {}", where,
                       with_commas(task.steps), with_commas(task.steps_to_rebuild));
  }
  if (!stuck && !sighting.host->transfers.empty() && task.phase != "running") {
    return fmt::format("{} waits for that worker's link, which is {}", where,
                       sighting.host->transfers);
  }
  if (stuck) {
    return fmt::format(
        "{} is alive but has made no progress for {}, in the phase {}, after {}; {}", where,
        format_duration(task.still_seconds), task.phase, counted(task.steps, "step"),
        task.phase == "running" || task.phase == "rebuilding" ? "its environment may hang"
                                                              : "see that worker's log");
  }
  return fmt::format("{} has been {} for {} and has made {}", where, task.phase,
                     format_duration(task.seconds), counted(task.steps, "step"));
}

/// The trials of one study have the same id up to its last part.
std::string_view family_of(std::string_view job) {
  return job.starts_with("trial-") ? job.substr(0, job.rfind('-')) : job;
}

bool is_behind_own_work(const Placement& placement, const std::string& job) {
  const auto is_own = [&](const auto& task) { return family_of(task->job) == family_of(job); };
  return !placement.able.empty() && std::ranges::all_of(placement.able, [&](const auto* host) {
    return std::ranges::all_of(host->activities, is_own);
  });
}

void describe_members(const WorkerStats& worker_stats, const Timing& timing, Time now,
                      DriverStatus& status) {
  for (const auto& [id, member] : worker_stats.members()) {
    status.workers += member.is_trusted() ? 1 : 0;
    status.slots += member.is_on_time() ? member.slots : 0;
    if (status.notes.size() == kMaxNotes) continue;
    if (member.slots == 0) {
      if (member.pace && worker_stats.is_gone(id, now) && now - member.heard < timing.reminder()) {
        status.notes.push_back(fmt::format("worker {} has left or was lost", member.name));
      }
    } else if (!member.failure.empty()) {
      // A note is one line. The job's log has the rest.
      status.notes.push_back(fmt::format("worker {} is set aside: {}", member.name,
                                         first_and_last_line(member.failure)));
    } else if (member.late_since && now - *member.late_since > 2 * timing.heartbeat()) {
      const std::string pace = member.pace
                                   ? fmt::format("at {} a task", format_duration(*member.pace))
                                   : std::string("with no task finished yet");
      status.notes.push_back(
          fmt::format("worker {} is late, {} against the others' {}, so it does only spare copies",
                      member.name, pace, format_duration(worker_stats.usual_pace().value_or(0))));
    }
  }
}

}  // namespace

DriverStatus board_status(const Board& board, const std::string& job, const std::string& kind,
                          const Timing& timing, Time now) {
  const WorkerStats& worker_stats = board.worker_stats();
  DriverStatus status;
  status.notes = board.notes();
  status.notes.resize(std::min(status.notes.size(), kMaxNotes / 2));
  describe_members(worker_stats, timing, now, status);

  const Sighting slowest = slowest_task(worker_stats, job, kind);
  const bool stuck =
      slowest.activity != nullptr && slowest.activity->still_seconds >= seconds(timing.silence());
  const std::optional<Time> since = board.waiting_since();
  if (!since || now - *since < timing.heartbeat() || !worker_stats.fleet().complete) {
    if (stuck) status.notes.push_back(describe_task(slowest, stuck));
    if (since && now - *since > timing.silence()) {
      status.waiting = "the link to the broker was down; the workers are connecting again";
    }
    return status;
  }

  if (now - *since > timing.silence() && !board.last_hand_back().empty()) {
    status.notes.push_back(board.last_hand_back());
  }
  const bool is_long = now - *since > timing.silence();
  const Placement placement =
      place(worker_stats.requirements(), wire::Role::worker, worker_stats.fleet().members);
  if (slowest.activity != nullptr) {
    if (stuck || is_long) (stuck ? status.waiting : status.working) = describe_task(slowest, stuck);
  } else if (!placement.able.empty() && status.workers == 0) {
    status.waiting = "every worker that can run it is set aside; start another";
    status.blocked = true;
  } else if (placement.able.empty() || (!board.has_running_task() && !placement.problem.empty())) {
    status.blocked = true;
    if (!is_behind_own_work(placement, job)) {
      status.waiting = placement.problem;
    } else if (is_long) {
      status.working = fmt::format("its {}s are in line behind its own or its study's tasks", kind);
    }
  } else if (is_long) {
    status.waiting = fmt::format(
        "no {} has come back for {}, though {} could run it; one may be frozen or cut off", kind,
        format_duration(seconds(now - *since)), counted(status.workers, "worker"));
  }
  return status;
}

}  // namespace rollq
