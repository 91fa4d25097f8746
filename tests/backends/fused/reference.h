// The model and its loss in double precision, written slowly and literally.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/model/model_spec.h"
#include "lib/model/trainer.h"

namespace rollq::reference {

using Values = std::vector<double>;
using Named = std::map<std::string, Values>;

Named to_double(const Columns& columns);

struct Model {
  ModelSpec spec;
  Named weights;

  /// `network` is "actor" or "critic".
  Values outputs(const std::string& network, const Columns& batch, std::size_t row) const;
  double log_prob(const Columns& batch, std::size_t row) const;
};

struct Derivation {
  Named gradient;
  LossStatistics statistics;
};

/// The loss's derivatives by the outputs and by log_std are central differences.
Derivation differentiate(const Model& model, const PolicyGradientLoss& loss, const Columns& batch,
                         std::span<const std::uint32_t> rows);

struct Adam {
  Named mean;
  Named mean_square;
  int steps = 0;

  void apply(const Named& gradient, const AdamStep& step, Named& weights);
};

}  // namespace rollq::reference
