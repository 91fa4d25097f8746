// A process's two links to the broker, and what it says when they are down.
#pragma once

#include <atomic>
#include <functional>

#include "lib/broker/connection.h"
#include "lib/broker/names.h"
#include "lib/broker/unfinished.h"
#include "lib/core/log.h"

namespace rollq {

/// One process's links to the broker. Any thread may use it.
class Broker {
 public:
  /// Starts to dial and returns. `name` is for the server's own records.
  Broker(const Profile& profile, Party party, const Timing& timing, const std::string& name);

  const Profile& profile() const { return profile_; }
  const Names& names() const { return names_; }
  const Timing& timing() const { return timing_; }

  /// Leases and heartbeats have a link of their own, so that no upload can hold them up.
  Connection& control() { return control_; }
  Connection& bulk() { return bulk_; }

  UnfinishedTransfers& unfinished() { return unfinished_; }

  /// Runs on the thread of a blob's transfer while that takes long, and may throw to end it.
  /// Set it before any transfer.
  std::function<void()> while_transfer_is_slow = [] {};

  /// Throws UnavailableError, saying why, unless both links are up and the server has JetStream.
  /// Waits up to `patience` for a dial. A learner or submitter makes missing streams.
  void require_ready(Duration patience = {});

  /// Something went wrong, so the next require_ready looks at the streams again.
  void doubt() { checked_dial_ = 0; }

  /// Whether its first dials are still on their way, and have not yet taken alarmingly long.
  bool is_dialling() const;

  /// Whether the server lets in only those with credentials, as this process has.
  /// Throws UnavailableError if that cannot be told now.
  bool is_authenticated();

 private:
  Profile profile_;
  Party party_;
  Timing timing_;
  Names names_;
  Time made_ = Clock::now();
  UnfinishedTransfers unfinished_;
  Connection control_;
  Connection bulk_;
  std::atomic<std::uint64_t> checked_dial_ = 0;
  std::atomic<Time> checked_;
};

/// Tells the log which broker a service uses, and whenever that is lost or back.
class BrokerWatch {
 public:
  explicit BrokerWatch(Broker& broker);

  /// Runs `work` if the broker is ready. False if it is not, or `work` throws UnavailableError.
  bool attempt(const std::function<void()>& work);

  /// Why the last attempt failed; empty if it did not.
  const std::string& problem() const { return problem_; }

 private:
  Broker& broker_;
  std::string problem_;
  Reminder trouble_;
  bool was_ready_ = false;
};

}  // namespace rollq
