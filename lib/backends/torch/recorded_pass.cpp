#include "lib/backends/torch/recorded_pass.h"

#include <ATen/ops/cat.h>

#include <cstring>
#include <optional>

#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

/// A recording stops all threads for a while, and a number of rows may never come again.
constexpr std::int64_t kPlainPasses = 16;

}  // namespace

RecordedPass::RecordedPass(const Network& network, std::int64_t rows) : network_(network) {
  const InputSpec& input = network.spec().input();
  const std::int64_t frame = input.size / input.frames;
  stacks_ = network.flat().new_zeros({rows, input.size}, input.bytes ? at::kByte : at::kFloat);
  newest_ = input.frames == 1 ? stacks_ : stacks_.new_zeros({rows, frame});
  kept_ = stacks_.narrow(1, frame, input.size - frame);
  frame_bytes_ = frame * stacks_.element_size();
  row_bytes_ = frame_bytes_ * input.frames;
  graph_ = as_graph(stacks_.device(), [this] { return std::vector{forward()}; });
}

at::Tensor RecordedPass::forward() const {
  if (row_bytes_ > frame_bytes_) stacks_.copy_(at::cat({kept_, newest_}, 1));
  return network_.forward({stacks_}).actor;
}

void RecordedPass::send_earlier_frames(ByteView observations) {
  const std::size_t kept_bytes = row_bytes_ - frame_bytes_;
  std::vector<std::int64_t> begun;
  for (std::int64_t row = 0; row < rows(); ++row) {
    const std::size_t start = row * row_bytes_;
    if (on_device_.empty() ||
        std::memcmp(&observations[start], &on_device_[start + frame_bytes_], kept_bytes) != 0) {
      begun.push_back(row);
    }
  }
  if (begun.empty()) return;
  const at::Device device = stacks_.device();
  const at::Tensor earlier =
      host_buffer({std::ssize(begun), kept_.size(1)}, kept_.scalar_type(), device);
  auto* next = static_cast<std::uint8_t*>(earlier.data_ptr());
  for (const std::int64_t row : begun) {
    next = std::copy_n(&observations[row * row_bytes_], kept_bytes, next);
  }
  kept_.index_copy_(0, send_copy<std::int64_t>(begun, device), send(earlier, device));
}

at::Tensor RecordedPass::run(ByteView observations, bool may_record) {
  const bool is_stacked = row_bytes_ > frame_bytes_;
  if (is_stacked) send_earlier_frames(observations);
  // If what follows fails, nothing is known of the stacks.
  on_device_.clear();
  const at::Tensor newest = host_buffer(newest_.sizes(), newest_.scalar_type(), newest_.device());
  auto* next = static_cast<std::uint8_t*>(newest.data_ptr());
  for (std::size_t end = row_bytes_; end <= observations.size(); end += row_bytes_) {
    next = std::copy_n(&observations[end - frame_bytes_], frame_bytes_, next);
  }
  newest_.copy_(newest, /*non_blocking=*/true);
  is_recorded_ |= ++runs_ > kPlainPasses && may_record;
  std::optional<TimedConvolutions> timed;
  if (runs_ == 1 && may_record && stacks_.is_cuda()) timed.emplace();
  at::Tensor outputs = is_recorded_ ? graph_().front() : forward();
  if (is_stacked) on_device_.assign(observations.begin(), observations.end());
  return outputs;
}

}  // namespace rollq::nn
