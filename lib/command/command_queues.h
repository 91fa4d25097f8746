// Commands wait on the broker's disk, in one queue for each class, demand and priority. A queue's
// subject says all of that, so nobody has to keep it listed. Calls throw UnavailableError.
#pragma once

#include "lib/broker/broker.h"
#include "schema/command_generated.h"
#include "schema/queue_generated.h"

namespace rollq {

wire::QueueT queue_of(const wire::CommandT& command);
bool holds_commands(const wire::QueueT& queue);

/// Makes its consumer, if that is not there.
void open_command_queue(Broker& broker, const wire::QueueT& queue);

/// Stores it, and tells workers.
void queue_command(Broker& broker, const wire::CommandT& command);

/// A worker drops one that has ended, so this is only for one that no worker may ever come for.
void unqueue_command(Broker& broker, const wire::CommandT& command);

/// Whether a command waits there that has not been handed out.
bool has_waiting_command(Broker& broker, const wire::QueueT& queue);

/// The queues in which a command waits or runs.
std::vector<wire::QueueT> busy_command_queues(Broker& broker);

}  // namespace rollq
