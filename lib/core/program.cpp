#include "lib/core/program.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "lib/core/error.h"
#include "lib/core/log.h"
#include "lib/core/memory.h"

namespace rollq {
namespace {

int status_of_running(const std::string& name, const std::function<int()>& body) {
  const auto report = [&](const std::exception& error, int status) {
    fmt::print(stderr, "{}: {}\n", name, printable_lines(explain(error, "its input")));
    return status;
  };
  // A closed pipe or a file past its size limit is then an error that can be explained.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return body();
  } catch (const InputError& error) {
    return report(error, kExitBadInput);
  } catch (const UnavailableError& error) {
    return report(error, kExitUnavailable);
  } catch (const std::exception& error) {
    return report(error, kExitFailed);
  }
}

}  // namespace

int run_program(const std::string& name, const std::function<int()>& body) {
  const int status = status_of_running(name, body);
  // A dial may still be on its way, and OpenSSL's exit handler would free what that is using.
  std::fflush(nullptr);
  std::quick_exit(status);
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace rollq
