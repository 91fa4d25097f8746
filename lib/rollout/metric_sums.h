// Metrics of episodes, as sums that can be joined in any grouping.
#pragma once

#include "lib/core/metrics.h"
#include "schema/fragment_generated.h"

namespace rollq {

class MetricSums {
 public:
  /// So that a row of metrics always fits a message. Further names are left out.
  static constexpr std::size_t kMaxNames = 256;
  static constexpr std::size_t kLongestName = 180;

  MetricSums() = default;

  /// Throws FormatError.
  explicit MetricSums(const wire::FragmentT& fragment);

  /// A value that is not finite is left out, and a long name is shortened.
  void add(const std::string& name, double sum, std::int64_t count = 1);
  void add(const MetricSums& other);

  Metrics means() const;
  bool is_full() const { return sums_.size() == kMaxNames; }
  void write_to(wire::FragmentT& fragment) const;

 private:
  std::map<std::string, std::pair<double, std::int64_t>> sums_;
};

}  // namespace rollq
