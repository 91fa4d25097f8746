// The mean and variance of each element of all the rows seen so far.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/core/columns.h"

namespace rollq {

class Moments {
 public:
  /// For rows of `width` elements.
  explicit Moments(std::size_t width) : means_(width), squares_(width) {}

  /// Throws FormatError for numbers that no rows could have given.
  Moments(std::int64_t count, std::vector<double> means, std::vector<double> squares);

  /// Any number of whole rows.
  void add(std::span<const float> rows);
  /// Merges the moments of rows of the same width.
  void add(const Moments& other);

  std::size_t width() const { return means_.size(); }
  std::int64_t count() const { return count_; }
  double mean(std::size_t element) const { return means_[element]; }

  const std::vector<double>& means() const { return means_; }
  const std::vector<double>& squares() const { return squares_; }

  /// The variance of the population. Needs a row.
  double variance(std::size_t element) const {
    return squares_[element] / static_cast<double>(count_);
  }

  /// The factor that brings the element's standard deviation to 1; finite for a constant too.
  double inverse_deviation(std::size_t element) const;

  Columns save() const;

  /// Throws FormatError for another width, or for numbers that no rows could have given.
  void load(const Columns& state);

  bool operator==(const Moments&) const = default;

 private:
  void merge(std::size_t element, double added, double mean, double squares);

  std::int64_t count_ = 0;
  std::vector<double> means_;
  /// Sums of squared distances from the mean.
  std::vector<double> squares_;
};

}  // namespace rollq
