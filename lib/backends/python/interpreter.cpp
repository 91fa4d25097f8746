#include "lib/backends/python/interpreter.h"

#include <unistd.h>

#include <utility>

#include "lib/core/error.h"
#include "lib/core/process.h"
#include "lib/core/text.h"

namespace rollq::python {
namespace {

thread_local const TaskScope* current_scope = nullptr;

constexpr auto kLongestProbe = std::chrono::seconds(20);
/// The first place on the path is the current folder, where the child would not look.
constexpr const char* kProbe =
    "import sys; del sys.path[0]; from importlib.util import find_spec; "
    "sys.exit(not (find_spec('torch') and find_spec('gymnasium')))";

/// Empty if there is no such program.
std::string path_of(const std::string& name) {
  if (!holds(name, '/')) return find_program(name, {}).value_or("");
  return access(name.c_str(), X_OK) == 0 ? name : "";
}

}  // namespace

InterpreterOptions& interpreter() {
  static InterpreterOptions options;
  return options;
}

void prefer_program(const std::string& program) {
  if (!path_of(program).empty()) interpreter().program = program;
}

bool has_pytorch() {
  const std::string program =
      path_of(interpreter().program.empty() ? "python3" : interpreter().program);
  try {
    ChildProcess probe({.arguments = {program, "-c", kProbe}, .output = "/dev/null"});
    return probe.wait_until(Clock::now() + kLongestProbe) == 0;
  } catch (const Error&) {
    return false;
  }
}

TaskScope::TaskScope(std::string program, std::function<void(bool is_long)> pulse)
    : program_(std::move(program)), pulse_(std::move(pulse)) {
  current_scope = this;
}

TaskScope::~TaskScope() { current_scope = nullptr; }

const TaskScope* TaskScope::current() { return current_scope; }

}  // namespace rollq::python
