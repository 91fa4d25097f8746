// What a driver knows of the workers that can run one kind of its tasks.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/broker/timing.h"
#include "producer/drivers/driver.h"
#include "producer/drivers/pipeline.h"

namespace rollq {

class WorkerStats {
 public:
  struct Member {
    std::string name;
    /// How many tasks it can run at once; 0 if it is not there.
    int slots = 0;
    /// From taking a task to its result's arrival, for the last few.
    std::vector<double> times;
    /// The median of those.
    std::optional<double> pace;
    /// It would hold batches up, so it gets only spare copies.
    std::optional<Time> late_since;
    /// It has never answered, and is taking long to start, while another worker is not.
    bool hangs = false;
    /// It has done a task of another kind for this job, so it does not hang while starting.
    bool has_started = false;
    /// The error that set it aside for this job.
    std::string failure;
    Time heard;

    bool is_trusted() const { return slots > 0 && failure.empty(); }
    bool is_on_time() const { return is_trusted() && !late_since && !hangs; }
  };

  WorkerStats(wire::RequirementsT requirements, const Timing& timing);

  void see(const event::Fleet& fleet, Time now);

  /// Decides who hangs: those on whom a task of `job` has made no step within `patience` seconds.
  void find_hanging(const std::string& job, double patience);
  bool any_hangs() const { return any_hangs_; }
  void note_start(const std::string& id);

  /// A worker may take a task before its first heartbeat is heard.
  Member& meet(const std::string& id, const std::string& name, Time now);
  void time(Member& member, double seconds);
  void forget_times(const std::string& id);

  /// One of its tasks is overdue. If it has never answered, it is late until it does.
  void suspect(const std::string& id, Time now);

  /// Decides who is late: those without whom batches would come sooner.
  void judge(const Pipeline& pipeline, Time now);

  const Member* find(const std::string& id) const;
  const std::map<std::string, Member>& members() const { return members_; }
  const wire::RequirementsT& requirements() const { return requirements_; }
  const event::Fleet& fleet() const { return fleet_; }

  /// Whether it has surely stopped sending heartbeats. A draining worker has not.
  bool is_gone(const std::string& id, Time now) const;

  /// The mean pace of those on time; empty until one has answered.
  std::optional<double> usual_pace() const { return usual_pace_; }

  /// The longest that a message to one of those on time, and its answer, have lately taken.
  Duration slowest_round_trip() const;

  /// Takes back the failure that set it aside.
  void pardon(const std::string& id);

  std::vector<std::string> late() const;
  std::vector<std::string> barred() const;

 private:
  wire::RequirementsT requirements_;
  Timing timing_;
  event::Fleet fleet_;
  std::map<std::string, Member> members_;
  std::optional<double> usual_pace_;
  bool any_hangs_ = false;
};

}  // namespace rollq
