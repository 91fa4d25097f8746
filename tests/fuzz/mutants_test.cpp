// A quick, seeded part of what scripts/verify has libFuzzer do.
#include "lib/core/error.h"
#include "lib/core/random.h"
#include "tests/fuzz/targets/targets.h"
#include "tests/support/catch.h"

namespace rollq::fuzz {

TEST_CASE("each parser takes its seeds, and takes or refuses them with a byte changed") {
  for (const Target& target : all_targets()) {
    CAPTURE(target.name);
    RandomStream random(1);
    int taken = 0;
    int refused = 0;
    for (const Bytes& seed : target.seeds()) {
      INFO("the seed with the identifier " << text_of(seed).substr(4, 4));
      REQUIRE_NOTHROW(target.read(seed));
      for (int round = 0; round < 200; ++round) {
        Bytes mutant = seed;
        mutant[random.below(mutant.size())] = static_cast<std::uint8_t>(random.bits());
        try {
          target.read(mutant);
          ++taken;
        } catch (const Error&) {
          ++refused;
        }
      }
    }
    CHECK(taken > 0);
    CHECK(refused > 0);
  }
}

}  // namespace rollq::fuzz
