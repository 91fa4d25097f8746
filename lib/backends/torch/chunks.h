// Work on many rows, split so that the number of threads cannot change the result.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/thread_pool.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "lib/backends/torch/staged_batch.h"

namespace rollq::nn {

/// Some units of a staged batch.
using Chunk = std::span<const std::uint32_t>;

class Chunks {
 public:
  /// A GPU takes large chunks, from the calling thread.
  Chunks(const ModelSpec& spec, c10::Device device, int threads);

  /// The rows of a full one.
  std::int64_t rows() const { return chunk_rows_; }

  /// In their order.
  std::vector<Chunk> split(Chunk units, const StagedBatch& batch) const;

  /// Calls `work` for each number below `total`, from several threads at once. Returns, or throws
  /// the first one's error, only when all have ended.
  void for_each(std::size_t total, const std::function<void(std::size_t)>& work);

 private:
  std::int64_t chunk_rows_;
  c10::ThreadPool helpers_;
};

}  // namespace rollq::nn
