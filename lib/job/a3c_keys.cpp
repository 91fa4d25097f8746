#include "lib/job/algorithm_rules.h"

namespace rollq {

AlgorithmRules a3c_rules() {
  return {.name = "a3c", .summary = "Asynchronous advantage actor-critic.", .critic = true};
}

}  // namespace rollq
