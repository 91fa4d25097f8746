// What decides which tasks to publish. A driver does no I/O and reads no clock, so any fault can be
// played to it; a DriverRunner does both for it.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "lib/core/bytes.h"
#include "lib/core/clock.h"
#include "lib/rollout/lane_history.h"
#include "schema/presence_generated.h"
#include "schema/result_generated.h"
#include "schema/started_generated.h"

namespace rollq {

/// It stays in the broker for as long as something here holds it.
struct Blob {
  wire::BlobRefT ref;
  Bytes content;
};
using SharedBlob = std::shared_ptr<const Blob>;

SharedBlob make_blob(Bytes content);

struct TaskOrder {
  /// Unique within the driver.
  std::int64_t id = 0;
  std::string kind;
  std::vector<SharedBlob> blobs;
  /// Whether its blobs are small, and go to few enough tasks, to travel inside them.
  bool carries_blobs = false;
  Bytes payload;
  /// Of a pinned lane. It joins the payload only for a worker that must rebuild the lane.
  LaneHistory history;
};

namespace event {

/// The broker holds nothing of this driver's: at the start, and after it lost its memory.
struct BrokerEmpty {};

/// Who has been heard lately. Until it is `complete`, an absence means nothing.
struct Fleet {
  std::vector<wire::PresenceT> members;
  bool complete = false;
};

/// Nothing that was published to the queue before `time` still waits there. If `idle`, none of it
/// is held by a worker either, and every result has been passed on.
struct QueueEmpty {
  std::string queue;
  Time time;
  bool idle = false;
};

/// The broker will not open one more queue, and this one was for invited workers alone. Its tasks
/// are dropped.
struct QueueRefused {
  std::string queue;
  std::string reason;
};

/// Comes every few milliseconds.
struct Tick {};

}  // namespace event

using Event = std::variant<event::BrokerEmpty, event::Fleet, event::QueueEmpty, event::QueueRefused,
                           event::Tick, wire::StartedT, wire::ResultT>;

namespace action {

/// Opens the queue, or changes who may pull from it. Its name holds letters and digits only.
struct ListQueue {
  std::string queue;
  wire::RequirementsT requirements;
  std::vector<std::string> barred;
  /// If set, it is for these workers alone.
  std::optional<std::vector<std::string>> invited;
};

/// Drops its tasks, and stops those that workers run. Its name cannot be used again.
struct CloseQueue {
  std::string queue;
};

struct Publish {
  std::string queue;
  std::shared_ptr<const TaskOrder> task;
  int attempt = 0;
};

/// Another copy of the task has been answered, so this one need not take up a thin link.
struct Withdraw {
  std::int64_t task = 0;
  int attempt = 0;
};

struct Say {
  std::string line;
};

/// The job cannot go on.
struct Fail {
  std::string error;
};

}  // namespace action

using Action = std::variant<action::ListQueue, action::CloseQueue, action::Publish,
                            action::Withdraw, action::Say, action::Fail>;
using Actions = std::vector<Action>;

struct DriverStatus {
  /// Why nothing is coming back; empty while it is.
  std::string waiting;
  /// Whether that is for want of any place to run.
  bool blocked = false;
  std::vector<std::string> notes;
  /// The workers that can run its tasks and are not set aside, and how many tasks they can run at
  /// once.
  int workers = 0;
  int slots = 0;
  /// What is taking long, though it makes progress.
  std::string working;
};

class Driver {
 public:
  virtual ~Driver() = default;
  virtual Actions on(const Event& event, Time now) = 0;
  virtual DriverStatus status(Time now) const = 0;
};

}  // namespace rollq
