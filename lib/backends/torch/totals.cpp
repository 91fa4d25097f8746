#include "lib/backends/torch/totals.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <array>
#include <utility>

namespace rollq::nn {
namespace {

constexpr std::int64_t kRowStatistics = 8;

}  // namespace

at::Tensor only_counted(const at::Tensor& terms, const at::Tensor& counted) {
  return counted.defined() ? terms * counted : terms;
}

at::Tensor sum_rows(const RowStatistics& rows, const at::Tensor& counted) {
  std::array<at::Tensor, kRowStatistics> terms{
      rows.policy_loss,   rows.value_loss,   rows.entropy,          rows.kl,
      rows.clip_fraction, rows.action_value, rows.conservative_gap, rows.error_size};
  const at::Tensor none = at::zeros_like(rows.value_loss);
  for (at::Tensor& term : terms) {
    if (!term.defined()) term = none;
  }
  return only_counted(at::stack(terms), counted).sum(1, /*keepdim=*/false, at::kDouble);
}

Totals::Totals(at::Device device)
    : row_sums_(at::zeros({kRowStatistics}, at::TensorOptions(at::kDouble).device(device))),
      norm_sum_(row_sums_.new_zeros({1})) {}

void Totals::add_sums(const at::Tensor& statistics) {
  if (!statistics.defined()) return;
  const at::Device device = row_sums_.device();
  row_sums_.add_(statistics.device() == device ? statistics : statistics.to(device));
}

at::Tensor Totals::take_means() {
  at::Tensor means = at::cat({row_sums_ / std::max<std::int64_t>(std::exchange(rows_, 0), 1),
                              norm_sum_ / std::max<std::int64_t>(std::exchange(steps_, 0), 1)});
  row_sums_.zero_();
  norm_sum_.zero_();
  return means;
}

LossStatistics Totals::statistics_in(const at::Tensor& means) {
  const auto* mean = means.data_ptr<double>();
  return {.policy_loss = mean[0],
          .value_loss = mean[1],
          .entropy = mean[2],
          .kl = mean[3],
          .clip_fraction = mean[4],
          .action_value = mean[5],
          .conservative_gap = mean[6],
          .error_size = mean[7],
          .gradient_norm = mean[kRowStatistics]};
}

}  // namespace rollq::nn
