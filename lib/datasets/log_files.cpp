#include "lib/datasets/log_files.h"

#include <fmt/format.h>
#include <glob.h>
#include <zip.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/file_streams.h"
#include "lib/core/text.h"

namespace rollq::logs {
namespace {

namespace fs = std::filesystem;

/// A little more than deflate can reach.
constexpr std::uint64_t kHighestZipRatio = 1100;

bool is_hidden(const fs::path& path) {
  return std::ranges::any_of(path, [](const fs::path& part) {
    const std::string& name = part.native();
    return (name.starts_with('.') && name != ".") || name.starts_with("~$") || name == "__MACOSX";
  });
}

/// Leaves those that are named as logs, unless none is: their content then says what is wrong.
void keep_logs(std::vector<LogFile>& files, std::vector<std::string>& notes) {
  constexpr std::array<std::string_view, 6> kEndings = {".json", ".jsonl", ".ndjson",
                                                        ".csv",  ".tsv",   ".zip"};
  std::ranges::sort(files, [](const LogFile& one, const LogFile& other) {
    return strverscmp(one.name.c_str(), other.name.c_str()) < 0;
  });
  const auto others = std::ranges::stable_partition(
      files, [&](const LogFile& file) { return holds(kEndings, extension_of(file.name)); });
  if (others.empty() || others.size() == files.size()) return;
  notes.push_back(
      fmt::format("left out {} not named as a log (.json, .jsonl, .ndjson, .csv, .tsv or .zip), "
                  "first {}",
                  counted(std::ssize(others), "file"), others.front().name));
  files.erase(others.begin(), others.end());
}

LogFile plain_file(const fs::path& path) {
  std::error_code error;
  const auto size = static_cast<std::int64_t>(fs::file_size(path, error));
  if (error) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(),
                                 fs::exists(path) ? "it is no ordinary file" : error.message()));
  }
  return {path.string(), size, [path] {
            return [file = std::make_shared<InputFile>(path),
                    offset = std::int64_t{0}](std::span<char> room) mutable {
              const Bytes block = file->read_at(offset, room.size());
              text_of(block).copy(room.data(), room.size());
              offset += std::ssize(block);
              return block.size();
            };
          }};
}

void add_path(const fs::path& path, std::vector<LogFile>& files) {
  if (!fs::is_directory(path)) return files.push_back(plain_file(path));
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    // A link to a folder may lead back here, or to the newest of several runs.
    const bool is_linked_folder = entry.is_symlink() && entry.is_directory();
    if (!is_hidden(entry.path().filename()) && !is_linked_folder) add_path(entry.path(), files);
  }
}

std::vector<fs::path> glob_matches(const fs::path& path) {
  // The folders that exist are meant as they are written, even with brackets in their names.
  std::string pattern;
  fs::path so_far;
  for (const fs::path& part : path) {
    const bool is_literal = fs::exists(so_far /= part);
    if (!pattern.empty() && !pattern.ends_with('/')) pattern += '/';
    for (const char letter : part.native()) {
      if (is_literal && holds(std::string_view("*?[\\"), letter)) pattern += '\\';
      pattern += letter;
    }
  }
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::erase_if(paths, [](const fs::path& match) { return is_hidden(match.filename()); });
  return paths;
}

/// An archive is open only while it is read, since a folder may hold thousands.
class ZipArchive {
 public:
  explicit ZipArchive(std::string path) : path_(std::move(path)) {}

  zip_t* get() {
    int code = 0;
    if (!zip_) zip_.reset(zip_open(path_.c_str(), ZIP_RDONLY, &code));
    if (zip_) return zip_.get();
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string why = zip_error_strerror(&error);
    zip_error_fini(&error);
    throw InputError(fmt::format("cannot open the archive {}: {}; is it whole?", path_, why));
  }

  void close() { zip_.reset(); }

 private:
  std::string path_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, zip_discard};
};

ReadBytes open_entry(zip_t* zip, const zip_stat_t& entry, const std::string& name) {
  zip_file_t* opened = zip_fopen_index(zip, entry.index, 0);
  if (opened == nullptr) {
    throw InputError(fmt::format("cannot read {}: {}; unpack it first", name, zip_strerror(zip)));
  }
  return [file = std::shared_ptr<zip_file_t>(opened, zip_fclose), left = entry.size,
          name](std::span<char> room) mutable {
    const zip_int64_t count = zip_fread(file.get(), room.data(), room.size());
    if (count < 0 || std::cmp_greater(count, left)) {
      throw InputError(fmt::format(
          "{} is damaged: {}", name,
          count < 0 ? zip_file_strerror(file.get()) : "it is longer than its archive says"));
    }
    left -= static_cast<std::uint64_t>(count);
    return static_cast<std::size_t>(count);
  };
}

std::vector<LogFile> entries_of(const LogFile& file) {
  const auto archive = std::make_shared<ZipArchive>(file.name);
  std::vector<LogFile> entries;
  std::uint64_t room = kHighestZipRatio * static_cast<std::uint64_t>(file.size);
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive->get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive->get(), static_cast<zip_uint64_t>(index), 0, &entry) != 0) {
      throw InputError(fmt::format("{} is damaged: {}", file.name, zip_strerror(archive->get())));
    }
    const std::string path = entry.name;
    if (path == "[Content_Types].xml" || path == "mimetype") {
      throw InputError(fmt::format("{} is a workbook; save its sheet as CSV", file.name));
    }
    if (path.ends_with('/') || is_hidden(path)) continue;
    if (entry.size > room) {
      throw InputError(fmt::format("{} would unpack to over {} times its size; unpack it yourself",
                                   file.name, kHighestZipRatio));
    }
    room -= entry.size;
    const std::string name = file.name + "/" + path;
    entries.push_back({name, static_cast<std::int64_t>(entry.size),
                       [archive, entry, name] { return open_entry(archive->get(), entry, name); }});
  }
  archive->close();
  return entries;
}

bool is_zip(const LogFile& file) {
  std::array<char, 4> start{};
  file.open()(start);
  const std::string_view magic(start.data(), start.size());
  return magic == "PK\3\4" || magic == "PK\5\6";
}

std::vector<LogFile> files_on_disk(const std::string& path) {
  std::vector<LogFile> files;
  try {
    const std::vector<fs::path> paths =
        fs::exists(path) ? std::vector<fs::path>{path} : glob_matches(path);
    if (paths.empty()) throw InputError(fmt::format("no file or folder matches {}", path));
    for (const fs::path& match : paths) add_path(match, files);
  } catch (const fs::filesystem_error& error) {
    throw InputError(
        fmt::format("cannot read {}: {}", error.path1().string(), error.code().message()));
  }
  return files;
}

}  // namespace

std::vector<LogFile> log_files(const std::string& path, std::vector<std::string>& notes) {
  std::vector<LogFile> on_disk = files_on_disk(path);
  keep_logs(on_disk, notes);
  std::vector<LogFile> files;
  for (const LogFile& file : on_disk) {
    std::vector<LogFile> inside = is_zip(file) ? entries_of(file) : std::vector{file};
    keep_logs(inside, notes);
    files.insert(files.end(), inside.begin(), inside.end());
  }
  if (files.empty()) throw InputError(fmt::format("{} holds no files", path));
  return files;
}

std::string extension_of(const std::string& name) {
  std::string extension = fs::path(name).extension();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension;
}

}  // namespace rollq::logs
