// What runs one kind of task.
#pragma once

#include <map>
#include <set>

#include "lib/core/bytes.h"
#include "schema/task_generated.h"

namespace rollq {

/// What a handler may ask of its worker while it runs one task.
class TaskContext {
 public:
  virtual ~TaskContext() = default;

  virtual const wire::RequirementsT& requirements() const = 0;

  /// The device that holds the task's share, or -1.
  virtual int gpu() const = 0;

  /// One of the task's blobs, checked against its hash.
  virtual Bytes fetch(const wire::BlobRefT& blob) = 0;

  /// Call after each step: it costs nanoseconds. It throws if the task is to stop.
  virtual void progress() = 0;

  /// Takes the place of `progress` after each of the `total` steps that rebuild a pinned lane.
  virtual void rebuilt(std::int64_t steps, std::int64_t total) = 0;

  /// Checks for a stop while it waits for other work than a step. With `is_sign`, that counts as
  /// progress.
  virtual void pause(bool is_sign) = 0;
};

/// Several threads call a handler at once.
class Handler {
 public:
  virtual ~Handler() = default;

  /// Returns the result's payload. Throwing UnavailableError hands the task back at no cost, and
  /// throwing anything else fails it.
  virtual Bytes run(const wire::TaskT& task, TaskContext& context) = 0;

  /// The results tokens of the queues that name this worker. What it keeps for others can go.
  virtual void keep_only(const std::set<std::string>& tokens) = 0;

  /// Comes often, with the jobs that it has worked for and that go on. No process may stay for
  /// another.
  virtual void keep_jobs(const std::set<std::string>& jobs) = 0;

  /// There is no work in sight: a time to let go of whatever is cached.
  virtual void rest() = 0;
};

/// By kind of task.
using Handlers = std::map<std::string, Handler*>;

}  // namespace rollq
