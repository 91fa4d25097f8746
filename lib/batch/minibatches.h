// Splits a batch into shuffled minibatches.
#pragma once

#include <span>
#include <vector>

#include "lib/core/random.h"

namespace rollq {

/// Shuffles `items`, as the job's seed and the number of its update decide, and splits them evenly
/// into as few parts of at most `most` as will do.
template <class T>
std::vector<std::span<const T>> minibatches_of(std::vector<T>& items, std::size_t most,
                                               std::uint64_t seed, std::uint64_t update) {
  RandomStream(derive_key(seed, Purpose::shuffle, update)).shuffle(std::span(items));
  const std::size_t count = (items.size() + most - 1) / most;
  std::vector<std::span<const T>> parts;
  parts.reserve(count);
  for (std::size_t part = 0; part < count; ++part) {
    parts.emplace_back(items.data() + items.size() * part / count,
                       items.data() + items.size() * (part + 1) / count);
  }
  return parts;
}

}  // namespace rollq
