#include "lib/job/algorithm_rules.h"

namespace rollq {

AlgorithmRules sac_rules() {
  return {.name = "sac", .summary = "Soft actor-critic, for continuous actions."};
}

}  // namespace rollq
