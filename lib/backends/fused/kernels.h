// The vector code, as one table of functions for each instruction set.
//
// Unless a kernel says otherwise, every row starts on a cache line and may be read and written up
// to the end of its last line. Every kernel passes NaN on, and adds in an order that does not
// depend on the width of a vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "lib/backends/fused/matrices.h"
#include "lib/model/model_spec.h"
#include "lib/model/trainer.h"

namespace rollq::fused {

/// What becomes of a product's sums, while they are still in registers.
enum class Finish : std::uint8_t {
  store,
  /// They are stored activated, and the padding is left zero.
  activate,
  /// They are derivatives by the activations in `units`, which they replace by those by the
  /// activations' inputs. The sum of each column of that is added to `unit_sums`, and `out` is
  /// only room to work in.
  backward,
};

/// out[r][c] = start[r][c] + the sum over k, in rising order, of left(r, k) * right[k][c]. It is
/// fast while `right` is no more than a square of a panel.
struct Product {
  /// left(r, k) is left[r * left_row_step + k * left_depth_step], at any alignment.
  const float* left;
  std::size_t left_row_step;
  std::size_t left_depth_step;
  ConstMatrix right;
  /// Empty for zeros, of stride 0 for a bias, or `out` itself.
  ConstMatrix start;
  Matrix out;
  std::size_t rows;
  std::size_t columns;
  std::size_t depth;

  Finish finish = Finish::store;
  Activation activation = Activation::tanh;
  Matrix units;
  float* unit_sums = nullptr;
  /// What the next product would wait for. It is fetched into the second cache meanwhile.
  std::span<const float> ahead;
  /// Unless it is null, left(r, k) is zero where bit k of nonzeros[r] is not set, and may be
  /// skipped. Only for ReLU, and a left_depth_step of 1 or kPanel.
  const std::uint64_t* nonzeros = nullptr;
};

/// What layer normalisation leaves for its backward pass.
struct NormalizedTile {
  Panels normalized;
  /// For each row, one over the standard deviation of its sums.
  float* scales;
  std::size_t rows;
};

/// A network's outputs for some samples, one sample to a column so that losses fill their vectors.
struct HeadTile {
  Matrix values;
  std::size_t outputs;
  std::size_t samples;
};

/// One number for each sample, of its action and of its distribution.
struct Scores {
  float* log_prob;
  float* entropy;
};

/// The derivatives of a loss by Scores.
struct ScoreGrads {
  const float* log_prob;
  float entropy;
};

/// One number for each sample, from the staged columns of the same names.
struct ObjectiveTerms {
  const float* proximal_log_prob;
  const float* advantage;
  const float* weight;
};

/// Adam's constants for one step, with its corrections for bias folded in.
struct AdamFactors {
  float gradient_scale;
  float beta1;
  float beta2;
  float step_size;
  float root_scale;
  float epsilon;
};

struct AdamArrays {
  float* weights;
  float* mean;
  float* mean_square;
  const float* gradient;
};

struct Kernels {
  /// Whether a trainer may give its wide layers to the tile units.
  bool has_amx = false;
  /// Whether a multiply-add is rounded once. All tables that agree in this give the same bits.
  bool has_fma = false;
  /// Skipping zeros pays while less than this share of a left factor is not zero.
  float sparse_below = 0;

  void (*multiply)(const Product& product);
  /// Sets a bit for each number of a panel that is not zero, a word for each row, and counts them.
  std::size_t (*find_nonzeros)(ConstMatrix panel, std::size_t rows, std::size_t columns,
                               std::uint64_t* nonzeros);
  /// Normalises the tile's sums in place, and writes their activations to `units`. That and `grads`
  /// are laid out as the tile is.
  void (*normalize)(Activation activation, const NormalizedTile& tile, float* units);
  /// Replaces derivatives by the normalised sums by those by the sums, and adds the sum of each
  /// column of that to `unit_sums`.
  void (*normalize_backward)(const NormalizedTile& tile, float* grads, float* unit_sums);
  /// These two finish a whole panel of sums that were worked out elsewhere, as Finish describes.
  void (*activate)(Activation activation, Matrix sums, std::size_t rows);
  void (*backward)(Activation activation, ConstMatrix sums, std::size_t rows, Matrix units,
                   float* unit_sums);
  /// out.values[o][s] = bias[o] + in[s] . weights[o]. Reads `in` up to a multiple of kLine rows,
  /// and the padding of both must be zero.
  void (*project)(const ConstPanels& in, const ConstPanels& weights, const float* bias,
                  const HeadTile& out);
  /// Adds the sum over samples of each output to `sums`.
  void (*add_output_sums)(const HeadTile& tile, float* sums);
  /// to[c][r] = from[r][c], at any alignment and touching no padding.
  void (*transpose)(ConstMatrix from, std::size_t rows, std::size_t columns, Matrix to);

  /// Replaces logits by log-probabilities.
  void (*score_categorical)(const HeadTile& tile, const std::int32_t* choices, const Scores& out);
  /// Replaces what score_categorical left by the derivatives by the logits.
  void (*categorical_backward)(const HeadTile& tile, const std::int32_t* choices,
                               const float* entropy, const ScoreGrads& grads);
  /// Replaces action - mean by the same in standard deviations.
  void (*score_gaussian)(const HeadTile& tile, const float* log_std, const Scores& out);
  /// Replaces what score_gaussian left by the derivatives by the means, and adds to those by
  /// log_std.
  void (*gaussian_backward)(const HeadTile& tile, const float* log_std, const ScoreGrads& grads,
                            float* log_std_gradient);

  /// Replaces each log-probability by `scale` times the derivative by it of -weight * objective.
  void (*policy_objective)(const PolicyGradientLoss& loss, const ObjectiveTerms& terms,
                           const Scores& scores, std::size_t samples, float scale,
                           LossStatistics& sums);
  /// Replaces each value by `scale` times the derivative of (value - target)^2; returns their sum.
  float (*squared_error)(float* values, const float* targets, std::size_t samples, float scale);

  /// Adds the other parts to the first, in order, and returns the sum of its squares. `size`
  /// is whole lines.
  float (*add_parts)(Matrix parts, std::size_t count, std::size_t size);
  void (*adam)(const AdamFactors& factors, const AdamArrays& arrays, std::size_t size);
  /// Moves each of `to` this share of the way to its `from`.
  void (*blend)(const float* from, float share, float* to, std::size_t size);

  /// Does nothing but independent multiply-adds, and returns how many operations that was.
  double (*saturate)(std::size_t rounds);
};

/// `instruction_set` is one of instruction_sets(), or empty for the default.
const Kernels& kernels_for(const std::string& instruction_set);

}  // namespace rollq::fused
