// Observations that cross to a GPU on a stream of their own, while it learns from earlier ones.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <deque>
#include <mutex>
#include <optional>

#include "lib/core/columns.h"

namespace rollq::nn {

/// One thread may add while another takes.
class EarlyUploads {
 public:
  explicit EarlyUploads(at::Device device);

  void add(const Column& column);

  /// The column on the device, for the current stream; undefined if it was not added. Drops those
  /// that were added before it.
  at::Tensor take(const Column& column);

 private:
  struct Upload {
    /// Keeps its address from passing to another.
    Column column;
    at::Tensor tensor;
    c10::Event arrived;
  };

  at::Device device_;
  /// Only on a GPU.
  std::optional<c10::Stream> stream_;
  std::mutex mutex_;
  std::deque<Upload> uploads_;
};

}  // namespace rollq::nn
