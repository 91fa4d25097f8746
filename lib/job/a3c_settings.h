// The keys of [train] that A3C adds.
#pragma once

namespace rollq {

struct A3cSettings {
  double gae_lambda = 1;
  double value_loss = 0.5;
  /// The most updates between the weights that a gradient was taken at and those that it changes.
  int max_staleness = 16;
};

}  // namespace rollq
