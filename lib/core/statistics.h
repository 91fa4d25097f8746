// Means and other statistics of ranges that are not empty.
#pragma once

#include <cmath>
#include <numeric>

namespace rollq {

template <class Range>
double mean_of(const Range& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// The spread of the values themselves, not of a population that they sample.
template <class Range>
double deviation_of(const Range& values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

}  // namespace rollq
