// Reports a running job's status and history to the broker.
#pragma once

#include <mutex>

#include "lib/broker/job_events.h"
#include "lib/broker/job_store.h"
#include "lib/core/periodic.h"

namespace rollq {

/// Writes one epoch's history and status at each heartbeat, which is also what keeps the job's
/// lease. A status never gets to the broker before the history that led to it. Any thread may call.
class Reporter {
 public:
  /// They run on the reporter's threads.
  struct Listeners {
    std::function<void()> cancelled;
    /// The job is no longer this epoch's, for the reason given. Nothing more is written.
    std::function<void(const std::string&)> lost;
  };
  using Change = std::function<void(wire::JobStatusT&)>;

  Reporter(Broker& broker, const JobEntry& claimed, Listeners listeners);

  /// The epoch goes on from a checkpoint with so many updates. History waits until this is known.
  void begin_at(std::int64_t update);

  void change(const Change& edit);
  void add_metrics(MetricRow row);
  void add_evaluation(MetricRow row);

  /// A chunk of samples that is stored among the job's blobs.
  void add_samples(wire::BlobRefT blob);

  /// One whole line of a study's journal.
  void add_journal(std::string line);

  /// To this process's log too.
  void log(const std::string& line);

  /// Writes now. False if the job is lost. Throws UnavailableError, and then loses nothing.
  bool flush();

  /// Stops the regular writes.
  void stop();

 private:
  void pack_history();
  void explain_transfers(wire::JobStatusT& status);
  bool write(const wire::JobStatusT& status);
  void beat();
  void look_for_cancel();
  void lose(const std::string& why);

  Broker& broker_;
  std::string job_;
  std::int64_t epoch_;
  Listeners listeners_;

  std::mutex mutex_;
  wire::JobStatusT status_;
  std::optional<std::int64_t> first_update_;
  std::deque<MetricRow> metrics_;
  std::deque<MetricRow> evaluations_;
  std::deque<wire::LogLineT> log_;
  std::deque<std::string> journal_;
  std::deque<wire::BlobRefT> samples_;

  std::mutex writing_;
  std::deque<wire::JobEventsT> unsent_;
  std::int64_t events_made_ = 0;
  std::uint64_t revision_;
  /// The last count of updates that was written, and since when it has stood.
  std::int64_t updates_ = -1;
  Time updated_;
  std::atomic<bool> lost_ = false;
  Reminder trouble_;

  Periodic beats_;
  Periodic cancel_checks_;
  Subscription notices_;
};

}  // namespace rollq
