// Prints the hash of each short job, for `scripts/verify neon` to compare between processors. The
// instruction sets go to standard error.
#include <iostream>

#include "lib/backends/fused/fused.h"
#include "tests/algorithms/short_jobs.h"

int main() {
  try {
    for (const std::string& set : rollq::fused::instruction_sets()) std::cerr << set << '\n';
    std::cout << rollq::fused::actor_arithmetic() << '\n';
    for (const rollq::JobSettings& job : rollq::short_jobs()) {
      std::cout << rollq::hash_after_training(job) << ' ' << job.algorithm.name() << ' '
                << job.env.id << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
