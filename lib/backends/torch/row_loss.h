// The built-in losses, each of which is a sum over rows, under one name.
#pragma once

#include <string_view>
#include <vector>

#include "lib/backends/torch/policy_gradient.h"
#include "lib/backends/torch/staged_batch.h"

namespace rollq::nn {

/// A staged column that a loss reads, and where.
struct Term {
  std::string_view column;
  at::Tensor Minibatch::* member;
};

std::vector<Term> terms_of(const RowLoss& loss, const ModelSpec& spec, const StagedBatch& batch);

/// Throws FormatError if a column is missing or short.
Minibatch gather_terms(std::span<const Term> terms, const StagedBatch& batch,
                       const Selection& selection);

/// The sums of some rows: LossSums, with the flat gradient in place of the loss.
struct GradientSums {
  at::Tensor gradient;
  at::Tensor statistics;
  at::Tensor errors;
};

GradientSums gradient_sums(const RowLoss& loss, const Network& network, const Inputs& inputs,
                           const Minibatch& rows);

}  // namespace rollq::nn
