#include "lib/broker/queues.h"

#include <set>

#include "lib/broker/blobs.h"
#include "lib/broker/results.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

std::string task_subject(const Names& names, const wire::QueueT& queue) {
  return names.tasks.subject(fmt::format("{}.{}", queue.requirements->resource_class, queue.name));
}

}  // namespace

std::int64_t open_queue(Broker& broker, const wire::QueueT& queue) {
  const Names& names = broker.names();
  const std::int64_t most_held = add_consumer(broker.control(), names.tasks, queue.name,
                                              task_subject(names, queue), broker.timing().lease);
  list_queue(broker, queue);
  return most_held;
}

void list_queue(Broker& broker, const wire::QueueT& queue) {
  const Bytes listing = encode(queue);
  store(broker.control(), broker.names().queues.subject(queue.name), listing);
  broker.control().publish(broker.names().queue_notice(), listing);
}

void close_queue(Broker& broker, wire::QueueT queue) {
  const Names& names = broker.names();
  delete_consumer(broker.control(), names.tasks, queue.name);
  purge(broker.control(), names.tasks, task_subject(names, queue));
  purge(broker.control(), names.queues, names.queues.subject(queue.name));
  queue.closed = true;
  broker.control().publish(names.queue_notice(), encode(std::move(queue)));
}

void publish_task(Broker& broker, const wire::QueueT& queue, ByteView task, bool wake) {
  // The broker's own confirmation serves as the notice, so it cannot overtake the task.
  broker.bulk().publish(task_subject(broker.names(), queue), task,
                        wake ? broker.names().work_notice(queue.name) : "");
}

std::optional<ConsumerLevel> queue_level(Broker& broker, const wire::QueueT& queue) {
  return consumer_level(broker.bulk(), broker.names().tasks, queue.name);
}

void withdraw_copy(Broker& broker, const std::string& copy) {
  broker.control().publish(broker.names().withdrawal_notice(), bytes_of(copy));
}

std::string name_of_copy(const std::string& token, std::int64_t task, int attempt) {
  return fmt::format("{} {} {}", token, task, attempt);
}

bool is_listed(Broker& broker, const wire::QueueT& queue) {
  const Stream& stream = broker.names().queues;
  return found(ask_for_last(broker.control(), stream, stream.subject(queue.name)).get())
      .has_value();
}

wire::QueueT decode_queue(ByteView bytes) {
  auto queue = decode<wire::QueueT>(bytes);
  if (!is_word(queue.name) || !is_word(queue.job) || !is_word(queue.requirements->resource_class)) {
    throw FormatError("damaged queue listing: its name, job and class must each be one word");
  }
  return queue;
}

std::vector<wire::QueueT> listed_queues(Broker& broker,
                                        const std::function<void(const std::string&)>& damaged) {
  const Stream& stream = broker.names().queues;
  std::vector<wire::QueueT> queues;
  // A worker may be there before anyone has made the stream.
  if (stream_state(broker.control(), stream).value_or(StreamState()).messages == 0) return queues;
  std::uint64_t after = 0;
  while (const auto message = read_next(broker.control(), stream, stream.subject("*"), after)) {
    after = message->sequence;
    try {
      queues.push_back(decode_queue(message->data));
    } catch (const FormatError& error) {
      damaged(error.what());
    }
  }
  return queues;
}

std::string results_token(const std::string& queue) { return queue.substr(0, queue.rfind('_')); }

void clear_epochs(Broker& broker, const std::string& job, std::int64_t epoch) {
  std::set<std::string> tokens;
  for (const wire::QueueT& queue : listed_queues(broker, [](const std::string&) {})) {
    if (queue.job != job || queue.epoch > epoch) continue;
    // The listing goes last, so that whoever comes after a crash here finds the rest by it.
    if (const std::string token = results_token(queue.name); tokens.insert(token).second) {
      close_results(broker, token);
      BlobStore::of_inputs(broker, job, queue.epoch).clear();
    }
    close_queue(broker, queue);
  }
}

}  // namespace rollq
