// The sums behind LossStatistics, which stay on the device until they are read.
#pragma once

#include <ATen/core/Tensor.h>

#include "lib/model/trainer.h"

namespace rollq::nn {

/// [rows] each, for the members of LossStatistics of the same names. Every loss has a value_loss,
/// and may leave out the others.
struct RowStatistics {
  at::Tensor policy_loss;
  at::Tensor value_loss;
  at::Tensor entropy;
  at::Tensor kl;
  at::Tensor clip_fraction;
  at::Tensor action_value;
  at::Tensor conservative_gap;
  at::Tensor error_size;
};

/// `terms` with zeros for the rows that only pad: see Minibatch::counted, which may be undefined.
at::Tensor only_counted(const at::Tensor& terms, const at::Tensor& counted);

/// f64, one for each member.
at::Tensor sum_rows(const RowStatistics& rows, const at::Tensor& counted);

/// Sums over rows, not means, so that the parts of a minibatch add up.
struct LossSums {
  at::Tensor loss;
  /// What sum_rows gave, with no gradient. Undefined for none.
  at::Tensor statistics;
  /// [rows], with no gradient, for temporal differences.
  at::Tensor errors;
};

class Totals {
 public:
  explicit Totals(at::Device device);

  /// These two are work for the device, which a graph may hold.
  void add_sums(const at::Tensor& statistics);
  void add_norm(const at::Tensor& gradient_norm) { norm_sum_.add_(gradient_norm); }

  void count_rows(std::int64_t count) { rows_ += count; }
  void count_step() { ++steps_; }

  /// The means, on the device. The sums start again from 0.
  at::Tensor take_means();

  /// Reads the metrics out of a copy of those on the host.
  static LossStatistics statistics_in(const at::Tensor& means);

 private:
  at::Tensor row_sums_;
  at::Tensor norm_sum_;
  std::int64_t rows_ = 0;
  std::int64_t steps_ = 0;
};

}  // namespace rollq::nn
