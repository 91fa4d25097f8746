// Runs a background duty at intervals.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "lib/core/mailbox.h"

namespace rollq {

/// Does a duty on a thread of its own: at once, then after each `period` or when hurried.
/// Declare it after all that the duty uses, so that it stops first.
class Periodic {
 public:
  Periodic(Duration period, std::function<void()> duty)
      : thread_([this, period, duty = std::move(duty)] {
          while (!stopping_) {
            duty();
            bell_.wait_for(period);
          }
        }) {}

  Periodic(const Periodic&) = delete;
  Periodic& operator=(const Periodic&) = delete;
  ~Periodic() { stop(); }

  void hurry() { bell_.ring(); }

  /// Waits for a turn that has begun. No other follows.
  void stop() {
    stopping_ = true;
    bell_.ring();
    if (thread_.joinable()) thread_.join();
  }

 private:
  std::atomic<bool> stopping_ = false;
  Bell bell_;
  std::thread thread_;
};

}  // namespace rollq
