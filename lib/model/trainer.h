// A model that learns: it holds weights, an optimizer and a staged batch.
#pragma once

#include <cstdint>
#include <span>

#include "lib/core/columns.h"
#include "lib/core/metrics.h"
#include "lib/model/staged.h"

namespace rollq {

/// The mean over rows of
///     -weight * objective + value * (V - value_target)^2 - entropy * H
/// where q = exp(log_prob - proximal_log_prob), A is the advantage, and the objective is
///     clipped: min(q A, clamp(q, 1 - clip, 1 + clip) A)
///     plain:   log_prob * A
struct PolicyGradientLoss {
  enum class Objective : std::uint8_t { clipped, plain };

  Objective objective = Objective::clipped;
  float clip = 0.2F;
  float value = 0.5F;
  float entropy = 0;
};

/// One step of Adam, as torch.optim.Adam takes it, after the whole gradient is multiplied by
/// min(1, max_gradient_norm / (norm + 1e-6)).
struct AdamStep {
  float lr = 1e-3F;
  /// 0 for no limit.
  float max_gradient_norm = 0;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-5F;
};

/// Means over the rows of all gradients since the last reading. NaN in any of them shows here.
struct LossStatistics {
  /// -weight * objective
  double policy_loss = 0;
  /// (V - value_target)^2
  double value_loss = 0;
  double entropy = 0;
  /// q - 1 - log q, which estimates KL(proximal || current).
  double kl = 0;
  /// The share of rows with |q - 1| > clip.
  double clip_fraction = 0;
  /// Before its limit; the mean over steps applied.
  double gradient_norm = 0;
};

/// Where evaluate writes, from the first staged row on. An empty span is not computed.
struct Predictions {
  /// Of the staged actions; at most n.
  std::span<float> log_probs;
  /// At most n + k.
  std::span<float> values;
};

/// A gradient that stays on its device until it is read.
class Gradient {
 public:
  virtual ~Gradient() = default;

  /// A copy, named and shaped as the weights are.
  virtual Columns read() const = 0;
};

/// One thread calls a trainer at a time. On a CPU, its results are the same bits whatever the
/// number of threads that it uses inside. Columns of the wrong type or shape throw FormatError.
class Trainer {
 public:
  virtual ~Trainer() = default;

  /// Makes these columns available, in place of earlier ones of the same names. The trainer may
  /// share their elements, so leave them unchanged.
  virtual void stage(const Columns& batch) = 0;

  virtual void evaluate(const Predictions& out) = 0;

  /// Of the loss over these staged rows, each below n, or for a model with memory over the rows of
  /// these sequences. Valid until the next call of gradient.
  virtual const Gradient& gradient(const PolicyGradientLoss& loss,
                                   std::span<const std::uint32_t> rows) = 0;

  /// `gradient` is this trainer's latest.
  virtual void apply(const Gradient& gradient, const AdamStep& step) = 0;

  /// Reads and resets. With evaluate, weights and save, the only calls that wait for a device.
  virtual LossStatistics take_statistics() = 0;

  /// The same for a user's loss: the mean of each number that it returned.
  virtual Metrics take_own_statistics() { return {}; }

  /// A copy, in the order of weight_layout.
  virtual Columns weights() const = 0;

  /// The weights, then "adam.m.<name>" and "adam.v.<name>" for each, and "adam.steps" i64[1]. Any
  /// back end loads what another saved.
  virtual Columns save() const = 0;

  /// Takes what save gave, or weights alone, which starts the optimizer afresh.
  virtual void load(const Columns& state) = 0;
};

}  // namespace rollq
