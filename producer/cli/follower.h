// Follows a training job on the terminal.
#pragma once

#include "lib/run/run_mirror.h"
#include "producer/cli/client.h"

namespace rollq {

/// Shows a job's progress, and why it waits, until it ends.
class Follower {
 public:
  /// `on_status` runs for each status before it is shown, and may use the broker.
  Follower(Client& client, std::string job,
           std::function<void(const wire::JobStatusT&)> on_status = {});

  /// The last status. Throws Interrupted, WaitedTooLong, or Error if the job leaves the broker;
  /// after the first two it can be called again.
  wire::JobStatusT follow();

  /// Asks the job to stop, and follows it until it has, or until it turns out to have no learner.
  wire::JobStatusT cancel();

  /// Its status now, after `on_status`. Shows nothing. Throws UnavailableError.
  wire::JobStatusT look();

  /// Says only why the job waits.
  void hide_progress() { shows_progress_ = false; }

 private:
  void show(const wire::JobStatusT& status);
  void show_notes(const wire::JobStatusT& status);

  Client& client_;
  std::string job_;
  std::function<void(const wire::JobStatusT&)> on_status_;
  bool shows_progress_ = true;
  bool is_orphan_ = false;
  std::int64_t shown_update_ = 0;
  int reports_ = 0;
  Time reported_;
  Reminder slowness_;
  Reminder notes_;
};

}  // namespace rollq
