#include "lib/backends/torch/chunks.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <limits>
#include <vector>

#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

/// On a CPU this decides the order of sums. A chunk has enough rows to pay for building and walking
/// an autograd graph, and few enough images to stay in the cache, or in a GPU's memory.
std::int64_t rows_in_chunk(const ModelSpec& spec, c10::Device device) {
  const bool images = spec.input().bytes || spec.input().has_convolutions();
  if (device.is_cpu()) return images ? 128 : 1024;
  return images ? 2048 : std::numeric_limits<std::int64_t>::max();
}

}  // namespace

Chunks::Chunks(const ModelSpec& spec, c10::Device device, int threads)
    : chunk_rows_(rows_in_chunk(spec, device)),
      helpers_(device.is_cpu() ? std::max(threads - 1, 0) : 0, /*numa_node_id=*/-1,
               use_serial_kernels) {}

std::vector<Chunk> Chunks::split(Chunk units, const StagedBatch& batch) const {
  std::vector<Chunk> chunks;
  while (!units.empty()) {
    std::size_t count = 0;
    for (std::int64_t rows = 0; count < units.size() && rows < chunk_rows_; ++count) {
      rows += batch.rows_in(units[count]);
    }
    chunks.push_back(units.first(count));
    units = units.subspan(count);
  }
  return chunks;
}

void Chunks::for_each(std::size_t total, const std::function<void(std::size_t)>& work) {
  std::vector<std::exception_ptr> errors(total);
  std::atomic<std::size_t> next = 0;
  const auto take_chunks = [&] {
    for (std::size_t index = next++; index < total; index = next++) {
      try {
        work(index);
      } catch (...) {
        errors[index] = std::current_exception();
      }
    }
  };
  for (std::size_t i = 1; i < std::min(total, helpers_.size() + 1); ++i) helpers_.run(take_chunks);
  take_chunks();
  helpers_.waitWorkComplete();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace rollq::nn
