#include "consumer/queue_directory.h"

#include "lib/broker/queues.h"
#include "lib/command/command_queues.h"
#include "lib/core/error.h"

namespace rollq {

QueueDirectory::QueueDirectory(Broker& broker, Listeners listeners)
    : broker_(broker),
      listeners_(std::move(listeners)),
      watch_(broker),
      damage_(broker.timing().reminder()),
      notices_(broker.control().subscribe(broker.names().queue_notice(),
                                          [this](const Message& message) { on_notice(message); })),
      checks_(broker.timing().heartbeat() / 2, [this] { check(); }) {}

std::vector<wire::QueueT> QueueDirectory::queues() {
  const std::lock_guard lock(mutex_);
  std::vector<wire::QueueT> all;
  all.reserve(queues_.size());
  for (const auto& [name, queue] : queues_) all.push_back(queue);
  return all;
}

void QueueDirectory::on_notice(const Message& message) {
  try {
    const wire::QueueT queue = decode_queue(message.data);
    const std::lock_guard lock(mutex_);
    noticed_.insert(queue.name);
    const bool is_known = queues_.contains(queue.name);
    if (queue.closed) {
      queues_.erase(queue.name);
    } else {
      queues_[queue.name] = queue;
    }
    // Each command brings a notice of its queue.
    if (!is_known || !holds_commands(queue)) listeners_.changed();
    if (!holds_commands(queue)) return;
    lately_used_.insert(queue.name);
    listeners_.has_work(queue.name);
  } catch (const FormatError& error) {
    say("refused a message: {}", error.what());
  }
}

void QueueDirectory::check() {
  try {
    watch_.attempt([&] {
      const std::uint64_t dial = broker_.control().dials();
      if (dial == listed_on_dial_ && Clock::now() - listed_ < broker_.timing().silence()) return;
      read_list();
      listed_on_dial_ = dial;
      listed_ = Clock::now();
    });
  } catch (const Error& error) {
    damage_.say(fmt::format("waiting: {}", error.what()));
  }
}

void QueueDirectory::read_list() {
  {
    const std::lock_guard lock(mutex_);
    noticed_ = std::exchange(lately_used_, {});
  }
  std::vector<wire::QueueT> listed = listed_queues(broker_, [&](const std::string& why) {
    damage_.say(fmt::format("refused a message: {}", why));
  });
  for (wire::QueueT& queue : busy_command_queues(broker_)) listed.push_back(std::move(queue));
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(queues_, [&](const auto& entry) { return !noticed_.contains(entry.first); });
    for (const wire::QueueT& queue : listed) {
      if (!noticed_.contains(queue.name)) queues_[queue.name] = queue;
    }
  }
  listeners_.changed();
  // A full worker cannot find this out by pulling, and a command may keep it full for days.
  for (const wire::QueueT& queue : listed) {
    if (holds_commands(queue) && !has_waiting_command(broker_, queue))
      listeners_.has_no_work(queue.name);
  }
}

}  // namespace rollq
