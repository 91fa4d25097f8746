#include "producer/cli/follower.h"

#include "lib/broker/storage.h"
#include "lib/core/text.h"
#include "producer/cli/job_view.h"

namespace rollq {
namespace {

/// Every heartbeat is reported at first, and later only every fifth.
constexpr int kEagerReports = 10;

}  // namespace

Follower::Follower(Client& client, std::string job,
                   std::function<void(const wire::JobStatusT&)> on_status)
    : client_(client),
      job_(std::move(job)),
      on_status_(std::move(on_status)),
      slowness_(client.broker().timing().silence()),
      notes_(6 * client.broker().timing().reminder()) {
  client_.listen_to(job_);
}

wire::JobStatusT Follower::follow() {
  while (true) {
    wire::JobStatusT status;
    client_.patiently([&] { status = look(); });
    if (has_ended(status)) return status;
    client_.throw_if_interrupted();
    show(status);
    client_.pause();
  }
}

wire::JobStatusT Follower::cancel() {
  client_.patiently([&] { mark_job(client_.broker(), job_, JobMark::cancel); });
  const Time start = Clock::now();
  Time last_heard = start;
  while (true) {
    wire::JobStatusT status;
    client_.patiently([&] { status = look(); });
    if (has_ended(status)) return status;
    client_.throw_if_interrupted();
    // A learner that is only slow still has its lease, and a checkpoint to save.
    if (!is_orphan_) last_heard = Clock::now();
    if (Clock::now() - last_heard > client_.broker().timing().lease) {
      say("its learner has gone quiet, so it ends when a learner next sees it");
      return status;
    }
    if (Clock::now() - start > client_.broker().timing().silence()) {
      // The learner first waits for room for its last checkpoint, and only then records the end.
      const bool is_overdue = Clock::now() - start > 2 * client_.broker().timing().lease;
      if (is_overdue && tells_of_full_broker(status.waiting)) {
        say("the broker is too full to record its end; `rollq clean {}{}` removes it", job_,
            client_.flags);
        return status;
      }
      slowness_.say(fmt::format("waiting: {}", status.waiting.empty()
                                                   ? "the job is saving its last checkpoint"
                                                   : printable(status.waiting)));
    }
    client_.pause();
  }
}

wire::JobStatusT Follower::look() {
  const std::optional<JobEntry> entry = read_job(client_.broker(), job_);
  if (!entry) {
    throw Error(fmt::format(
        "the broker no longer has {}: its store was wiped, or the job was removed. To go on from "
        "the last checkpoint in its run folder, train with --out FOLDER --resume",
        job_));
  }
  std::optional<std::vector<wire::PresenceT>> fleet;
  if (client_.roster().is_complete()) fleet = client_.roster().members();
  wire::JobStatusT status = status_of(*entry, fleet, client_.broker().timing());
  is_orphan_ = fleet && std::ranges::count(*fleet, status.learner, &wire::PresenceT::id) == 0;
  if (on_status_) on_status_(status);
  return status;
}

void Follower::show(const wire::JobStatusT& status) {
  const Timing& timing = client_.broker().timing();
  const Duration period = reports_ < kEagerReports ? timing.heartbeat() / 2 : timing.silence();
  if (shows_progress_ && status.updates != shown_update_ && !status.bottleneck.empty() &&
      Clock::now() - reported_ >= period) {
    say_line(progress_line(status));
    say("  time: {}", time_line(status));
    shown_update_ = status.updates;
    reported_ = Clock::now();
    ++reports_;
  }
  // It may hold the names of jobs and machines, whose line breaks could pass for rollq's own.
  const std::string waiting = printable(status.waiting);
  if (status.blocked && !waiting.empty()) {
    client_.blocked(waiting);
  } else {
    client_.unblocked();
    if (!waiting.empty()) slowness_.say(fmt::format("waiting: {}", waiting));
    if (!status.working.empty()) slowness_.say("working: " + printable(status.working));
  }
  show_notes(status);
}

void Follower::show_notes(const wire::JobStatusT& status) {
  for (const std::string& note : status.notes) notes_.say(fmt::format("note: {}", printable(note)));
  // The first report covers the start, which says little about the rest.
  if (reports_ > 1 && !status.advice.empty())
    notes_.say(fmt::format("  advice: {}", status.advice));
}

}  // namespace rollq
