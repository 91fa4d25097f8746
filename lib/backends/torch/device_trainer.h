// What work that spans several trainers needs of each, to keep its numbers on their device.
#pragma once

#include "lib/backends/torch/async_readback.h"
#include "lib/backends/torch/staged_batch.h"
#include "lib/model/trainer.h"

namespace rollq::nn {

/// No call waits for the device.
class DeviceTrainer : public Trainer {
 public:
  virtual const Network& network_of(WeightSet weights) const = 0;
  virtual const StagedBatch& batch() const = 0;
  virtual AsyncReadback& readback() = 0;

  /// Whether fixed work is to be recorded.
  virtual bool replays() const = 0;

  /// Stages tensors of the device. One that was changed in place must come as a new alias.
  virtual void hold(const NamedTensors& columns) = 0;

  /// The latest gradient must be of temporal differences.
  virtual at::Tensor latest_errors() const = 0;

  /// Starts to bring back what take_statistics and weights give. They can be called once any
  /// readback of the device has waited.
  virtual void send_for_statistics() = 0;
};

}  // namespace rollq::nn
