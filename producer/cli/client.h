// The link from a `rollq` command to the broker, which waits out loud.
#pragma once

#include "lib/broker/job_store.h"
#include "lib/broker/presence.h"
#include "lib/core/awake_clock.h"
#include "lib/core/error.h"
#include "lib/core/signals.h"
#include "producer/cli/commands.h"

namespace rollq {

/// The person stopped a command that had nothing left to save.
class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// --wait-limit has passed.
class WaitedTooLong : public UnavailableError {
 public:
  using UnavailableError::UnavailableError;
};

/// The signals that stop a command. Make it before any thread.
class StopSignals : public SignalWatch {
 public:
  StopSignals() : SignalWatch({SIGINT, SIGTERM, SIGHUP}) {}
};

/// How long a command waits for the broker or for a place to run, unless --wait-limit says.
enum class Patience : std::uint8_t { brief, endless };

/// Throws InputError. Empty for no limit.
std::optional<Duration> wait_limit_of(const Options& options, Patience patience);

/// The broker of the flags or the environment. Throws UnavailableError if there is none.
Profile required_profile(const Options& options);

/// The flags that lead another command to the same broker, without any password. For a local run,
/// those that give it the same part of the machine.
std::string flags_for_broker(const Options& options, const std::optional<Profile>& profile);

/// A command's link to the broker, which waits aloud.
class Client {
 public:
  Client(const Profile& profile, SignalWatch& signals, std::optional<Duration> wait_limit);

  Broker& broker() { return broker_; }
  JobSubmitter& submitter() { return submitter_; }
  Roster& roster() { return roster_; }

  /// Runs `work` until the broker lets it through. Throws WaitedTooLong or Interrupted.
  void patiently(const std::function<void()>& work);

  /// Says why a command cannot go on. Throws WaitedTooLong if that has lasted too long.
  void blocked(const std::string& reason);
  void unblocked();

  /// The job with that id, or else the only one with that name. Throws InputError.
  JobEntry find_job(const std::string& id_or_name);

  /// Makes `pause` end when that job's records change.
  void listen_to(const std::string& job);

  /// For up to half a heartbeat.
  void pause();
  /// Ends a pause, from any thread.
  void wake() { bell_.ring(); }

  /// Throws Interrupted if there have been more signals than `forgive_signal` has excused.
  void throw_if_interrupted() const;
  bool is_interrupted() const { return signals_.stop_requests() > forgiven_; }
  void forgive_signal() { ++forgiven_; }
  bool heard_ctrl_c() const { return ctrl_c_; }

  /// To follow a command that a message advises: flags_for_broker.
  std::string flags;

  /// Whether its own learner and workers have only just been started, which explains any wait.
  std::function<bool()> is_starting = [] { return false; };

  /// Runs at each turn of any wait.
  std::function<void()> while_waiting = [] {};

 private:
  /// With what fills the broker, if that is the reason.
  std::string in_full(const std::string& reason);

  SignalWatch& signals_;
  std::optional<Duration> wait_limit_;
  Broker broker_;
  JobSubmitter submitter_{broker_};
  Roster roster_;
  Bell bell_;
  Reminder reminder_;
  std::optional<AwakeClock> blocked_;
  std::string storage_;
  Time storage_seen_;
  int forgiven_ = 0;
  std::atomic<bool> ctrl_c_ = false;
  SignalWatch::Listener listener_;
  std::optional<Subscription> notices_;
};

/// All that a command needs in order to talk to a configured broker.
struct RemoteClient {
  RemoteClient(const Options& options, Patience patience);

  StopSignals signals;
  Client client;
};

}  // namespace rollq
