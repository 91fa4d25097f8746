// Gradients of a user's loss, and the means of the numbers that it returns.
#pragma once

#include <map>

#include "lib/backends/torch/async_readback.h"
#include "lib/backends/torch/chunks.h"
#include "lib/backends/torch/policy_gradient.h"
#include "lib/backends/torch/totals.h"
#include "lib/backends/torch/user_loss.h"
#include "lib/core/metrics.h"

namespace rollq::nn {

/// Keeps the references.
class UserLossGradients {
 public:
  UserLossGradients(UserLoss loss, const Network& network, const StagedBatch& batch)
      : loss_(std::move(loss)), network_(network), batch_(batch) {}

  /// In one piece, since a user's loss need not be a sum over rows. Adds the built-in loss's
  /// statistics to `totals`.
  at::Tensor of(const PolicyGradientLoss& built_in, Chunk units, std::uint64_t seed,
                Totals& totals);

  /// Starts to bring the means back, and starts them afresh.
  void send_for_means(const AsyncReadback& readback);

  /// The means that were last sent for, once the readback has waited.
  Metrics take_means();

 private:
  struct Total {
    at::Tensor sum;
    std::int64_t rows = 0;
  };

  NamedTensors own_batch(const PolicyGradientLoss& built_in, const Selection& selection,
                         const Minibatch& rows) const;

  UserLoss loss_;
  const Network& network_;
  const StagedBatch& batch_;
  std::map<std::string, Total> totals_;
  NamedTensors means_on_host_;
};

}  // namespace rollq::nn
