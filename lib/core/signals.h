// Handles signals on an ordinary thread.
#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <initializer_list>
#include <mutex>
#include <thread>

namespace rollq {

/// Takes the given signals on a thread of its own, where any code may run.
/// Make it before any other thread, since those must inherit its mask.
class SignalWatch {
 public:
  using Handler = std::function<void(int signal)>;

  /// Calls its handler for each signal for as long as it lives. One exists at a time.
  class Listener {
   public:
    Listener(SignalWatch& watch, Handler handler);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

   private:
    SignalWatch& watch_;
  };

  explicit SignalWatch(std::initializer_list<int> signals);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  /// How many of SIGINT, SIGTERM and SIGHUP have come, with or without a listener.
  int stop_requests() const { return stop_requests_; }

 private:
  void watch();

  sigset_t signals_{};
  std::atomic<int> stop_requests_ = 0;
  std::atomic<bool> closing_ = false;
  std::mutex mutex_;
  Handler handler_;
  std::thread thread_;
};

}  // namespace rollq
