// A model that learns: it holds weights, an optimizer and a staged batch.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <variant>

#include "lib/core/columns.h"
#include "lib/core/metrics.h"
#include "lib/model/staged.h"
#include "lib/model/targets.h"

namespace rollq {

/// The mean over rows of
///     -weight * objective + value * (V - value_target)^2 - entropy * H
/// where q = exp(log_prob - proximal_log_prob), A is the advantage, and the objective is
///     clipped: min(q A, clamp(q, 1 - clip, 1 + clip) A)
///     plain:   log_prob * A
/// With a value_clip c, the critic's error is the larger of that of V and that of V kept within c
/// of proximal_value.
struct PolicyGradientLoss {
  enum class Objective : std::uint8_t { clipped, plain };

  Objective objective = Objective::clipped;
  float clip = 0.2F;
  float value = 0.5F;
  float entropy = 0;
  /// 0 for none.
  float value_clip = 0;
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
  /// Unless it is empty, it gets Q(action) - value_target for each row, which waits for a GPU.
  std::span<float> errors;

  TemporalDifferenceLoss with_errors_in(std::span<float> out) const {
    return {huber, conservative, out};
  }
};

/// The mean over rows of the last layer's numbers times staged::kGradOutput. If that column holds
/// another loss's gradient by those numbers, this is that loss's backward pass.
struct BackwardLoss {};

/// The last two are only for a model without memory or critic.
using RowLoss = std::variant<PolicyGradientLoss, TemporalDifferenceLoss, BackwardLoss>;

/// One step of Adam, as torch.optim.AdamW takes it, after the whole gradient is multiplied by
/// min(1, max_gradient_norm / (norm + 1e-6)).
struct AdamStep {
  float lr = 1e-3F;
  /// 0 for no limit.
  float max_gradient_norm = 0;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-5F;
  float weight_decay = 0;
  /// If it is set, the weights named "critic.*" take it in place of `lr`.
  std::optional<float> critic_lr;

  /// The step of those weights, or of a critic that is a model by itself.
  AdamStep of_critic() const {
    AdamStep step = *this;
    step.lr = critic_lr.value_or(lr);
    return step;
  }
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

struct TrainerMetrics : LossStatistics {
  /// Those of the latest AdvantageTargets.
  AdvantageMetrics advantages;
  /// The mean of each number that a user's loss returned.
  Metrics user_loss;
};

/// Where a forward pass over the staged rows writes. An empty span is not computed.
struct Predictions {
  /// The log-probabilities of the first staged actions; at most n.
  std::span<float> log_probs;
  /// The critic's values of the first staged observations; at most n + k.
  std::span<float> values;
  /// The scores (see scores.h) of the rows from `first_scored` on, under `weights`. Masks, if any
  /// are staged, must reach as far.
  std::span<float> scores;
  std::size_t first_scored = 0;
  WeightSet weights = WeightSet::current;
};

/// A gradient that stays on its device until it is read.
class Gradient {
 public:
  virtual ~Gradient() = default;

  /// A copy, named and shaped as the weights are.
  virtual Columns read() const = 0;
};

/// A network with its optimizer, as a checkpoint holds them.
class Checkpointable {
 public:
  virtual ~Checkpointable() = default;

  /// A copy of the weights, in the order of weight_layout.
  virtual Columns weights() const = 0;

  /// The weights, then "adam.m.<name>" and "adam.v.<name>" for each, and "adam.steps" i64[1]; with
  /// target weights also "target.<name>". Any back end loads what another saved.
  virtual Columns save() const = 0;

  /// Takes what save gave, or weights alone, which starts the optimizer afresh and makes the target
  /// a copy of them.
  virtual void load(const Columns& state) = 0;
};

/// One thread calls a trainer at a time. On a CPU, its results are the same bits whatever the
/// number of threads that it uses inside. On a GPU, only calls that give numbers back wait for it.
/// Columns of the wrong type or shape throw FormatError.
class Trainer : public Checkpointable {
 public:
  /// Makes these columns available, in place of earlier ones of the same names. The trainer may
  /// share their elements, so leave them unchanged.
  virtual void stage(const Columns& batch) = 0;

  /// Empty unless staging is a transfer. Otherwise the function starts that transfer for a column
  /// which will be staged, unchanged, as staged::kObservation. Any thread may call it at any time,
  /// with columns in the order of their staging.
  virtual std::function<void(const Column&)> prefetch() { return {}; }

  /// Works out and stages the columns that a loss aims at.
  virtual void compute_targets(const Targets& targets) = 0;

  virtual void forward(const Predictions& out) = 0;

  /// For a model without convolutions, script or bytes whose last layer gives one number: that
  /// number for the first staged rows, and its gradient by their inputs, [rows, inputs]. It may
  /// have members, and the gradient by those is 0.
  virtual void input_gradient(std::span<float> outputs, std::span<float> grads) = 0;

  /// The gradient of the loss over these staged rows, which are below n and may repeat. For a model
  /// with memory, `rows` are sequences. It is valid until the next call.
  virtual const Gradient& gradient(const RowLoss& loss, std::span<const std::uint32_t> rows) = 0;

  /// Makes what Gradient::read gave, on any back end, this trainer's latest gradient.
  virtual const Gradient& set_gradient(const Columns& gradient) = 0;

  /// Takes one step of Adam. `gradient` is this trainer's latest.
  virtual void apply(const Gradient& gradient, const AdamStep& step) = 0;

  /// Moves the target weights this share of the way to the current ones; 1 copies them exactly.
  virtual void update_target(float rate) = 0;

  /// Reads and resets the metrics.
  virtual TrainerMetrics take_metrics() = 0;
};

}  // namespace rollq
