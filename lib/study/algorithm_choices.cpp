#include "lib/study/algorithm_choices.h"

#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/jobfile/job_keys.h"
#include "lib/study/parameter_values.h"

namespace rollq {
namespace {

/// Empty if that choice names none.
std::string algorithm_in(const Parameter& parameter, const SettingValue& choice) {
  if (const SettingValue* member = algorithm_member(parameter, choice)) return member->text;
  return parameter.name == "algorithm" ? choice.text : "";
}

SearchSpace::const_iterator algorithm_parameter(const SearchSpace& space) {
  return std::ranges::find_if(space, [](const Parameter& parameter) {
    return !parameter.is_inner() && std::ranges::any_of(parameter.choices, [&](const auto& choice) {
      return !algorithm_in(parameter, choice).empty();
    });
  });
}

/// Empty for an unknown algorithm, whose trials say what is wrong with it.
std::set<std::string> keys_taken_by(const std::string& algorithm) {
  std::set<std::string> taken;
  try {
    JobSettings job = job_defaults(algorithm);
    const SettingKeys keys = job_keys(job);
    for (const SettingKey& key : keys.all()) {
      if (key.barred.empty()) taken.insert(key.name);
    }
  } catch (const Error&) {
    return {};
  }
  return taken;
}

bool is_among_keys(const std::string& name, const std::vector<std::string>& keys) {
  return std::ranges::any_of(
      keys, [&](const std::string& key) { return name == key || name.starts_with(key + "."); });
}

void drop_keys(const std::vector<std::string>& keys, const std::string& prefix,
               SettingValue& table) {
  std::erase_if(table.items,
                [&](const SettingValue& member) { return holds(keys, prefix + member.name); });
  for (SettingValue& member : table.items) {
    if (member.kind == SettingValue::Kind::table)
      drop_keys(keys, prefix + member.name + ".", member);
  }
}

}  // namespace

const SettingValue* algorithm_member(const Parameter& parameter, const SettingValue& value) {
  if (holds(parameter.name, '.')) return nullptr;
  if (const SettingValue* member = member_named(value, "algorithm")) return member;
  return parameter.name == "algorithm" ? member_named(value, "name") : nullptr;
}

void add_algorithm_conditions(StudySettings& study) {
  const auto chooser = algorithm_parameter(study.space);
  if (chooser == study.space.end()) return;
  std::map<std::string, std::set<std::string>> taken;
  std::set<std::string> of_any;
  for (const SettingValue& choice : chooser->choices) {
    const std::string algorithm = algorithm_in(*chooser, choice);
    if (!taken.contains(algorithm)) taken[algorithm] = keys_taken_by(algorithm);
    of_any.insert(taken[algorithm].begin(), taken[algorithm].end());
  }
  auto& foreign = study.trial.foreign_keys;
  for (const auto& [algorithm, own] : taken) {
    if (!own.empty())
      std::ranges::set_difference(of_any, own, std::back_inserter(foreign[algorithm]));
  }
  for (Parameter& parameter : study.space) {
    std::vector<int> branches;
    for (int branch = 0; branch < std::ssize(chooser->choices); ++branch) {
      const std::string algorithm = algorithm_in(*chooser, chooser->choices[branch]);
      if (!is_among_keys(parameter.name, foreign[algorithm])) branches.push_back(branch);
    }
    if (parameter.is_inner() || branches.size() == chooser->choices.size()) continue;
    parameter.parent = static_cast<int>(chooser - study.space.cbegin());
    parameter.branches = std::move(branches);
  }
}

void drop_foreign_keys(const StudySettings& study, const Point& point, SettingValue& table) {
  if (study.trial.foreign_keys.empty()) return;
  const auto chooser = algorithm_parameter(study.space);
  const SettingValue choice = value_of_parameter(*chooser, point[chooser - study.space.begin()]);
  const auto foreign = study.trial.foreign_keys.find(algorithm_in(*chooser, choice));
  if (foreign != study.trial.foreign_keys.end()) drop_keys(foreign->second, "", table);
}

}  // namespace rollq
