#include "lib/job/algorithm_rules.h"

namespace rollq {

AlgorithmRules impala_rules() {
  return {.name = "impala",
          .summary = "IMPALA: an actor and a critic, corrected by V-trace.",
          .critic = true};
}

}  // namespace rollq
