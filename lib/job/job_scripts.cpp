#include "lib/job/job_scripts.h"

#include <fmt/format.h>

#include <cctype>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/hosted/env_source.h"
#include "lib/job/policies.h"

namespace rollq {
namespace {

constexpr std::size_t kLargestModelFile = std::size_t{128} << 20;
constexpr std::size_t kLargestLossFile = std::size_t{1} << 20;

/// Among the scripts, whose other names are absolute paths: one bundle of all the job's Python, and
/// the submitter's folder that its paths start from.
constexpr std::string_view kPythonFiles = "python/files";
constexpr std::string_view kPythonBase = "python/base";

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

bool has_torchscript_loss(const JobSettings& settings) {
  return !settings.train.loss.empty() && !is_python_target(settings.train.loss);
}

std::string from_base(const std::string& path, const std::filesystem::path& base) {
  if (!path.starts_with('/')) return path;
  return std::filesystem::path(path).lexically_normal().lexically_relative(base);
}

/// The job's Python and the files that it reads, with their paths from `base`.
std::vector<NamedCode> python_of(const JobSettings& settings, const std::filesystem::path& base) {
  std::vector<NamedCode> all;
  const auto add = [&](const char* key, const std::string& target) {
    if (is_python_target(target)) all.push_back({key, from_base(target, base)});
  };
  add("algorithm", settings.algorithm.name());
  add("train.loss", settings.train.loss);
  for (const PolicySettings& policy : policies_of(settings)) {
    if (!policy.has_model()) continue;
    add("model.module", policy.model.module);
    add("model.critic_module", policy.model.critic_module);
    for (const std::string& file : policy.model.files) {
      all.push_back({"model.files", from_base(file, base), /*is_data=*/true});
    }
  }
  return all;
}

/// The job file's folder. A path that goes up from there must not pass a link.
std::filesystem::path python_base(const JobSettings& settings) {
  const std::filesystem::path folder = settings.env.folder;
  const auto goes_up = [](const NamedCode& code) { return code.target.starts_with("../"); };
  return std::ranges::any_of(python_of(settings, folder), goes_up) ? weakly_canonical(folder)
                                                                   : folder;
}

const Column& submitted(const JobSettings& settings, std::string_view part, std::string_view name) {
  const Column* content = settings.scripts.find(part);
  if (content != nullptr && content->size() > 0) return *content;
  throw InputError(fmt::format("the job names {}, but was submitted without that file", name));
}

Script torchscript_at(const JobSettings& settings, const std::string& path) {
  return path.empty() ? Script() : Script{path, submitted(settings, path, path)};
}

Script python_script(const JobSettings& settings, const std::string& target,
                     const std::string& params, const Seat& seat) {
  if (target.empty()) return {};
  return {from_base(target, text_of(submitted(settings, kPythonBase, target).bytes())),
          submitted(settings, kPythonFiles, target),
          fmt::format(R"({{"params":{},"seed":{},"threads":{},"space":{}}})", params, settings.seed,
                      std::max(settings.train.cpus, 1),
                      space_json(without_mask(seat.spaces().observation)))};
}

}  // namespace

bool is_python_target(std::string_view text) {
  const auto is_dotted_name = [](std::string_view name) {
    const auto fits = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.' || c >= 0x80;
    };
    return !name.empty() && std::ranges::all_of(name, fits);
  };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(".py")) return false;
  const std::string_view place = text.substr(0, colon);
  return is_dotted_name(text.substr(colon + 1)) &&
         (place.ends_with(".py") || is_dotted_name(place));
}

bool acts_by_torchscript(const JobSettings& settings) { return !model_files(settings).empty(); }

bool learns_by_torchscript(const JobSettings& settings) {
  return acts_by_torchscript(settings) || has_torchscript_loss(settings);
}

bool acts_in_python(const JobSettings& settings) {
  return any_model(settings, [](const ModelSettings& model) { return !model.module.empty(); });
}

bool updates_in_python(const JobSettings& settings) {
  return is_python_target(settings.algorithm.name()) || is_python_target(settings.train.loss);
}

bool learns_in_python(const JobSettings& settings) {
  const auto has_critic = [](const ModelSettings& model) { return !model.critic_module.empty(); };
  return acts_in_python(settings) || updates_in_python(settings) || any_model(settings, has_critic);
}

Columns read_scripts(const JobSettings& settings) {
  std::vector<NamedFile> files = model_files(settings);
  if (has_torchscript_loss(settings)) {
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
  if (!learns_in_python(settings)) return scripts;
  scripts.set(kPythonBase, Column::of(bytes_of(python_base(settings).string())));
  renew_python(scripts, settings);
  return scripts;
}

Columns saved_scripts(const Checkpoint& checkpoint) {
  const auto found = checkpoint.sections.find(kScriptsSection);
  return found == checkpoint.sections.end() ? Columns() : decode_columns(found->second);
}

std::vector<std::string> changed_scripts(const Columns& scripts) {
  std::vector<std::string> changed;
  for (const auto& [path, content] : scripts) {
    if (!path.starts_with('/')) continue;
    std::error_code absent;
    const std::uintmax_t size = std::filesystem::file_size(path, absent);
    if (absent) continue;
    if (size != content.size() || !std::ranges::equal(read_file(path), content.bytes())) {
      changed.push_back(path);
    }
  }
  return changed;
}

bool renew_python(Columns& scripts, const JobSettings& settings) {
  if (scripts.find(kPythonBase) == nullptr) return false;
  const std::filesystem::path base = text_of(scripts.at(kPythonBase).bytes());
  const Column files = Column::of(seal_code(python_of(settings, base), base));
  const Column* before = scripts.find(kPythonFiles);
  const bool has_changed = before != nullptr && *before != files;
  scripts.set(kPythonFiles, files);
  return has_changed;
}

Script model_script(const JobSettings& settings, const Seat& seat) {
  const ModelSettings& model = settings.model;
  return model.module.empty() ? torchscript_at(settings, model.file)
                              : python_script(settings, model.module, model.params, seat);
}

Script critic_script(const JobSettings& settings, const Seat& seat) {
  return python_script(settings, settings.model.critic_module, settings.model.critic_params, seat);
}

Script loss_script(const JobSettings& settings, const Seat& seat) {
  const TrainSettings& train = settings.train;
  return has_torchscript_loss(settings) ? torchscript_at(settings, train.loss)
                                        : python_script(settings, train.loss, train.params, seat);
}

Script learning_script(const JobSettings& settings, const Seat& seat) {
  if (const std::string& name = settings.algorithm.name(); is_python_target(name)) {
    return python_script(settings, name, settings.train.params, seat);
  }
  if (!settings.train.loss.empty()) return loss_script(settings, seat);
  if (!settings.model.critic_module.empty()) return critic_script(settings, seat);
  return settings.model.module.empty() ? Script() : model_script(settings, seat);
}

}  // namespace rollq
