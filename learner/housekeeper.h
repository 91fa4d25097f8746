// Removes old jobs and what is left without one, on a thread of its own, so that no job waits for
// it.
#pragma once

#include "lib/broker/job_store.h"
#include "lib/broker/leftovers.h"
#include "lib/core/periodic.h"

namespace rollq {

class Housekeeper {
 public:
  /// What has no job leaves the broker after `keep`.
  Housekeeper(Broker& broker, Duration keep);
  Housekeeper(const Housekeeper&) = delete;
  Housekeeper& operator=(const Housekeeper&) = delete;
  ~Housekeeper() { is_stopping_ = true; }

  /// Any thread may call these, and they return at once.
  void remove(const JobEntry& entry);
  /// For a program, which the first release may have stored.
  void migrate(const wire::JobT& job);

 private:
  using Duty = std::function<void()>;

  void turn();
  void sweep_leftovers();

  Broker& broker_;
  Duration keep_;
  Leftovers leftovers_;
  Time next_sweep_;
  Mailbox<Duty> posted_;
  std::optional<Duty> chore_;
  Reminder trouble_;
  std::atomic<bool> is_stopping_ = false;
  Periodic turns_;
};

}  // namespace rollq
