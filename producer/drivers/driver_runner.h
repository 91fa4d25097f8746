// Connects a driver to the broker.
#pragma once

#include <atomic>
#include <thread>

#include "lib/broker/presence.h"
#include "lib/broker/results.h"
#include "lib/core/mailbox.h"
#include "producer/drivers/task_outlet.h"

namespace rollq {

/// Gives a driver a thread, a clock and the broker. What it cannot do while the broker is away it
/// does later, and it starts the driver's queues anew if the broker has lost them.
class DriverRunner {
 public:
  /// They run on the runner's thread.
  struct Listeners {
    std::function<void(const std::string&)> say;
    std::function<void(const std::string&)> fail;
  };
  using Call = std::function<Actions(Time)>;

  /// From now until its destruction, reach `driver` only through `call`.
  DriverRunner(Broker& broker, Driver& driver, QueueOwner owner, Listeners listeners);
  DriverRunner(const DriverRunner&) = delete;
  DriverRunner& operator=(const DriverRunner&) = delete;
  /// Closes the queues, if the broker is there.
  ~DriverRunner();

  void call(Call work) { inbox_.post(std::move(work)); }

  /// At most a quarter of a heartbeat old.
  DriverStatus status();

 private:
  void run();
  void turn();
  void take(Actions actions);
  void tell(const Event& event);
  void receive(Event event);
  void refuse(const std::string& why);
  void use_broker(Time now);
  void open_outlet();
  void inspect_outlet();
  void flush();
  void list(const action::ListQueue& listing);
  void look_around(Time now);

  Broker& broker_;
  Driver& driver_;
  QueueOwner owner_;
  Listeners listeners_;
  Mailbox<Call> inbox_;
  Roster roster_;
  ResultInbox results_;

  std::unique_ptr<TaskOutlet> outlet_;
  int generations_ = 0;
  int copies_to_carry_ = 1;
  std::deque<Action> outbox_;
  std::uint64_t inspected_on_dial_ = 0;
  std::string broker_problem_;
  std::string last_refusal_;
  Time retry_at_;
  Time ticked_;
  Time looked_;
  Time last_result_;
  Time inspected_;

  std::mutex status_mutex_;
  DriverStatus status_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace rollq
