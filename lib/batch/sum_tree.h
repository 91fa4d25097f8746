// Draws one of many places in proportion to its mass, in logarithmic time.
#pragma once

#include <bit>
#include <cstddef>
#include <vector>

namespace rollq {

/// Each sum is added afresh from its two halves, so the tree depends on the masses alone and not on
/// the order in which they were set.
class SumTree {
 public:
  /// Each starts with no mass.
  explicit SumTree(std::size_t places) : leaves_(std::bit_ceil(places)), sums_(2 * leaves_) {}

  double total() const { return sums_[1]; }
  double mass(std::size_t place) const { return sums_[leaves_ + place]; }
  std::size_t bytes() const { return sums_.size() * sizeof(double); }

  void set(std::size_t place, double mass) {
    std::size_t node = leaves_ + place;
    sums_[node] = mass;
    while ((node /= 2) > 0) sums_[node] = sums_[2 * node] + sums_[2 * node + 1];
  }

  /// The place whose mass holds `point`, with all masses laid end to end. If there is any mass it
  /// is never a place without, whatever the rounding.
  std::size_t find(double point) const {
    std::size_t node = 1;
    while (node < leaves_) {
      node *= 2;
      if (point >= sums_[node] && sums_[node + 1] > 0) point -= sums_[node++];
    }
    return node - leaves_;
  }

 private:
  std::size_t leaves_;
  std::vector<double> sums_;
};

}  // namespace rollq
