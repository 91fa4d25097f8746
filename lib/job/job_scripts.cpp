#include "lib/job/job_scripts.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/files.h"

namespace rollq {
namespace {

constexpr std::size_t kLargestModelFile = std::size_t{128} << 20;
constexpr std::size_t kLargestLossFile = std::size_t{1} << 20;

struct NamedFile {
  std::string key;
  std::string path;
  std::size_t limit;
};

std::vector<NamedFile> model_files(const JobSettings& settings) {
  std::vector<NamedFile> files;
  const auto add = [&](const std::string& table, const ModelSettings& model) {
    if (!model.file.empty()) files.push_back({table + ".file", model.file, kLargestModelFile});
  };
  if (settings.policies.empty()) add("model", settings.model);
  for (const PolicySettings& policy : settings.policies) {
    if (policy.has_model()) add(fmt::format("policies.{}.model", policy.name), policy.model);
  }
  return files;
}

}  // namespace

bool acts_by_script(const JobSettings& settings) { return !model_files(settings).empty(); }

bool learns_by_script(const JobSettings& settings) {
  return acts_by_script(settings) || !settings.train.loss.empty();
}

Columns read_scripts(const JobSettings& settings) {
  std::vector<NamedFile> files = model_files(settings);
  if (!settings.train.loss.empty()) {
    files.push_back({"train.loss", settings.train.loss, kLargestLossFile});
  }
  Columns scripts;
  for (const auto& [key, path, limit] : files) {
    try {
      if (scripts.set(path, Column::of(read_file(path, limit))).size() == 0) {
        throw InputError(fmt::format("{} is empty", path));
      }
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", key, error.what()));
    }
  }
  return scripts;
}

Columns saved_scripts(const Checkpoint& checkpoint) {
  const auto found = checkpoint.sections.find(kScriptsSection);
  return found == checkpoint.sections.end() ? Columns() : decode_columns(found->second);
}

std::vector<std::string> changed_scripts(const Columns& scripts) {
  std::vector<std::string> changed;
  for (const auto& [path, content] : scripts) {
    std::error_code absent;
    const std::uintmax_t size = std::filesystem::file_size(path, absent);
    if (absent) continue;
    if (size != content.size() || !std::ranges::equal(read_file(path), content.bytes())) {
      changed.push_back(path);
    }
  }
  return changed;
}

Script script_at(const JobSettings& settings, const std::string& path) {
  if (path.empty()) return {};
  const Column* content = settings.scripts.find(path);
  if (content == nullptr || content->size() == 0) {
    throw InputError(fmt::format("the job names {}, but was submitted without that file", path));
  }
  return {path, *content};
}

}  // namespace rollq
