#include "lib/rollout/metric_sums.h"

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {

MetricSums::MetricSums(const wire::FragmentT& fragment) {
  constexpr std::int64_t kMaxValues = std::int64_t{1} << 40;
  const std::size_t names = fragment.metric_names.size();
  if (fragment.metric_sums.size() != names || fragment.metric_counts.size() != names ||
      std::ranges::any_of(fragment.metric_counts,
                          [](std::int64_t count) { return count < 1 || count > kMaxValues; })) {
    throw FormatError("damaged fragment: each metric needs a sum and a count");
  }
  for (std::size_t i = 0; i < names; ++i) {
    add(fragment.metric_names[i], fragment.metric_sums[i], fragment.metric_counts[i]);
  }
}

void MetricSums::add(const std::string& name, double sum, std::int64_t count) {
  if (name.size() > kLongestName) return add(shortened(name, kLongestName - 3), sum, count);
  if (!std::isfinite(sum) || (is_full() && !sums_.contains(name))) return;
  auto& [total, values] = sums_[name];
  total += sum;
  values += count;
}

void MetricSums::add(const MetricSums& other) {
  for (const auto& [name, tally] : other.sums_) add(name, tally.first, tally.second);
}

Metrics MetricSums::means() const {
  Metrics means;
  for (const auto& [name, tally] : sums_) {
    means[name] = tally.first / static_cast<double>(tally.second);
  }
  return means;
}

void MetricSums::write_to(wire::FragmentT& fragment) const {
  for (const auto& [name, tally] : sums_) {
    fragment.metric_names.push_back(name);
    fragment.metric_sums.push_back(tally.first);
    fragment.metric_counts.push_back(tally.second);
  }
}

}  // namespace rollq
