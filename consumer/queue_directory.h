// The list of queues that a worker may pull from.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "lib/broker/broker.h"
#include "lib/core/periodic.h"
#include "schema/queue_generated.h"

namespace rollq {

/// Knows which queues there are: from notices at once, and from the broker's list every so often.
class QueueDirectory {
 public:
  /// They run on other threads, and must not block.
  struct Listeners {
    std::function<void()> changed;
    std::function<void(const std::string& queue)> has_work;
    std::function<void(const std::string& queue)> has_no_work;
  };

  QueueDirectory(Broker& broker, Listeners listeners);

  std::vector<wire::QueueT> queues();

 private:
  void on_notice(const Message& message);
  void check();
  void read_list();

  Broker& broker_;
  Listeners listeners_;
  BrokerWatch watch_;
  Reminder damage_;
  std::uint64_t listed_on_dial_ = 0;
  Time listed_;

  std::mutex mutex_;
  std::map<std::string, wire::QueueT> queues_;
  /// The queues that were heard of while the list was being read, which the list may show too old.
  /// A queue of commands stays here a round longer, since a study leaves it empty between one trial
  /// and the next.
  std::set<std::string> noticed_;
  std::set<std::string> lately_used_;

  Subscription notices_;
  Periodic checks_;
};

}  // namespace rollq
