#include "lib/job/algorithm_rules.h"

namespace rollq {

AlgorithmRules bc_rules() { return {.name = "bc", .summary = "Behaviour cloning from logs."}; }

}  // namespace rollq
