// What every program does around its own work.
#pragma once

#include <functional>
#include <string>

namespace rollq {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitUnavailable = 3;
/// The exit status of a command, as `timeout` gives it.
constexpr int kExitAtLimit = 124;
constexpr int kExitInterrupted = 130;

/// Runs `body`. An exception becomes "NAME: message" on standard error, and its kind's status.
/// The process then ends with that status, and runs no exit handlers.
int run_program(const std::string& name, const std::function<int()>& body);

/// Empty if it is not set.
std::string environment_variable(const char* name);

std::string host_name();

}  // namespace rollq
