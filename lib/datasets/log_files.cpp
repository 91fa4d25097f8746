#include "lib/datasets/log_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glob.h>
#include <zip.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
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

constexpr std::array<std::string_view, 6> kTextEndings = {".json", ".jsonl", ".ndjson",
                                                          ".csv",  ".tsv",   ".zip"};
constexpr std::array<std::string_view, 5> kArrayEndings = {".parquet", ".pq", ".npz", ".hdf5",
                                                           ".h5"};

bool is_named_as_text(const LogFile& file) { return holds(kTextEndings, extension_of(file.name)); }

/// Leaves those that are named as logs, unless none is: their content then says what is wrong.
void keep_logs(std::vector<LogFile>& files, bool with_arrays, std::vector<std::string>& notes) {
  std::ranges::sort(files, [](const LogFile& one, const LogFile& other) {
    return strverscmp(one.name.c_str(), other.name.c_str()) < 0;
  });
  const auto others = std::ranges::stable_partition(files, [&](const LogFile& file) {
    const bool has_arrays = !file.reader.empty() || holds(kArrayEndings, extension_of(file.name));
    return is_named_as_text(file) || (with_arrays && has_arrays);
  });
  if (others.empty() || others.size() == files.size()) return;
  notes.push_back(fmt::format(
      "left out {} not named as a log ({}{}), first {}", counted(std::ssize(others), "file"),
      fmt::join(kTextEndings, ", "),
      with_arrays ? fmt::format(", {}", fmt::join(kArrayEndings, ", ")) : "", others.front().name));
  files.erase(others.begin(), others.end());
}

/// A file of arrays beside another of the same name is that one in another format.
void drop_copies(std::vector<LogFile>& files, std::vector<std::string>& notes) {
  const auto stem = [](const LogFile& file) { return fs::path(file.name).replace_extension(); };
  std::set<fs::path> stems;
  for (const LogFile& file : files) {
    if (is_named_as_text(file)) stems.insert(stem(file));
  }
  std::vector<std::string> copies;
  for (const LogFile& file : std::exchange(files, {})) {
    const bool is_copy =
        holds(kArrayEndings, extension_of(file.name)) && !stems.insert(stem(file)).second;
    is_copy ? copies.push_back(file.name) : files.push_back(file);
  }
  if (copies.empty()) return;
  notes.push_back(fmt::format("left out {} with the name of a log in another format, first {}",
                              counted(std::ssize(copies), "file"), copies.front()));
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

/// Empty unless the folder is the `data` of a Minari data set.
std::optional<LogFile> minari_data_in(const fs::path& folder) {
  if (!fs::exists(folder / "metadata.json")) return std::nullopt;
  if (fs::exists(folder / "main_data.hdf5")) return plain_file(folder / "main_data.hdf5");
  if (!fs::exists(folder / "0" / "metadata.json")) return std::nullopt;
  LogFile whole{.name = folder, .reader = "minari_folder"};
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) whole.size += static_cast<std::int64_t>(entry.file_size());
  }
  return whole;
}

void add_path(const fs::path& path, std::vector<LogFile>& files) {
  if (path.filename() == "namespace_metadata.json") return;
  if (!fs::is_directory(path)) return files.push_back(plain_file(path));
  if (const std::optional<LogFile> minari = minari_data_in(path)) return files.push_back(*minari);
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

/// The file with the reader that its content needs, or the entries of an archive.
std::vector<LogFile> contents_of(LogFile file) {
  if (!file.reader.empty()) return {file};
  std::array<char, 4> start{};
  file.open()(start);
  const std::string_view magic(start.data(), start.size());
  if (magic == "PAR1") file.reader = "parquet";
  if (magic == "\x89HDF") file.reader = "hdf5";
  if (magic != "PK\3\4" && magic != "PK\5\6") return {file};
  if (extension_of(file.name) != ".npz") return entries_of(file);
  file.reader = "npz";
  return {file};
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

std::vector<LogFile> log_files(const std::string& path, const DataSettings& settings,
                               std::vector<std::string>& notes) {
  std::vector<LogFile> on_disk = files_on_disk(path);
  keep_logs(on_disk, /*with_arrays=*/!settings.lists_only_text, notes);
  drop_copies(on_disk, notes);
  std::vector<LogFile> files;
  for (const LogFile& file : on_disk) {
    std::vector<LogFile> inside = contents_of(file);
    keep_logs(inside, /*with_arrays=*/false, notes);
    files.insert(files.end(), inside.begin(), inside.end());
  }
  if (files.empty()) throw InputError(fmt::format("{} holds no files", path));
  const bool has_text = std::ranges::any_of(on_disk, is_named_as_text);
  for (LogFile& file : files) file.is_beside_text = has_text;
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
