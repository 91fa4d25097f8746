// What takes up the broker's disk, for people.
#pragma once

#include "lib/broker/broker.h"

namespace rollq {

/// Sentences that name the largest jobs and how to remove them, with `flags` after each command.
/// Empty if the broker does not answer.
std::string what_fills(Broker& broker, const std::string& flags);

}  // namespace rollq
