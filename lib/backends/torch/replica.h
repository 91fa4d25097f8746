// Computes gradients on one of a trainer's devices, from that device's copy of the staged batch.
#pragma once

#include <optional>

#include "lib/backends/torch/graphed_gradients.h"

namespace rollq::nn {

/// One replica's part of a minibatch.
struct Share {
  /// Flat, and summed over the rows. It may be changed in place.
  at::Tensor gradient;
  /// The statistics of each chunk, in their order: see LossSums.
  std::vector<at::Tensor> statistics;
  std::vector<at::Tensor> errors;
};

class Replica {
 public:
  /// Keeps the reference.
  Replica(const Network& network, const BackendChoice& choice);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  const Network& network() const { return network_; }
  StagedBatch& batch() { return batch_; }

  /// Null unless the gradient of these units runs as a graph.
  GraphedGradients* graphs_for(Chunk units, const Chunks& chunks);

  /// Computes the gradient of at least one unit. Does not wait for the device, and holds until the
  /// next call.
  Share differentiate(const RowLoss& loss, Chunk units, Chunks& chunks);

 private:
  const Network& network_;
  StagedBatch batch_;
  std::optional<GraphedGradients> graphed_;
};

}  // namespace rollq::nn
