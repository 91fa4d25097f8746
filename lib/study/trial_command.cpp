#include "lib/study/trial_command.h"

#include <fmt/format.h>

#include <functional>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/study/parameter_values.h"

namespace rollq {
namespace {

using LookUp = std::function<std::string(const std::string& name)>;

constexpr std::string_view kBraceAdvice = "For a brace itself, write {{ or }}";

/// What `look_up` gives is not searched again, so a value may hold braces.
std::string filled(std::string_view text, const LookUp& look_up) {
  std::string whole;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter != '{' && letter != '}') {
      whole += letter;
    } else if (at + 1 < text.size() && text[at + 1] == letter) {
      whole += text[at++];
    } else {
      const std::size_t end = text.find_first_of("{}", at + 1);
      if (letter == '}' || end == std::string_view::npos || text[end] != '}') {
        throw InputError(
            fmt::format("'{}' has a {} without its pair. {}", excerpt(text), letter, kBraceAdvice));
      }
      whole += look_up(std::string(text.substr(at + 1, end - at - 1)));
      at = end;
    }
  }
  return whole;
}

/// Null if `value`, whose own name is `own`, has no part of that dotted name.
const SettingValue* part_named(const SettingValue& value, const std::string& own,
                               const std::string& name) {
  if (name == own) return &value;
  if (!name.starts_with(own + ".")) return nullptr;
  for (std::size_t item = 0; item < value.items.size(); ++item) {
    const std::string deeper = own + "." + name_of_item(value, item);
    if (const SettingValue* part = part_named(value.items[item], deeper, name)) return part;
  }
  return nullptr;
}

/// A parameter, or a member of a choice. That is empty text if only other choices have it.
std::optional<std::string> parameter_text(const SearchSpace& space, const Point& point,
                                          const std::string& name) {
  if (const auto index = active_named(space, point, name)) {
    return value_text(value_in(space, point, *index));
  }
  std::optional<std::string> text;
  for (std::size_t index = 0; index < space.size(); ++index) {
    const Parameter& parameter = space[index];
    if (!name.starts_with(parameter.name + ".")) continue;
    if (is_active(space, point, index)) {
      const SettingValue value = value_in(space, point, index);
      if (const SettingValue* part = part_named(value, parameter.name, name)) {
        return value_text(*part);
      }
    }
    for (const SettingValue& choice : parameter.choices) {
      if (part_named(choice, parameter.name, name) != nullptr) text = "";
    }
  }
  return text;
}

std::string placeholder_value(const StudySettings& study, const Point& point, std::int64_t run,
                              const std::string& name) {
  if (const auto text = parameter_text(study.space, point, name)) return *text;
  if (name == "*") return params_of(study.space, point).dump();
  if (name == "dir") return {kOutputFolderMark};
  if (name == "seed") return std::to_string(study.seed + study.repeat_of(run));
  if (name == "trial") return std::to_string(study.trial_of(run));
  std::vector<std::string> known = column_names(study.space);
  known.insert(known.end(), {"dir", "seed", "trial"});
  throw InputError(fmt::format("{{{}}} is not in [space]; {}. {}", excerpt(name),
                               suggest(name, known), kBraceAdvice));
}

Point lowest_point(const SearchSpace& space) {
  Point point(space.size());
  std::ranges::transform(space, point.begin(), &Parameter::low);
  return point;
}

void check_parameter_names(const StudySettings& study) {
  const bool varies_seed = study.seeds > 1 || study.confirm.trials > 0;
  for (const Parameter& parameter : study.space) {
    if (parameter.name != "dir" && (parameter.name != "seed" || !varies_seed)) continue;
    throw InputError(fmt::format("{}: {{{}}} is {}; give this parameter another name",
                                 parameter.origin, parameter.name,
                                 parameter.name == "dir" ? "a run's output folder"
                                 : study.seeds > 1       ? "what study.seeds varies"
                                                         : "what study.confirm varies"));
  }
}

std::string script_word(std::string_view text) {
  return shell_quoted(with_output_folder(text, "{dir}"));
}

}  // namespace

CommandSettings command_for(const StudySettings& study, const Point& point, std::int64_t run) {
  const LookUp look_up = [&](const std::string& name) {
    return placeholder_value(study, point, run, name);
  };
  CommandSettings command = study.trial.command;
  for (std::string& argument : command.arguments) argument = filled(argument, look_up);
  for (auto& [name, value] : command.variables) value = filled(value, look_up);
  command.pattern_metric = study.metric;
  command.loss_retries = kLossesForgiven;
  return command;
}

Packed files_for(const StudySettings& study) {
  const CommandSettings& stated = study.trial.command;
  // A program that differs from trial to trial travels only if `files` names it.
  if (!placeholders_in({.arguments = {stated.arguments.front()}}).empty()) {
    return pack_files(stated.files, study.trial.base);
  }
  return files_of(command_for(study, lowest_point(study.space), 0), study.trial.base);
}

void check_trial_command(const StudySettings& study, const SettingKeys& keys) {
  check_parameter_names(study);
  const Point point = lowest_point(study.space);
  const LookUp look_up = [&](const std::string& name) {
    return placeholder_value(study, point, 0, name);
  };
  std::string key = "trial.command";
  try {
    for (const std::string& argument : study.trial.command.arguments) filled(argument, look_up);
    key = "trial.env";
    for (const auto& [name, value] : study.trial.command.variables) filled(value, look_up);
    CommandSettings command = command_for(study, point, 0);
    const std::string pattern = std::exchange(command.pattern, "");
    key = "trial";
    check_runnable(command);
    key = "trial.pattern";
    command.pattern = pattern;
    check_runnable(command);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}: {}", keys.origin(key), key, error.what()));
  }
}

std::set<std::string> placeholders_in(const CommandSettings& command) {
  std::set<std::string> names;
  const LookUp note = [&](const std::string& name) { return *names.insert(name).first; };
  for (const std::string& argument : command.arguments) filled(argument, note);
  for (const auto& [name, value] : command.variables) filled(value, note);
  return names;
}

std::string script_for(const StudySettings& study, const Point& point, std::int64_t run) {
  const CommandSettings command = command_for(study, point, run);
  std::string flags;
  if (!command.resource_class.empty()) flags += " --class " + command.resource_class;
  const auto add_unless_zero = [&](std::string_view flag, auto value) {
    if (value != 0) flags += fmt::format(" --{}={}", flag, value);
  };
  add_unless_zero("priority", command.priority);
  add_unless_zero("memory", command.memory_limit);
  add_unless_zero("time-limit", command.time_limit);
  add_unless_zero("stall-limit", command.stall_limit);
  add_unless_zero("retries", command.retries);
  if (command.cpus) flags += fmt::format(" --cpus {}", *command.cpus);
  if (command.gpus) flags += fmt::format(" --gpus {}", *command.gpus);
  if (!command.pattern.empty()) flags += " --pattern=" + shell_quoted(command.pattern);
  if (!command.folder.empty()) flags += " --chdir " + shell_quoted(command.folder);
  for (const std::string& file : command.files) flags += " --file=" + shell_quoted(file);
  for (const auto& [name, value] : command.variables) {
    flags += " --env=" + script_word(fmt::format("{}={}", name, value));
  }
  std::string words;
  for (const std::string& argument : command.arguments) words += " " + script_word(argument);
  return fmt::format(
      "#!/bin/sh\n# Runs trial {} again. Arguments go to `rollq run`.\ncd {} &&\n"
      "  exec rollq run{} \"$@\" --{}\n",
      study.trial_of(run), shell_quoted(study.trial.base), flags, words);
}

}  // namespace rollq
