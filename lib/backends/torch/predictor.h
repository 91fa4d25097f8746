// A network's passes over whole runs of staged rows.
#pragma once

#include <functional>

#include "lib/backends/torch/advantages.h"
#include "lib/backends/torch/chunks.h"

namespace rollq::nn {

/// Keeps the references. No call waits for the device.
class Predictor {
 public:
  Predictor(const Network& network, const StagedBatch& batch, Chunks& chunks)
      : network_(network), batch_(batch), chunks_(chunks) {}

  /// Calls `use`, from several threads, for chunks that hold so many staged rows from `first` on.
  void for_rows(std::int64_t first, std::int64_t count,
                const std::function<void(const Selection&)>& use);

  /// For so many staged rows each, from the first on. Where that is 0 it is undefined.
  Predicted predict(std::int64_t log_probs, std::int64_t values);

  /// For the staged rows from `count` up to twice that, the value that `valuing` gives the action
  /// that `choosing` finds best.
  at::Tensor later_values(std::int64_t count, const Network& choosing, const Network& valuing);

  /// The scores of a part that for_rows gave, as lib/model/scores.h has them.
  at::Tensor scores(const Network& network, const Selection& part) const;

 private:
  Predicted predict_together(std::int64_t log_probs, std::int64_t values);
  /// Rows past `end` are scored with another's action.
  at::Tensor log_probs_of(const Selection& part, const at::Tensor& outputs, std::int64_t end) const;

  const Network& network_;
  const StagedBatch& batch_;
  Chunks& chunks_;
};

}  // namespace rollq::nn
