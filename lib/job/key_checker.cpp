#include "lib/job/key_checker.h"

#include <fmt/format.h>

#include "lib/core/error.h"

namespace rollq {

void KeyChecker::refuse(const std::vector<std::string>& names, const std::string& problem) const {
  std::string message = fmt::format("{}: {}", source_, problem);
  for (const std::string& name : names) {
    message += fmt::format("\n  {} = {} ({})", name, keys_.value(name),
                           keys_.stated(name) ? keys_.origin(name) : unstated_);
  }
  throw InputError(message);
}

void KeyChecker::schedule(const std::string& key, const Schedule& schedule) const {
  if (schedule.steps > 0 || schedule.start == schedule.end) return;
  if (schedule.stretch) {
    throw InputError(fmt::format(
        "{0}: {1} stretches to the stop, which is not a number of steps; give it steps = N, or "
        "the job stop.steps or stop.updates",
        keys_.origin(key), key));
  }
  throw InputError(fmt::format(
      "{0}: {1} would go from {2} to {3}, but over how many steps? Add --set {1}.steps=N, or keep "
      "it constant with --set {1}=NUMBER",
      keys_.origin(key), key, schedule.start, schedule.end));
}

}  // namespace rollq
