// A Python process that has imported PyTorch, and the objects that live in it.
//
// Starting one takes seconds and much memory. So all objects with the same files share a child,
// and another starts only when several threads want one at the same moment.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "lib/backends/python/shared_memory.h"
#include "lib/hosted/host_process.h"

namespace rollq::python {

/// A call throws InputError with the traceback of the user's exception, or EnvFault if the process
/// has died or hung. It is then lost, as it is if a TaskScope's pulse throws.
class Child {
 public:
  /// A child that only the holder may call.
  struct Lease {
    std::shared_ptr<Child> child;
    std::unique_lock<std::mutex> lock;

    Child* operator->() const { return child.get(); }
  };

  /// One with these files, a sealed bundle, that nobody is calling; or else a new one.
  static Lease idle_or_new(const Column& files);

  /// Names PyTorch's version and instructions, as arithmetic_of does.
  static std::string arithmetic(const Column& files);

  Child(std::string program, Column files);

  bool is_lost() const { return is_lost_; }
  /// Whether the calling thread's task would have started it.
  bool suits_task() const;
  std::mutex& mutex() { return mutex_; }

  /// Returns the last call's answer.
  Message call(std::vector<Message> calls);

  SharedMemory& memory() { return memory_; }
  /// Has it act on what is in its memory.
  void act();

  /// Any thread may call this, with no lease. The object goes with the next call.
  void close(std::uint64_t object);

 private:
  void order(char what);

  std::string program_;
  Column files_;
  SharedMemory memory_;
  HostProcess process_;
  std::string arithmetic_;
  std::atomic<bool> is_lost_ = false;
  std::mutex mutex_;
  std::mutex closed_mutex_;
  std::vector<std::uint64_t> closed_;
};

/// An object of python/rollq_modules/server.py. One thread uses it at a time.
class RemoteObject {
 public:
  /// `values` has its "kind", what that is made from, and the "threads" that it may use.
  RemoteObject(const Child::Lease& lease, Json values);
  RemoteObject(const RemoteObject&) = delete;
  RemoteObject& operator=(const RemoteObject&) = delete;
  ~RemoteObject() { child_->close(id_); }

  std::uint64_t id() const { return id_; }
  const std::shared_ptr<Child>& child() const { return child_; }

  /// The call goes with the next one that is not deferred, so its arrays must last until then.
  void defer(const char* method, Message message = {});

  /// Waits for its child if another thread has that.
  Message call(const char* method, Message message = {});

  /// Makes the deferred calls, for a caller who has the lease.
  Message flush();

  /// How many calls it has had.
  std::uint64_t calls() const { return calls_; }

 private:
  std::shared_ptr<Child> child_;
  std::uint64_t id_;
  int threads_;
  std::vector<Message> deferred_;
  std::uint64_t calls_ = 0;
};

}  // namespace rollq::python
