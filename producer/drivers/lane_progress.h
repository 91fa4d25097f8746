// How far each worker has played each pinned lane, and so what it would have to rebuild.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace rollq {

/// A lane's turns are its tasks, counted from 0.
class LaneProgress {
 public:
  explicit LaneProgress(std::size_t lanes) : reached_(lanes) {}

  /// The worker has answered that turn, and keeps the environments as it left them.
  void reach(std::size_t lane, const std::string& worker, std::int64_t turn) {
    reached_[lane][worker] = turn;
  }

  /// How many earlier turns the worker must repeat before it can play `turn`. `kept` is the number
  /// of them in the lane's history.
  std::int64_t turns_behind(std::size_t lane, const std::string& worker, std::int64_t turn,
                            std::int64_t kept) const;

  /// Whether the worker can play that turn with no history.
  bool holds(std::size_t lane, const std::string& worker, std::int64_t turn) const;

  /// A worker that holds the lane for that turn, or nobody.
  std::string holder(std::size_t lane, std::int64_t turn) const;

  void forget(std::size_t lane, const std::string& worker) { reached_[lane].erase(worker); }
  void forget(const std::string& worker);
  void clear() { reached_.assign(reached_.size(), {}); }

 private:
  /// For each lane, the last turn that each worker has answered.
  std::vector<std::map<std::string, std::int64_t>> reached_;
};

}  // namespace rollq
