// Publishes a driver's tasks, and uploads the blobs that they name.
#pragma once

#include <map>
#include <set>

#include "lib/broker/blobs.h"
#include "lib/broker/queues.h"
#include "producer/drivers/driver.h"

namespace rollq {

/// Whose queues they are.
struct QueueOwner {
  std::string job;
  std::string job_name;
  std::int64_t epoch = 0;
  int priority = 0;
};

/// One set of a driver's queues in the broker, with the blobs that their tasks name. A broker that
/// loses its memory gets a new set. Each call throws UnavailableError, and can be repeated.
class TaskOutlet {
 public:
  /// `generation` differs from that of each earlier set of the same epoch.
  TaskOutlet(Broker& broker, QueueOwner owner, int generation);

  /// Under which results come back.
  const std::string& token() const { return token_; }

  /// The most tasks of one queue that the broker lets run at once.
  std::int64_t most_running() const { return most_running_; }

  void list(const action::ListQueue& wanted);
  void close(const action::CloseQueue& wanted);
  /// A blob travels inside at most `copies` tasks. Later ones only name it. A task for a queue
  /// that could not be opened is dropped.
  void publish(const action::Publish& wanted, bool wake, int copies);

  /// The next task that names it uploads it again.
  void forget_blob(const std::string& hash) { uploaded_.erase(hash); }
  void remove_unused_blobs();

  /// The queues in which nothing waits. Empty if the broker has lost any part of this set.
  std::optional<std::vector<event::QueueEmpty>> inspect();

  void close();

 private:
  struct Carried {
    std::weak_ptr<const Blob> blob;
    int copies = 0;
  };

  /// Counts the copy, if one more task may carry it.
  bool take_copy(const SharedBlob& blob, int copies);
  /// The blob stays for as long as `holder` lives.
  void upload(const wire::BlobRefT& ref, ByteView content, std::weak_ptr<const void> holder);

  Broker& broker_;
  QueueOwner owner_;
  std::string token_;
  BlobStore inputs_;
  std::int64_t most_running_ = kMaxQueueLength;
  std::map<std::string, wire::QueueT> queues_;
  std::map<std::string, std::set<std::weak_ptr<const void>, std::owner_less<>>> uploaded_;
  std::map<std::string, Carried> carried_;
};

}  // namespace rollq
