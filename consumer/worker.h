// The worker's main loop.
#pragma once

#include <list>
#include <variant>

#include "consumer/commands/command_host.h"
#include "consumer/handler.h"
#include "consumer/lease.h"
#include "consumer/queue_directory.h"
#include "consumer/thread_pool.h"
#include "lib/broker/exec_policy.h"
#include "lib/broker/presence.h"

namespace rollq {

/// Pulls tasks that fit, runs each on a thread, and keeps their leases.
class Worker {
 public:
  /// The handlers and `commands` outlive the worker.
  Worker(Broker& broker, wire::PresenceT self, const std::string& exec, Handlers handlers,
         CommandHost& commands);

  /// Returns once it has been stopped or drained.
  void run();

  /// Any thread may call these. `stop` hands tasks back; `drain` finishes them first.
  void stop() { inbox_.post(StopAsked{}); }
  void drain() { inbox_.post(DrainAsked{}); }

  /// Whether, after `run`, a handler is still inside a step that cannot be interrupted. Its task
  /// has been handed back, but destroying the worker would wait for it.
  bool is_stuck() const { return !held_.empty(); }

  void say_farewell() { heartbeat_.stop(); }

 private:
  using Shared = std::shared_ptr<Lease>;
  struct WorkNotice {
    std::string queue;
    bool has_work = true;
  };
  struct QueuesChanged {};
  struct StopNotice {};
  struct Withdrawal {
    std::string copy;
  };
  struct Computed {
    Shared task;
  };
  struct Answered {
    Shared task;
  };
  struct StopAsked {};
  struct DrainAsked {};
  using Event = std::variant<Message, WorkNotice, QueuesChanged, StopNotice, Withdrawal, Computed,
                             Answered, StopAsked, DrainAsked>;

  void handle(Event& event);
  void on_delivery(const Message& message);
  Shared hold(const Message& delivery, const Receipt& receipt);
  void start(const Shared& task);
  void withdraw(std::string copy);
  void update_queues();
  void begin_leaving(bool hand_back);
  void end_lost_pulls();
  void send_pulls();
  void keep_house();
  wire::PresenceT describe();

  Broker& broker_;
  Handlers handlers_;
  CommandHost& commands_;
  wire::PresenceT self_;
  Scheduler scheduler_;
  Mailbox<Event> inbox_;
  std::string deliveries_subject_;

  std::list<Shared> held_;
  std::set<std::string> jobs_;
  std::set<std::string> command_queues_;
  /// A copy may still be in its queue when it is withdrawn.
  std::set<std::string> withdrawn_;
  std::size_t sending_ = 0;
  std::uint64_t pulled_on_dial_ = 0;
  Time renewed_;
  Time described_;
  std::optional<Time> give_up_at_;

  std::mutex description_mutex_;
  wire::PresenceT description_;

  ThreadPool threads_;
  QueueDirectory directory_;
  ExecPolicy exec_;
  Heartbeat heartbeat_;
  Subscription deliveries_;
  Subscription work_notices_;
  Subscription withdrawals_;
  Subscription stop_notices_;
  Subscription drain_notices_;
};

}  // namespace rollq
