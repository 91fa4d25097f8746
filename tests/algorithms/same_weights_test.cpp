// Whole jobs under each instruction set. `scripts/verify neon` runs the same ones on ARM.
#include <cstdlib>
#include <map>
#include <set>

#include "lib/algorithms/registry.h"
#include "lib/backends/backend.h"
#include "lib/backends/fused/fused.h"
#include "tests/algorithms/short_jobs.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

struct DefaultInstructionSet {
  explicit DefaultInstructionSet(const std::string& name) {
    setenv("ROLLQ_INSTRUCTION_SET", name.c_str(), 1);
  }
  DefaultInstructionSet(const DefaultInstructionSet&) = delete;
  DefaultInstructionSet& operator=(const DefaultInstructionSet&) = delete;
  ~DefaultInstructionSet() { unsetenv("ROLLQ_INSTRUCTION_SET"); }
};

TEST_CASE("every algorithm learns the same weights with each instruction set of one kind") {
  std::set<std::string> untried;
  for (const std::string& name : algorithm_names()) untried.insert(name);
  for (const JobSettings& job : short_jobs()) {
    untried.erase(std::string(job.algorithm.name()));
    std::map<std::string, std::string> hash_of_kind;
    std::set<std::string> hashes;
    for (const std::string& set : fused::instruction_sets()) {
      CAPTURE(job.algorithm.name(), job.env.id, set);
      const DefaultInstructionSet chosen(set);
      const std::string hash = hash_after_training(job);
      CHECK(hash_of_kind.emplace(fused::actor_arithmetic(), hash).first->second == hash);
      hashes.insert(hash);
    }
    // Without FMA the hash differs, which shows that it notices a change in rounding.
    CHECK(hashes.size() == hash_of_kind.size());
  }
  CHECK(untried.empty());
}

TEST_CASE("the variable chooses the instruction set, and is named if there is no such set") {
  for (const std::string& set : fused::instruction_sets()) {
    const DefaultInstructionSet chosen(set);
    CHECK(fused::actor_arithmetic() == fused::actor_arithmetic(set));
  }
  const DefaultInstructionSet chosen("MMX");
  CHECK_THROWS_WITH(make_actor({{{4}}, {}, {{Head::categorical, 2}}}, {}),
                    says("ROLLQ_INSTRUCTION_SET") && says(fused::instruction_sets().front()));
}

}  // namespace
}  // namespace rollq
