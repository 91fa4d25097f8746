// Which worker holds each pinned lane, and which should.
#pragma once

#include "producer/drivers/worker_stats.h"

namespace rollq {

class LaneShares {
 public:
  /// Keeps the references.
  LaneShares(const WorkerStats& worker_stats, const Pipeline& pipeline);

  std::size_t lanes() const { return owners_.size(); }
  std::size_t lane_of(std::int64_t task) const { return static_cast<std::size_t>(task) % lanes(); }
  std::int64_t turn_of(std::int64_t task) const { return task / std::ssize(owners_); }

  /// Empty if nobody holds it.
  const std::string& owner(std::size_t lane) const { return owners_[lane]; }
  int held_by(const std::string& worker) const;
  /// How many tasks those with lanes can run at once.
  int slots_in_use() const;

  /// Between two of the lane's tasks: gives it to a worker if nobody holds it, or to another who
  /// would clearly finish it sooner.
  void place(std::size_t lane);

  /// Returns how many it held.
  int take_from(const std::string& worker);

  /// The pace of the fastest worker that is there and not set aside, if any has been timed.
  std::optional<double> best_pace() const;

 private:
  /// Seconds for one turn of all lanes, as far as a worker with so many of them decides it.
  double turn_seconds(const WorkerStats::Member& member, int lanes) const;
  int held_in_set(const std::string& worker, std::size_t lane) const;
  bool is_worth_moving(std::size_t lane, const std::string& to) const;

  const WorkerStats& worker_stats_;
  const Pipeline& pipeline_;
  std::vector<std::string> owners_;
  std::map<std::string, int> held_;
};

}  // namespace rollq
