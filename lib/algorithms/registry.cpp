#include "lib/algorithms/registry.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/job/job_scripts.h"

namespace rollq {

// Each is defined in the folder of its name.
AlgorithmChoice user_algorithm(std::string target);
AlgorithmChoice ppo_algorithm();
AlgorithmChoice pg_algorithm();
AlgorithmChoice impala_algorithm();
AlgorithmChoice a3c_algorithm();
AlgorithmChoice dqn_algorithm();
AlgorithmChoice sac_algorithm();
AlgorithmChoice td3_algorithm();
AlgorithmChoice bc_algorithm();
AlgorithmChoice cql_algorithm();
AlgorithmChoice iql_algorithm();

const std::vector<AlgorithmChoice>& all_algorithms() {
  static const std::vector<AlgorithmChoice> all{
      ppo_algorithm(), pg_algorithm(),  impala_algorithm(), a3c_algorithm(), dqn_algorithm(),
      sac_algorithm(), td3_algorithm(), bc_algorithm(),     cql_algorithm(), iql_algorithm()};
  return all;
}

std::vector<std::string> algorithm_names() {
  std::vector<std::string> names(all_algorithms().size());
  std::ranges::transform(all_algorithms(), names.begin(), &AlgorithmChoice::name);
  return names;
}

AlgorithmChoice algorithm_named(std::string_view name) {
  if (is_python_target(name)) return user_algorithm(std::string(name));
  const auto found = std::ranges::find(all_algorithms(), name, &AlgorithmChoice::name);
  if (found == all_algorithms().end()) throw Error("there is no algorithm " + std::string(name));
  return *found;
}

}  // namespace rollq
