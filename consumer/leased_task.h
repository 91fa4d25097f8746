// A rollout, evaluation or description in a worker.
#pragma once

#include "consumer/handler.h"
#include "consumer/lease.h"
#include "schema/result_generated.h"

namespace rollq {

/// A task that a driver published, and that is answered by one result.
class LeasedTask : public Lease, private TaskContext {
 public:
  /// `signature` is a result with only the worker's own fields set.
  /// Throws FormatError for a damaged task.
  LeasedTask(Broker& broker, const Message& delivery, std::string queue, wire::ResultT signature,
             const Handlers& handlers);

  void perform(const std::function<void()>& computed) override;
  Duration time_to_stop() const override { return broker_.timing().heartbeat(); }
  void abandon() override { answer(handed_back("the worker is stopping")); }
  void hear_of_closing() override { stop(false); }
  void hear_of_withdrawals(const std::set<std::string>& copies) override;

 private:
  /// Tells the driver, and runs it.
  wire::ResultT run();

  /// Stores the result and acknowledges the task, trying until that works or the task is stopped.
  void answer(wire::ResultT result);

  /// False if it has broken off, because the copy was withdrawn.
  bool send(Bytes result);
  void wait_for_uplink();

  wire::ResultT handed_back(const std::string& why) const;
  wire::ActivityT identity() const override;

  const wire::RequirementsT& requirements() const override;
  int gpu() const override;
  Bytes fetch(const wire::BlobRefT& blob) override;
  void progress() override;
  void rebuilt(std::int64_t steps, std::int64_t total) override;
  void pause(bool is_sign) override;

  wire::TaskT task_;
  wire::ResultT signature_;
  /// Null for an unknown kind.
  Handler* handler_ = nullptr;
  double fetch_seconds_ = 0;
  std::atomic<bool> is_withdrawn_ = false;
  std::atomic<std::int64_t> steps_to_rebuild_ = 0;
};

}  // namespace rollq
