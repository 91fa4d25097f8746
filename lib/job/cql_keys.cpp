#include "lib/job/algorithm_rules.h"

namespace rollq {

AlgorithmRules cql_rules() {
  return {.name = "cql", .summary = "Conservative Q-learning from logs."};
}

}  // namespace rollq
