// What the dashboard knows of a broker: the answers of `rollq status` and `rollq workers`.
#pragma once

#include "producer/cli/client.h"

namespace rollq {

struct ShownJob {
  /// As `rollq status --json` has it, with `kind` and `submitted`.
  Json data;
  std::uint64_t submission = 0;
  std::uint64_t revision = 0;
  bool has_ended = false;
  Time looked;
};

/// It never changes, so any thread may read it.
struct BrokerView {
  /// The overview lists no more jobs: first those that have not ended, and the newest of each.
  static constexpr std::size_t kMaxJobsListed = 1000;

  std::string broker;
  /// Why the broker cannot be read. The rest is then as it was at `time`.
  std::string problem = "dialling the broker";
  double time = 0;
  /// Whether some jobs have not been read yet.
  bool is_loading = false;
  std::map<std::string, std::shared_ptr<const ShownJob>> jobs;
  Json fleet = {{"workers", Json::array()}, {"learners", Json::array()}};
  Json queues = Json::array();
  std::string queues_problem;

  Json overview() const;
};

class DashboardFeed {
 public:
  /// The client must have a wait limit of zero.
  explicit DashboardFeed(Client& client);

  /// One thread calls it. Throws UnavailableError.
  void refresh();
  void note_problem(const std::string& problem);

  /// From any thread.
  std::shared_ptr<const BrokerView> view() const;

 private:
  void look_at_jobs(BrokerView& next);
  void show(BrokerView next);

  Client& client_;
  JobIndex index_;
  mutable std::mutex mutex_;
  std::shared_ptr<const BrokerView> view_;
};

}  // namespace rollq
