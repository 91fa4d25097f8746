#include "lib/hosted/env_source.h"

#include <fmt/format.h>

#include <set>
#include <sstream>

#include "lib/bundle/file_bundle.h"
#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

namespace fs = std::filesystem;

/// Each checkpoint holds a copy.
constexpr std::size_t kLargestSource = std::size_t{64} << 20;

/// The first names of the modules that the import statements of a Python file name.
std::set<std::string> imports_in(std::string text) {
  if (text.starts_with("\ufeff")) text.erase(0, 3);
  std::ranges::replace_if(text, [](char c) { return c == ';' || c == ':' || c == '\r'; }, '\n');
  std::set<std::string> names;
  std::istringstream statements(text);
  for (std::string statement; std::getline(statements, statement);) {
    std::ranges::replace(statement, ',', ' ');
    std::istringstream words(statement.substr(0, statement.find('#')));
    std::string verb;
    if (!(words >> verb) || (verb != "import" && verb != "from")) continue;
    for (std::string word; words >> word;) {
      if (word == "as" && words >> word) continue;
      names.insert(word.substr(0, word.find('.')));
      if (verb == "from") break;
    }
  }
  return names;
}

/// All paths are from `base`.
class SourceFinder {
 public:
  explicit SourceFinder(fs::path base) : base_(std::move(base)) {}

  std::vector<std::string> paths() const { return {found_.begin(), found_.end()}; }

  void add_path(const char* key, const fs::path& path) {
    if (path.is_absolute()) return;
    if (!exists(path)) {
      throw InputError(fmt::format("{}: there is no {}; relative paths start at the job file", key,
                                   (base_ / path).lexically_normal().string()));
    }
    if (path.extension() != ".py") {
      found_.insert(path);
      return;
    }
    fs::path root = path.lexically_normal().parent_path();
    roots_.insert(root);
    if (exists(root / "__init__.py") && root.has_filename() && root.filename() != "..") {
      while (root.has_parent_path() && root.parent_path().filename() != ".." &&
             exists(root.parent_path() / "__init__.py")) {
        root = root.parent_path();
      }
      roots_.insert(root.parent_path());
      add_package(root);
    }
    add_python(path);
  }

  /// "file.py:name" or "module:name".
  void add_code(const char* key, const std::string& target) {
    if (!holds(target, ':')) return;
    const std::string place = target.substr(0, target.rfind(':'));
    place.ends_with(".py") ? add_path(key, place) : add_module(place.substr(0, place.find('.')));
  }

  /// A word of a command that may or may not name a file.
  void add_if_file(const fs::path& path) {
    std::error_code unreadable;
    if (fs::is_regular_file(base_ / path, unreadable)) add_path("env.command", path);
  }

 private:
  bool exists(const fs::path& path) const {
    std::error_code unreadable;
    return fs::exists(base_ / path, unreadable);
  }

  void add_python(const fs::path& file) {
    if (!found_.insert(file.lexically_normal()).second) return;
    const Bytes text = read_file(base_ / file, kLargestSource);
    for (const std::string& name : imports_in(std::string(text_of(text)))) add_module(name);
  }

  void add_module(const std::string& name) {
    if (name.empty() || holds(name, '/')) return;
    for (const fs::path& root : roots_) {
      exists(root / (name + ".py")) ? add_python(root / (name + ".py")) : add_package(root / name);
    }
  }

  /// Its code alone, which includes compiled extensions.
  void add_package(const fs::path& folder) {
    std::error_code unreadable;
    if (exists(folder / "pyvenv.cfg") ||
        !packages_.insert(fs::canonical(base_ / folder, unreadable)).second) {
      return;
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(base_ / folder, unreadable)) {
      const fs::path path = folder / entry.path().filename();
      if (path.filename().string().starts_with('.')) continue;
      if (entry.is_directory(unreadable)) {
        add_package(path);
      } else if (path.extension() == ".py") {
        add_python(path);
      } else if (path.extension() == ".so") {
        found_.insert(path);
      }
    }
  }

  fs::path base_;
  /// The folders that will be on Python's path.
  std::set<fs::path> roots_{fs::path()};
  std::set<fs::path> packages_;
  std::set<fs::path> found_;
};

bool is_local_requirement(const std::string& requirement) {
  if (requirement.starts_with('-') || holds(requirement, ':')) return false;
  const fs::path ending = fs::path(requirement).extension();
  return holds(requirement, '/') || requirement == "." || ending == ".txt" || ending == ".whl" ||
         ending == ".gz" || ending == ".zip";
}

}  // namespace

Bytes seal_source(const EnvSettings& training, const EnvSettings& evaluation) {
  if (!is_hosted(training)) return {};
  SourceFinder finder(training.folder);
  if (is_python(training)) {
    finder.add_code("the environment", training.id);
    for (const WrapperSettings& wrapper : training.wrappers) {
      finder.add_code("env.wrappers", wrapper.name);
    }
    finder.add_code("env.callbacks", training.callbacks);
    finder.add_code("evaluation.function", evaluation.function);
    for (const auto& [policy, function] : training.policy_functions) {
      finder.add_code(fmt::format("policies.{}.function", policy).c_str(), function);
    }
    for (const std::string& requirement : training.requirements) {
      if (is_local_requirement(requirement)) finder.add_path("env.requirements", requirement);
    }
  } else if (training.kind == EnvKind::library) {
    finder.add_path("env.library", training.id);
  } else {
    if (holds(training.id, '/')) finder.add_path("env.command", training.id);
    for (const std::string& word : training.arguments) finder.add_if_file(word);
  }
  for (const std::string& file : training.files) {
    if (file.starts_with('/')) {
      throw InputError(fmt::format(
          "env.files: {} would not have that path on a worker; give its path from the job file",
          file));
    }
    finder.add_path("env.files", file);
  }
  const std::vector<std::string> paths = finder.paths();
  return paths.empty() ? Bytes() : seal_bundle(pack_files(paths, training.folder, kLargestSource));
}

Bytes seal_code(std::span<const NamedCode> code, const fs::path& base) {
  SourceFinder finder(base);
  for (const auto& [key, target, is_data] : code) {
    is_data ? finder.add_path(key, target) : finder.add_code(key, target);
  }
  return seal_bundle(pack_files(finder.paths(), base, kLargestSource));
}

void attach_source(EnvSettings& training, EnvSettings& evaluation, Bytes sealed) {
  if (sealed.empty()) return;
  std::string hash = content_hash(sealed);
  training.source =
      std::make_shared<const EnvSource>(EnvSource{std::move(sealed), std::move(hash)});
  evaluation.source = training.source;
}

}  // namespace rollq
