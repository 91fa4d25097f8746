// A model that learns: it holds weights, an optimizer and a staged batch.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "lib/core/columns.h"
#include "lib/core/metrics.h"
#include "lib/model/advantage_rule.h"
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

/// For a model of action values: the mean over rows of
///     weight * (h(Q(action) - value_target) + conservative * (log sum exp Q - Q(action)))
/// where the sum is over the allowed actions (Kumar et al. 2020), and h is Huber's function:
///     h(e) = e^2 / 2 up to |e| = huber, and huber * (|e| - huber / 2) beyond
/// If no weights were ever staged they are 1.
struct TemporalDifferenceLoss {
  static constexpr float kSquared = std::numeric_limits<float>::infinity();

  float huber = 1;
  float conservative = 0;
};

/// A model of action values has a second set of weights, which only update_target changes.
enum class WeightSet : std::uint8_t { current, target };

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
  /// (V - value_target)^2, or weight * h(Q(action) - value_target)
  double value_loss = 0;
  double entropy = 0;
  /// q - 1 - log q, which estimates KL(proximal || current).
  double kl = 0;
  /// The share of rows with |q - 1| > clip.
  double clip_fraction = 0;
  /// Q(action)
  double action_value = 0;
  /// log sum exp Q - Q(action), if the loss has that term.
  double conservative_gap = 0;
  /// |Q(action) - value_target|
  double error_size = 0;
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

  /// Empty unless staging is a transfer. Else a function that starts that for a column which will
  /// be staged, unchanged, as staged::kObservation. Any thread may call it at any time, with
  /// columns in the order of their staging.
  virtual std::function<void(const Column&)> early_upload() { return {}; }

  virtual void evaluate(const Predictions& out) = 0;

  /// Whether the next three work. They spare a device the idle time after a wait for its numbers.
  virtual bool estimates_on_device() const { return false; }

  /// Evaluates the staged rows and stages all terms of PolicyGradientLoss, with standardised
  /// advantages, and for a user's loss the values. It does not wait.
  virtual void stage_estimates(const AdvantageRule& /*rule*/, const Outcomes& /*outcomes*/) {}

  /// What evaluate would have given in place of that. It comes back with take_statistics, so call
  /// that first.
  virtual void take_predictions(const Predictions& /*out*/) {}

  /// For n staged transitions and their n later observations: adds to each value target its
  /// discount times the target weights' value of the later action that `choosing` finds best. It
  /// does not wait.
  virtual void add_later_values(std::span<const float> /*discounts*/, WeightSet /*choosing*/) {}

  /// Fills `out` with the scores (see scores.h) of the staged rows from `first` on. Masks, if any
  /// are staged, must reach as far.
  virtual void score(WeightSet weights, std::size_t first, std::span<float> out) = 0;

  /// For a model without convolutions, script or bytes whose last layer gives one number: that
  /// number for the first staged rows, and its derivatives by their inputs, [rows, inputs].
  virtual void differentiate_inputs(std::span<float> outputs, std::span<float> grads) = 0;

  /// Of the loss over these staged rows, each below n, or for a model with memory over the rows of
  /// these sequences. Valid until the next call of gradient.
  virtual const Gradient& gradient(const PolicyGradientLoss& loss,
                                   std::span<const std::uint32_t> rows) = 0;

  /// This and linear_gradient are for a model without memory or critic. `errors` is empty, or gets
  /// Q(action) - value_target for each of `rows`, which may repeat.
  virtual const Gradient& gradient(const TemporalDifferenceLoss& loss,
                                   std::span<const std::uint32_t> rows,
                                   std::span<float> errors) = 0;

  /// Of the mean over rows of the last layer's numbers times staged::kGradOutput. With another
  /// loss's derivatives as the gradients, that is the gradient of that loss.
  virtual const Gradient& linear_gradient(std::span<const std::uint32_t> rows) = 0;

  /// Makes what Gradient::read gave, on any back end, this trainer's latest gradient.
  virtual const Gradient& adopt(const Columns& gradient) = 0;

  /// `gradient` is this trainer's latest.
  virtual void apply(const Gradient& gradient, const AdamStep& step) = 0;

  /// Moves the target weights this share of the way to the current ones; 1 copies them exactly.
  virtual void update_target(float rate) = 0;

  /// Reads and resets. Only calls that give numbers back wait for a device.
  virtual LossStatistics take_statistics() = 0;

  /// After that, the same for a user's loss: the mean of each number that it returned.
  virtual Metrics take_own_statistics() { return {}; }

  /// A copy, in the order of weight_layout.
  virtual Columns weights() const = 0;

  /// The weights, then "adam.m.<name>" and "adam.v.<name>" for each, and "adam.steps" i64[1]; for
  /// action values also "target.<name>". Any back end loads what another saved.
  virtual Columns save() const = 0;

  /// Takes what save gave, or weights alone, which starts the optimizer afresh and makes the target
  /// a copy of them.
  virtual void load(const Columns& state) = 0;
};

}  // namespace rollq
