// Queues of tasks: a subject, its consumer, and the listing by which workers find it.
// Each call throws UnavailableError if the broker is away.
#pragma once

#include "lib/broker/broker.h"
#include "lib/broker/jetstream.h"
#include "schema/queue_generated.h"

namespace rollq {

/// Give each a name that was never used: sequence numbers start again in a rebuilt stream, and an
/// old acknowledgement must not remove a new task. Returns how many of its tasks may run at once.
std::int64_t open_queue(Broker& broker, const wire::QueueT& queue);

/// Replaces the listing, and tells workers.
void list_queue(Broker& broker, const wire::QueueT& queue);

/// Drops its tasks, and tells workers to stop those that they run.
void close_queue(Broker& broker, wire::QueueT queue);

/// Does not wait for the broker, so watch queue_level for tasks that never arrived. With `wake`,
/// workers that serve several queues hear of it once it is stored.
void publish_task(Broker& broker, const wire::QueueT& queue, ByteView task, bool wake);

/// Empty if the broker has lost the queue.
std::optional<ConsumerLevel> queue_level(Broker& broker, const wire::QueueT& queue);

/// Tells workers that nobody waits for this copy of a task any more.
void withdraw_copy(Broker& broker, const std::string& copy);

/// Tells a copy from all others. `token` is its task's `results`.
std::string name_of_copy(const std::string& token, std::int64_t task, int attempt);

bool is_listed(Broker& broker, const wire::QueueT& queue);

/// Throws FormatError unless it can be read and its names are safe in subjects.
wire::QueueT decode_queue(ByteView bytes);

/// All that are listed. Each that cannot be read goes to `damaged` instead.
std::vector<wire::QueueT> listed_queues(Broker& broker,
                                        const std::function<void(const std::string&)>& damaged);

/// The token under which the results of this queue's tasks come back. Queues whose names differ
/// only after the last underscore share one.
std::string results_token(const std::string& queue);

/// Removes the queues, results and inputs of the job's epochs up to and including `epoch`.
void clear_epochs(Broker& broker, const std::string& job, std::int64_t epoch);

}  // namespace rollq
