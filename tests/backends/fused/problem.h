// Random models and batches, and the comparisons that the tests make on them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/backends/fused/fused.h"
#include "tests/backends/fused/reference.h"

namespace rollq::fused {

/// Sizes on both sides of each vector, block and panel, with every activation and head.
std::vector<ModelSpec> varied_specs();
std::string describe_spec(const ModelSpec& spec);

struct Problem {
  /// Has `count` decisions, and `unacted` more observations.
  Problem(const ModelSpec& model, std::size_t count, std::size_t unacted = 0);

  std::unique_ptr<Trainer> trainer(const std::string& instruction_set, int threads = 1) const;
  reference::Model exact() const { return {spec, reference::to_double(weights)}; }

  ModelSpec spec;
  /// None is zero or small, so that each has an effect.
  Columns weights;
  /// Its probability ratios lie within and on both sides of a clip of 0.2, and never at the edge.
  Columns batch;
  /// Every decision, shuffled.
  std::vector<std::uint32_t> rows;
};

/// The largest difference, as a share of the largest expected value. NaN counts as infinite.
double relative_error(std::span<const float> actual, const reference::Values& expected);

/// Each column, by relative_error.
void check_close(const Columns& actual, const reference::Named& expected, double tolerance);

}  // namespace rollq::fused
