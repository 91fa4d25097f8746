#include "lib/command/command_queues.h"

#include <sstream>

#include "lib/broker/jetstream.h"
#include "lib/broker/placement.h"
#include "lib/broker/subjects.h"
#include "lib/command/command_settings.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

std::string shape_of(const wire::QueueT& queue) {
  const wire::RequirementsT& needs = *queue.requirements;
  return fmt::format("{}.{}.{}.{}", needs.resource_class, needs.demand.millicpus(),
                     needs.demand.milligpus(), queue.priority);
}

std::optional<wire::QueueT> queue_of_shape(std::string shape) {
  std::ranges::replace(shape, '.', ' ');
  wire::CommandT like;
  int millicpus = 0;
  int milligpus = 0;
  if (!(std::istringstream(shape) >> like.resource_class >> millicpus >> milligpus >>
        like.priority)) {
    return std::nullopt;
  }
  like.demand = {millicpus, milligpus};
  return queue_of(like);
}

}  // namespace

wire::QueueT queue_of(const wire::CommandT& command) {
  constexpr std::size_t kHashDigits = 16;
  wire::QueueT queue;
  queue.job = queue.job_name = "commands";
  queue.priority = command.priority;
  queue.requirements = boxed(requirements_of(command));
  queue.name = "commands_" + content_hash(bytes_of(shape_of(queue))).substr(0, kHashDigits);
  return queue;
}

bool holds_commands(const wire::QueueT& queue) {
  return holds(queue.requirements->capabilities, capability::kCommand);
}

void open_command_queue(Broker& broker, const wire::QueueT& queue) {
  const Stream& stream = broker.names().commands;
  // One that is there may have another lease, which an old server would refuse to change.
  if (consumer_level(broker.control(), stream, queue.name)) return;
  add_consumer(broker.control(), stream, queue.name, stream.subject(shape_of(queue)),
               broker.timing().lease);
}

void queue_command(Broker& broker, const wire::CommandT& command) {
  const wire::QueueT queue = queue_of(command);
  const Names& names = broker.names();
  if (!stored_as(broker.control()
                     .request(names.commands.subject(shape_of(queue)), encode(command))
                     .get())) {
    throw BrokerRefused(fmt::format("{} such commands are waiting, which is the limit",
                                    with_commas(kMaxQueueLength)));
  }
  broker.control().publish(names.queue_notice(), encode(queue));
}

void unqueue_command(Broker& broker, const wire::CommandT& command) {
  const Stream& stream = broker.names().commands;
  const std::string subject = stream.subject(shape_of(queue_of(command)));
  std::uint64_t after = 0;
  while (const auto message = read_next(broker.control(), stream, subject, after)) {
    after = message->sequence;
    const auto queued = decode<wire::CommandT>(message->data);
    if (queued.job == command.job && queued.task == command.task) {
      return delete_soon(broker.control(), stream, after);
    }
  }
}

bool has_waiting_command(Broker& broker, const wire::QueueT& queue) {
  const auto level = consumer_level(broker.control(), broker.names().commands, queue.name);
  return level && level->waiting > 0;
}

std::vector<wire::QueueT> busy_command_queues(Broker& broker) {
  const Stream& stream = broker.names().commands;
  std::vector<wire::QueueT> queues;
  for (const std::string& subject : subjects_in(broker.control(), stream)) {
    if (auto queue = queue_of_shape(subject.substr(stream.root.size()))) {
      queues.push_back(std::move(*queue));
    }
  }
  return queues;
}

}  // namespace rollq
