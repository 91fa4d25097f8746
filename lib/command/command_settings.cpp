#include "lib/command/command_settings.h"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <cmath>

#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/command/output_metrics.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestClass = 32;

bool is_shipped(const CommandSettings& settings) {
  const std::string& program = settings.arguments.front();
  return settings.folder.empty() && holds(program, '/') && !program.starts_with('/');
}

void check_variable_name(const std::string& name) {
  if (name.empty() || holds(name, '=') || holds(name, '\0')) {
    throw InputError(fmt::format("'{}' cannot be the name of a variable", name));
  }
  if (name == "CUDA_VISIBLE_DEVICES" || name == "ROLLQ_DIR" || name == "ROLLQ_METRICS") {
    throw InputError(fmt::format("the worker sets {} for each attempt; leave it out", name));
  }
}

}  // namespace

std::int64_t parse_bytes(std::string_view text) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr double kMaxBytes = 1e18;
  double amount = -1;
  std::string unit(std::from_chars(text.begin(), text.end(), amount).ptr, text.end());
  std::erase(unit, ' ');
  for (char& letter : unit) letter = static_cast<char>(std::tolower(letter));
  if (const std::size_t power = kPrefixes.find(unit[0]); power != std::string_view::npos) {
    amount = std::ldexp(amount, 10 * (static_cast<int>(power) + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  if ((unit.empty() || unit == "b") && amount >= 0 && amount < kMaxBytes) {
    return static_cast<std::int64_t>(amount);
  }
  throw InputError(fmt::format("'{}' is not a size; write one like 500M or 2G", text));
}

void check_runnable(const CommandSettings& settings) {
  if (settings.arguments.empty() || settings.arguments.front().empty()) {
    throw InputError("the command is empty; name a program");
  }
  std::size_t length = settings.folder.size() + settings.pattern.size();
  for (const std::string& argument : settings.arguments) length += argument.size() + 8;
  for (const auto& [name, value] : settings.variables) {
    check_variable_name(name);
    length += name.size() + value.size() + 8;
  }
  if (length > kLongestCommand) {
    throw InputError("the command and its variables are over 128 KiB; put some in a file");
  }
  const std::string& wanted = settings.resource_class;
  if (!wanted.empty() && (!is_word(wanted) || wanted.size() > kLongestClass)) {
    throw InputError(fmt::format(
        "a class is up to 32 letters, digits, - and _, such as cpu or gpu; not '{}'", wanted));
  }
  if (!settings.folder.empty() && !settings.folder.starts_with('/')) {
    throw InputError(
        fmt::format("the folder '{}' is on the worker, so give its whole path", settings.folder));
  }
  if (!settings.folder.empty() && !settings.files.empty()) {
    throw InputError(
        "a command runs either in a folder of the worker's or among its shipped files; leave out "
        "the folder, or the files");
  }
  if (!settings.pattern.empty()) PatternReader(settings.pattern, settings.pattern_metric);
}

Packed files_of(const CommandSettings& settings, const std::filesystem::path& base) {
  std::vector<std::string> paths = settings.files;
  if (is_shipped(settings)) {
    const std::string& program = paths.emplace_back(settings.arguments.front());
    if (std::error_code unreadable; std::filesystem::is_directory(base / program, unreadable)) {
      throw InputError(fmt::format("{} is a folder; name the program in it", program));
    }
  }
  return pack_files(paths, base);
}

wire::CommandT command_of(const CommandSettings& settings, const std::string& job,
                          std::int64_t task, const std::optional<wire::BlobRefT>& bundle) {
  const double gpus = settings.gpus.value_or(settings.resource_class == "gpu" ? 1 : 0);
  wire::CommandT command;
  command.job = job;
  command.task = task;
  command.arguments = settings.arguments;
  for (const auto& [name, value] : settings.variables) {
    command.variables.push_back(fmt::format("{}={}", name, value));
  }
  if (bundle) command.bundle = boxed(*bundle);
  command.folder = settings.folder;
  command.resource_class = settings.resource_class;
  if (command.resource_class.empty()) command.resource_class = gpus > 0 ? "gpu" : "cpu";
  command.demand = demand_of(settings.cpus.value_or(gpus > 0 ? 0 : 1), gpus);
  command.priority = settings.priority;
  command.memory_limit = settings.memory_limit;
  command.time_limit = settings.time_limit;
  command.stall_limit = settings.stall_limit;
  command.retries = settings.retries;
  command.loss_retries = settings.retries > 0 ? kLossesForgiven : settings.loss_retries;
  command.grace = settings.grace;
  command.pattern = settings.pattern;
  command.pattern_metric = settings.pattern_metric;
  return command;
}

wire::CommandT decode_command(ByteView bytes) {
  auto command = decode<wire::CommandT>(bytes);
  if (!is_word(command.job) || !is_word(command.resource_class) || command.arguments.empty()) {
    throw FormatError("damaged command: it needs a program, and one word each for job and class");
  }
  return command;
}

wire::CommandT stored_command(const wire::JobT& job, std::int64_t task) {
  wire::CommandT command = job.study ? wire::CommandT() : decode_command(job.command);
  command.job = job.id;
  command.task = task;
  if (job.study && !job.study->secret.empty()) {
    command.secret = content_hash(bytes_of(fmt::format("{}.{}", job.study->secret, task)));
  }
  return command;
}

wire::RequirementsT requirements_of(const wire::CommandT& command) {
  wire::RequirementsT requirements;
  requirements.resource_class = command.resource_class;
  requirements.demand = command.demand;
  requirements.capabilities = {capability::kCommand, capability::kExec};
  return requirements;
}

std::string command_line(const wire::CommandT& command) {
  std::string line;
  for (const std::string& argument : command.arguments) {
    line += (line.empty() ? "" : " ") + shell_quoted(with_output_folder(argument, "{dir}"));
  }
  return line;
}

std::string with_output_folder(std::string_view text, std::string_view folder) {
  std::string whole;
  for (const char character : text) {
    whole += character == kOutputFolderMark ? folder : std::string_view(&character, 1);
  }
  return whole;
}

}  // namespace rollq
