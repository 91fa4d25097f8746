#include "lib/jobfile/algorithm_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "lib/algorithms/registry.h"
#include "lib/core/text.h"
#include "lib/jobfile/python_keys.h"
#include "lib/jobfile/task_defaults.h"

namespace rollq {
namespace {

SettingKey& add_copy(SettingKeys& keys, const SettingKey& key) {
  SettingKey& copy = keys.add(key.name, key.field, key.on_resume, key.help);
  copy.default_note = key.default_note;
  copy.barred = key.barred;
  return copy;
}

bool is_unused(const std::string& key, const AlgorithmInfo& algorithm) {
  return std::ranges::any_of(algorithm.unused_keys, [&](const std::string& name) {
    return key == name || key.starts_with(name + ".") ||
           (name.starts_with("model.") && key.ends_with("." + name));
  });
}

}  // namespace

std::string algorithm_named_in(const std::vector<SettingValue>& layers,
                               const std::filesystem::path& folder) {
  std::string name = all_algorithms().front().name();
  for (const SettingValue& layer : layers) {
    const auto value = std::ranges::find(layer.items, "algorithm", &SettingValue::name);
    if (value == layer.items.end()) continue;
    const std::string text = text_in(*value).value_or("");
    const bool is_own = holds(text, ':') || text.ends_with(".py");
    (is_own ? python_field(name, folder) : choice_field(name, algorithm_names()))
        .read(*value, "algorithm");
  }
  return name;
}

Field algorithm_field(const AlgorithmChoice& algorithm) {
  std::string unused;
  return {choice_field(unused, algorithm_names()).takes + R"(, or "file.py:Class")",
          [](const auto&, const auto&) {}, [&algorithm] { return toml_text(algorithm.name()); }};
}

void describe_algorithms(SettingKeys& keys, JobSettings& job) {
  std::map<std::string, std::vector<std::string>> owners;
  for (AlgorithmChoice other : all_algorithms()) {
    SettingKeys theirs;
    other->describe(theirs);
    for (const SettingKey& key : theirs.all()) owners[key.name].push_back(toml_text(other.name()));
  }
  job.algorithm->describe(keys);
  for (const auto& [name, algorithms] : owners) {
    if (std::ranges::count(keys.all(), "train." + name, &SettingKey::name) > 0) continue;
    keys.add(name, {.write = [] { return std::string(); }}, OnResume::ignored, "").barred =
        fmt::format(R"(is only for algorithm {}, and this job's is "{}"; remove the key)",
                    fmt::join(algorithms, " or "), job.algorithm.name());
  }
}

SettingKeys without_unused(const SettingKeys& keys, const AlgorithmInfo& algorithm) {
  SettingKeys fitted;
  for (const SettingKey& key : keys.all()) {
    SettingKey& copy = add_copy(fitted, key);
    if (!is_unused(key.name, algorithm)) continue;
    copy.barred = fmt::format(R"(means nothing to algorithm "{}"; remove the key)", algorithm.name);
  }
  return fitted;
}

std::string algorithm_manual(JobSettings& defaults, const SettingKeys& shared,
                             const SettingKeys& usual) {
  const AlgorithmInfo& algorithm = defaults.algorithm.info();
  std::string text = fmt::format("\n### For `{}`\n\n{}\n", algorithm.name, algorithm.summary);
  std::vector<std::string> changed;
  for (const SettingKey& key : shared.all()) {
    const std::string value = key.field.write();
    if (key.name == "algorithm" || value == usual.value(key.name)) continue;
    changed.push_back(fmt::format("`{} = {}`", key.name, value));
  }
  if (!changed.empty()) text += fmt::format("Its own defaults: {}.\n", fmt::join(changed, ", "));
  if (!algorithm.unused_keys.empty()) {
    text += fmt::format("It does not take `{}`.\n", fmt::join(algorithm.unused_keys, "`, `"));
  }
  text += task_defaults_manual(algorithm);
  SettingKeys own;
  own.begin_table("train");
  defaults.algorithm->describe(own);
  // The table goes without the heading of [train].
  const std::string table = own.manual();
  return table.empty() ? text : text + table.substr(table.find("\n|"));
}

}  // namespace rollq
