// An actor's forward pass for one number of rows, from a buffer that never moves.
#pragma once

#include <vector>

#include "lib/backends/torch/cuda_graph.h"
#include "lib/backends/torch/network.h"

namespace rollq::nn {

/// The device keeps the rows' stacks of frames. A row that goes on from its last one is sent only
/// its newest frame.
class RecordedPass {
 public:
  /// Keeps the reference. The model has no memory and no script.
  RecordedPass(const Network& network, std::int64_t rows);
  RecordedPass(const RecordedPass&) = delete;
  RecordedPass& operator=(const RecordedPass&) = delete;

  std::int64_t rows() const { return stacks_.size(0); }

  bool is_recorded() const { return is_recorded_; }

  /// `observations` are the bytes of whole rows. Returns the last layer's numbers, which the next
  /// call overwrites. Does not wait for the device, unless this is the pass that is recorded.
  at::Tensor run(ByteView observations, bool may_record);

 private:
  void send_earlier_frames(ByteView observations);
  at::Tensor forward() const;

  const Network& network_;
  std::size_t frame_bytes_;
  std::size_t row_bytes_;
  /// [rows, inputs], [rows, one frame], and a view of all but the oldest frame of each stack.
  at::Tensor stacks_, newest_, kept_;
  /// What stacks_ holds. It is empty where that is not known, or not needed.
  Bytes on_device_;
  std::int64_t runs_ = 0;
  bool is_recorded_ = false;
  FixedWork graph_;
};

}  // namespace rollq::nn
