// show_job FILE [KEY=VALUE]... prints the resolved job file. With no arguments it prints the key
// tables of docs/configuration.md, and with --study those of docs/tuning.md.
#include <fmt/core.h>

#include <string>
#include <vector>

#include "lib/core/error.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/job_keys.h"
#include "lib/study/study_file.h"

int main(int argc, char** argv) {
  if (argc == 1) {
    fmt::print("{}", rollq::job_manual());
    return 0;
  }
  if (std::string_view(argv[1]) == "--study") {
    fmt::print("{}", rollq::study_manual());
    return 0;
  }
  try {
    const std::vector<std::string> overrides(argv + 2, argv + argc);
    fmt::print("{}", rollq::resolved_job(rollq::read_job_file(argv[1], overrides)));
    return 0;
  } catch (const rollq::InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
