#include "lib/jobfile/algorithm_rules.h"

#include <algorithm>

namespace rollq {
namespace {

/// In the order of AlgorithmKind.
const std::vector<AlgorithmRules>& all_rules() {
  static const std::vector<AlgorithmRules> rules{ppo_rules(), pg_rules(),  impala_rules(),
                                                 a3c_rules(), dqn_rules(), sac_rules(),
                                                 bc_rules(),  cql_rules()};
  return rules;
}

}  // namespace

const AlgorithmRules& rules_of(AlgorithmKind algorithm) {
  return all_rules().at(static_cast<std::size_t>(algorithm));
}

std::vector<AlgorithmKind> all_algorithms() {
  std::vector<AlgorithmKind> kinds(all_rules().size());
  for (std::size_t i = 0; i < kinds.size(); ++i) kinds[i] = static_cast<AlgorithmKind>(i);
  return kinds;
}

std::vector<std::string> algorithm_names() {
  std::vector<std::string> names(all_rules().size());
  std::ranges::transform(all_rules(), names.begin(), &AlgorithmRules::name);
  return names;
}

}  // namespace rollq
