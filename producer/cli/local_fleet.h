// The private broker, learner and workers of a local run.
#pragma once

#include <list>

#include "lib/core/swept_folder.h"
#include "lib/job/job_settings.h"
#include "producer/cli/client.h"
#include "producer/cli/commands.h"
#include "producer/server/nats_server.h"

namespace rollq {

/// The flags of the processes that a local run needs.
struct LocalPlan {
  /// Empty for none.
  std::vector<std::string> learner;
  std::vector<std::vector<std::string>> workers;
};

/// Empty for a local run. Throws InputError for flags that do not go with that, or with each other.
std::optional<Profile> configured_broker(const Options& options);

/// Each confines this process to --cpus, so call it before any thread starts. Throws
/// UnavailableError if this machine cannot run the job. `jobs` is the most that may run at once.
LocalPlan plan_local_run(const JobSettings& settings, const Options& options, int jobs = 1);
LocalPlan plan_local_commands(const wire::RequirementsT& requirements, const Options& options);

/// A private broker with a learner and workers. None of them outlives it, or this process.
class LocalFleet {
 public:
  explicit LocalFleet(const LocalPlan& plan);
  LocalFleet(const LocalFleet&) = delete;
  LocalFleet& operator=(const LocalFleet&) = delete;
  ~LocalFleet();

  const Profile& profile() const { return profile_; }

  /// Starts again a learner or worker that was killed. Throws Error if anything else has ended.
  void tend();

  /// Whether some of its services have yet to join, for the few seconds that this may take.
  bool is_starting(Roster& roster);

 private:
  struct Service {
    std::string name;
    Command command;
    std::optional<ChildProcess> process;
  };

  void start(const std::string& program, const std::string& name, std::vector<std::string> flags);

  std::unique_ptr<SweptFolder> folder_ = std::make_unique<SweptFolder>();
  Profile profile_;
  std::optional<NatsServer> server_;
  std::list<Service> services_;
  Time started_ = Clock::now();
  std::optional<Time> joined_;
};

/// A client of the configured broker, or else of a private fleet that it starts and tends.
class RunLink {
 public:
  RunLink(const std::optional<Profile>& configured, const LocalPlan& plan, SignalWatch& signals,
          std::optional<Duration> wait_limit)
      : fleet_(configured ? nullptr : std::make_unique<LocalFleet>(plan)),
        client_(configured ? *configured : fleet_->profile(), signals, wait_limit) {
    if (!fleet_) return;
    client_.while_waiting = [this] { fleet_->tend(); };
    client_.is_starting = [this] { return fleet_->is_starting(client_.roster()); };
  }

  Client& client() { return client_; }

 private:
  std::unique_ptr<LocalFleet> fleet_;
  Client client_;
};

}  // namespace rollq
