#include "lib/backends/torch/early_uploads.h"

#include <c10/core/StreamGuard.h>

#include "lib/backends/torch/device.h"

namespace rollq::nn {

EarlyUploads::EarlyUploads(at::Device device) : device_(device) {
  if (device.is_cuda()) stream_ = side_stream(device);
}

void EarlyUploads::add(const Column& column) {
  const c10::OptionalStreamGuard on_stream(stream_);
  const at::Tensor buffer = host_buffer(column.shape(), scalar_type_of(column.dtype()), device_);
  std::ranges::copy(column.bytes(), static_cast<std::uint8_t*>(buffer.data_ptr()));
  Upload upload{column, send(buffer, device_), c10::Event(device_.type())};
  if (stream_) upload.arrived.record(*stream_);
  const std::lock_guard lock(mutex_);
  uploads_.push_back(std::move(upload));
}

at::Tensor EarlyUploads::take(const Column& column) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(uploads_, [&](const Upload& upload) {
    return upload.column.bytes().data() == column.bytes().data();
  });
  if (found == uploads_.end()) return {};
  at::Tensor tensor = found->tensor;
  if (stream_) {
    found->arrived.block(current_stream(device_));
    // Else its memory could go to the next upload while it is still being read.
    tensor.record_stream(current_stream(device_));
  }
  uploads_.erase(uploads_.begin(), found + 1);
  return tensor;
}

}  // namespace rollq::nn
