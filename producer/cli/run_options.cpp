#include "producer/cli/run_options.h"

#include <fmt/format.h>

#include "lib/core/duration.h"
#include "lib/core/error.h"

namespace rollq {
namespace {

constexpr int kMaxCpus = 4096;

/// Other braces are the program's own, as in a shell.
std::string with_folder_marks(std::string text) {
  constexpr std::string_view kPlaceholder = "{dir}";
  for (std::size_t at = 0; (at = text.find(kPlaceholder, at)) != std::string::npos;) {
    text.replace(at, kPlaceholder.size(), 1, kOutputFolderMark);
  }
  return text;
}

template <class Parse>
auto value_of_flag(const char* flag, const std::string& text, const Parse& parse) {
  try {
    return text.empty() ? 0 : parse(text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", flag, error.what()));
  }
}

}  // namespace

CommandSettings settings_from(const RunOptions& options) {
  CommandSettings settings = options.command;
  if (settings.arguments.empty()) {
    throw InputError("name a program after --, as in: rollq run -- ./sim --seed 1");
  }
  for (std::string& argument : settings.arguments) argument = with_folder_marks(argument);
  for (const std::string& variable : options.variables) {
    const std::size_t equals = variable.find('=');
    if (equals == std::string::npos) {
      throw InputError(fmt::format(
          "--env takes NAME=VALUE; to pass on your own, write --env {0}=\"${0}\"", variable));
    }
    settings.variables[variable.substr(0, equals)] = with_folder_marks(variable.substr(equals + 1));
  }
  // Written so that NaN fails too.
  if (const double cpus = settings.cpus.value_or(0); !(cpus >= 0 && cpus <= kMaxCpus)) {
    throw InputError(fmt::format("--cpus takes a number from 0 to {}", kMaxCpus));
  }
  if (const double gpus = settings.gpus.value_or(0); !(gpus >= 0 && gpus <= 1)) {
    throw InputError("--gpus takes a share from 0 to 1: a program gets at most one GPU");
  }
  settings.memory_limit = value_of_flag("--memory", options.memory, parse_bytes);
  settings.time_limit = value_of_flag("--time-limit", options.time_limit, parse_duration);
  settings.stall_limit = value_of_flag("--stall-limit", options.stall_limit, parse_duration);
  settings.grace = value_of_flag("--grace", options.grace, parse_duration);
  check_runnable(settings);
  return settings;
}

}  // namespace rollq
