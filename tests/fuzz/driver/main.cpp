// fuzz TARGET FOLDER [-FLAG=VALUE]... has libFuzzer grow the inputs in FOLDER, from the target's
// seeds on. With files in place of the folder, it reads those once.
#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "tests/fuzz/targets/targets.h"

namespace {

rollq::fuzz::Target chosen;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names them.
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  std::string names;
  for (const rollq::fuzz::Target& target : rollq::fuzz::all_targets()) {
    if (*count > 2 && target.name == (*words)[1]) chosen = target;
    names += fmt::format("{}{}", names.empty() ? "" : "|", target.name);
  }
  if (chosen.name.empty()) {
    fmt::print(stderr, "usage: fuzz {} FOLDER [-FLAG=VALUE]...\n", names);
    std::quick_exit(2);
  }
  // libFuzzer would take the target for a folder.
  (*words)[1] = (*words)[0];
  ++*words;
  --*count;
  const std::filesystem::path folder = (*words)[1];
  if (std::filesystem::is_regular_file(folder)) return 0;
  std::filesystem::create_directories(folder);
  int number = 0;
  for (const rollq::Bytes& seed : chosen.seeds()) {
    rollq::write_file(folder / fmt::format("seed-{}", ++number), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    chosen.read({data, data + size});
  } catch (const rollq::Error&) {
    return 0;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
