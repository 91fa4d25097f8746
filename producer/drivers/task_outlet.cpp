#include "producer/drivers/task_outlet.h"

#include "lib/broker/results.h"
#include "lib/core/wire.h"
#include "schema/task_generated.h"

namespace rollq {

TaskOutlet::TaskOutlet(Broker& broker, QueueOwner owner, int generation)
    : broker_(broker),
      owner_(std::move(owner)),
      token_(fmt::format("{}_{}_{}", owner_.job, owner_.epoch, generation)),
      inputs_(BlobStore::of_inputs(broker, owner_.job, owner_.epoch)) {}

void TaskOutlet::list(const action::ListQueue& wanted) {
  wire::QueueT queue;
  queue.name = fmt::format("{}_{}", token_, wanted.queue);
  queue.job = owner_.job;
  queue.job_name = owner_.job_name;
  queue.epoch = owner_.epoch;
  queue.priority = owner_.priority;
  queue.requirements = boxed(wanted.requirements);
  queue.barred = wanted.barred;
  queue.by_invitation = wanted.invited.has_value();
  queue.invited = wanted.invited.value_or(std::vector<std::string>());
  if (queues_.contains(wanted.queue)) {
    list_queue(broker_, queue);
  } else {
    most_running_ = open_queue(broker_, queue);
  }
  queues_[wanted.queue] = std::move(queue);
}

void TaskOutlet::close(const action::CloseQueue& wanted) {
  const auto queue = queues_.find(wanted.queue);
  if (queue == queues_.end()) return;
  close_queue(broker_, queue->second);
  queues_.erase(queue);
}

void TaskOutlet::upload(const wire::BlobRefT& ref, ByteView content,
                        std::weak_ptr<const void> holder) {
  if (!uploaded_.contains(ref.hash)) inputs_.put(ref, content);
  uploaded_[ref.hash].insert(std::move(holder));
}

bool TaskOutlet::take_copy(const SharedBlob& blob, int copies) {
  Carried& carried = carried_[blob->ref.hash];
  carried.blob = blob;
  if (uploaded_.contains(blob->ref.hash) || carried.copies >= copies) return false;
  ++carried.copies;
  return true;
}

void TaskOutlet::publish(const action::Publish& wanted, bool wake, int copies) {
  if (!queues_.contains(wanted.queue)) return;
  const TaskOrder& order = *wanted.task;
  wire::TaskT task;
  task.job = owner_.job;
  task.epoch = owner_.epoch;
  task.id = order.id;
  task.attempt = wanted.attempt;
  task.kind = order.kind;
  task.results = token_;

  std::size_t room = broker_.bulk().part_size();
  const auto fits = [&](const Bytes& content) {
    if (content.size() > room) return false;
    room -= content.size();
    return true;
  };
  if (fits(order.payload)) {
    task.payload = order.payload;
  } else {
    task.payload_blob = boxed(blob_ref(order.payload));
    upload(*task.payload_blob, order.payload, wanted.task);
  }
  for (const SharedBlob& blob : order.blobs) {
    task.blobs.push_back(boxed(blob->ref));
    if (!order.carries_blobs || !fits(blob->content)) {
      upload(blob->ref, blob->content, wanted.task);
    } else if (take_copy(blob, copies)) {
      task.blobs.back()->content = blob->content;
    } else {
      // Waiting would cost the round trip that carrying saved. A task that finds the blob missing
      // comes back, and its next attempt waits.
      if (wanted.attempt == 1 && !uploaded_.contains(blob->ref.hash)) {
        inputs_.put_soon(blob->ref, blob->content);
        uploaded_.try_emplace(blob->ref.hash);
      }
      // A small one is worth keeping between tasks.
      upload(blob->ref, blob->content, blob);
    }
  }
  publish_task(broker_, queues_.at(wanted.queue), encode(std::move(task)), wake);
}

void TaskOutlet::remove_unused_blobs() {
  std::erase_if(carried_, [](const auto& entry) { return entry.second.blob.expired(); });
  for (auto entry = uploaded_.begin(); entry != uploaded_.end();) {
    std::erase_if(entry->second, [](const auto& holder) { return holder.expired(); });
    if (entry->second.empty()) inputs_.remove(entry->first);
    entry = entry->second.empty() ? uploaded_.erase(entry) : std::next(entry);
  }
}

std::optional<std::vector<event::QueueEmpty>> TaskOutlet::inspect() {
  const Time start = Clock::now();
  std::vector<event::QueueEmpty> empty;
  for (const auto& [name, queue] : queues_) {
    const std::optional<ConsumerLevel> level = queue_level(broker_, queue);
    if (!level || (level->held == 0 && !is_listed(broker_, queue))) return std::nullopt;
    if (level->waiting == 0) empty.push_back({name, start, level->held == 0});
  }
  // Read last, since a worker stores its result before it lets go of its task.
  const auto results = consumer_level(broker_.bulk(), broker_.names().results, token_);
  if (!results) return std::nullopt;
  for (event::QueueEmpty& queue : empty) queue.idle &= results->waiting + results->held == 0;
  return empty;
}

void TaskOutlet::close() {
  for (const auto& [name, queue] : queues_) close_queue(broker_, queue);
  close_results(broker_, token_);
  inputs_.clear();
}

}  // namespace rollq
