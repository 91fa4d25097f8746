#include "lib/backends/torch/async_readback.h"

#include <algorithm>
#include <utility>

#include "lib/backends/torch/device.h"
#include "lib/backends/torch/models.h"

namespace rollq::nn {
namespace {

thread_local DeviceUse use_of_thread;

/// The kind of event that knows its time.
constexpr auto kTimed = c10::EventFlag::BACKEND_DEFAULT;

}  // namespace

DeviceUse device_use() { return use_of_thread; }

AsyncReadback::AsyncReadback(at::Device device, int devices)
    : device_(device),
      devices_(devices),
      began_(device.type(), kTimed),
      ended_(device.type(), kTimed) {}

void AsyncReadback::begin() {
  if (!std::exchange(has_begun_, true) && device_.is_cuda()) began_.record(current_stream(device_));
}

at::Tensor AsyncReadback::bring_back(const at::Tensor& tensor) const {
  if (device_.is_cpu()) return tensor.clone(at::MemoryFormat::Contiguous);
  return host_buffer(tensor.sizes(), tensor.scalar_type(), device_)
      .copy_(tensor.contiguous(), /*non_blocking=*/true);
}

void AsyncReadback::deliver(const at::Tensor& numbers, std::span<float> out) {
  scatter(numbers, {}, out);
}

void AsyncReadback::scatter(const at::Tensor& numbers, std::vector<std::int64_t> rows,
                            std::span<float> out, std::int64_t first) {
  Delivery delivery{bring_back(numbers), std::move(rows), out, first};
  const std::lock_guard lock(mutex_);
  deliveries_.push_back(std::move(delivery));
}

void AsyncReadback::Delivery::make() const {
  const auto* from = numbers.data_ptr<float>();
  if (rows.empty()) {
    std::copy_n(from, out.size(), out.begin());
    return;
  }
  const std::int64_t width = numbers.numel() / std::ssize(rows);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    const std::int64_t at = (rows[i] - first) * width;
    if (at >= 0 && at < std::ssize(out)) std::copy_n(from + i * width, width, &out[at]);
  }
}

void AsyncReadback::end() {
  begin();
  if (!std::exchange(has_ended_, true) && device_.is_cuda()) ended_.record(current_stream(device_));
}

void AsyncReadback::wait() {
  const std::vector<Delivery> deliveries = std::exchange(deliveries_, {});
  end();
  has_begun_ = has_ended_ = false;
  ++use_of_thread.waits;
  if (device_.is_cuda()) {
    ended_.synchronize();
    use_of_thread.seconds += devices_ * began_.elapsedTime(ended_) / 1000;
  }
  for (const Delivery& delivery : deliveries) delivery.make();
}

}  // namespace rollq::nn
