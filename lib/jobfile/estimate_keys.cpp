#include "lib/jobfile/estimate_keys.h"

#include <algorithm>

namespace rollq {
namespace {

/// In the order of Estimator.
std::vector<std::string> estimator_names() { return {"dr", "dm", "pdis", "wis"}; }

}  // namespace

std::string metric_of(Estimator estimator) {
  return std::string(kEstimateMetrics) + estimator_names().at(static_cast<std::size_t>(estimator));
}

std::vector<std::string> estimate_metric_names() {
  std::vector<std::string> names{"effective_sample_size", "mean_weight", "settled", "rounds"};
  std::vector<std::string> with_intervals = estimator_names();
  with_intervals.emplace_back("behaviour");
  for (const std::string& name : with_intervals) {
    names.insert(names.end(), {name, name + "_low", name + "_high"});
  }
  for (std::string& name : names) name.insert(0, kEstimateMetrics);
  std::ranges::sort(names);
  return names;
}

void describe_estimate(SettingKeys& keys, EstimateSettings& estimate) {
  keys.begin_table("estimate");
  keys.add("hidden", whole_list_field(estimate.hidden, 1, 4096, 8), OnResume::free,
           "The ReLU layers of [fitted Q evaluation](offline.md#fitted-q-evaluation).");
  keys.add("lr", real_field(estimate.lr, 1e-9, 1), OnResume::free, "Its first learning rate.");
  keys.add("max_rounds", whole_field(estimate.max_rounds, 1, 1'000'000), OnResume::free,
           "Rounds after which it stops, and warns that it has not settled.");
  keys.add("epsilon", real_field(estimate.epsilon, 0, 1), OnResume::fixed,
           "Judges the policy as if it drew this share of its actions evenly from the legal ones.");
  keys.add("resamples", whole_field(estimate.resamples, 100, 100'000), OnResume::free,
           "Bootstrap samples for each interval.");
  keys.add("best_by", enum_field(estimate.best_by, estimator_names()), OnResume::fixed,
           "The estimate that chooses an offline job's best checkpoint. With continuous actions it "
           "is `dm`.");
}

}  // namespace rollq
