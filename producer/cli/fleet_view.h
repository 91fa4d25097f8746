// The fleet as people see it.
#pragma once

#include "producer/cli/client.h"

namespace rollq {

/// What `rollq workers` prints.
Output fleet_output(Client& client);

}  // namespace rollq
