// One policy's replay at one moment.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lib/core/columns.h"

namespace rollq {

/// Cheap to make and to copy, since a batch never changes and so is shared.
struct SavedReplay {
  /// The batches that replay has ever taken are numbered from 0. These are the newest, in order.
  std::int64_t first_batch = 0;
  std::vector<std::shared_ptr<const Columns>> batches;
  /// What does change: counts and priorities.
  Columns state;
};

}  // namespace rollq
