// What `rollq compare` finds, as the JSON that docs/comparing.md describes.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "lib/broker/status_json.h"

namespace rollq {

struct ComparisonRequest {
  std::span<const std::string> folders;
  /// Empty for the best measure of return that all runs have.
  std::string metric;
  std::optional<std::int64_t> steps;
  /// Gives each environment of each group a `curve`: {steps, iqm, low, high}.
  bool has_curves = false;
};

/// Throws InputError.
Json compare_runs(const ComparisonRequest& request);

}  // namespace rollq
