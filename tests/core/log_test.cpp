#include "lib/core/log.h"

#include "lib/core/nearest.h"
#include "tests/support/catch.h"

namespace rollq {

TEST_CASE(
    "lines that differ only in amounts have one gist, and those about another worker do not") {
  CHECK(gist_of("busy for 9.5s; try --set rollout.steps=39") ==
        gist_of("busy for 1m2s; try --set rollout.steps=63"));
  CHECK(gist_of("worker gpu-1 is late") != gist_of("worker gpu-2 is late"));
}

TEST_CASE("text of several lines keeps its shape, and no line of it starts where a message does") {
  CHECK(printable_lines("a\r\nb\n\tc\x1b\r\n\n") == "a\n  b\n      c\\x1b");
  CHECK(printable_lines("a\n  b\rc") == "a\n  b\\x0dc");
  CHECK(first_and_last_line("a\nb\nc\n") == "a ... c");
}

TEST_CASE("a choice is offered only for a slip or an abbreviation") {
  const std::vector<std::string> keys = {"lr", "gamma", "backend", "target_every", "x"};
  for (const auto& [word, offer] : std::map<std::string, std::string>{
           {"LR", "lr"}, {"rl", "lr"}, {"gamam", "gamma"}, {"back", "backend"}, {"X", "x"}}) {
    CHECK(nearest(word, keys) == offer);
  }
  for (const char* word : {"target_kl", "lambda", "y", "tau", ""})
    CHECK(nearest(word, keys).empty());
  CHECK(suggest("target_kl", keys) == "the choices are: lr, gamma, backend, target_every, x");
}

}  // namespace rollq
