#include "lib/bundle/file_bundle.h"

#include <fmt/format.h>

#include <map>

#include "lib/core/error.h"
#include "lib/core/file_streams.h"
#include "lib/core/files.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kLargestFile = (std::uintmax_t{1} << 31) - 1;
constexpr int kDeepestFolder = 32;

/// By their paths from the base, which may start with "..".
using Found = std::map<fs::path, fs::path>;

[[noreturn]] void refuse_to_ship(const fs::path& path, std::string_view why) {
  throw InputError(fmt::format("cannot ship {}: {}", path.string(), why));
}

void gather(const fs::path& source, const fs::path& path, int depth, Found& found) {
  std::error_code error;
  const fs::file_status status = fs::status(source, error);
  if (error) refuse_to_ship(path, error.message());
  if (!fs::is_directory(status) && !fs::is_regular_file(status)) {
    refuse_to_ship(path, "it is neither a file nor a folder; name the files beside it one by one");
  }
  if (depth > kDeepestFolder) {
    refuse_to_ship(path, fmt::format("it is over {} folders deep; look for a link that leads back "
                                     "to its own folder",
                                     kDeepestFolder));
  }
  found[path] = source;
  if (found.size() > kMaxBundleFiles) {
    refuse_to_ship(path, fmt::format("that makes over {} files; ship an archive of them instead",
                                     with_commas(kMaxBundleFiles)));
  }
  if (!fs::is_directory(status)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(source, error)) {
    gather(entry.path(), path / entry.path().filename(), depth + 1, found);
  }
  if (error) refuse_to_ship(path, error.message());
}

fs::path without_end_slash(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

fs::path path_from(const fs::path& base, const fs::path& given) {
  fs::path relative = without_end_slash(base / given).lexically_relative(base);
  if (given.is_absolute() && *relative.begin() == "..") {
    refuse_to_ship(given,
                   "it would not have that path on the worker; give its relative path, or leave it "
                   "out if the worker already has it");
  }
  return relative;
}

/// Adds the folders that `given` goes into and out of again, since a program will take that way
/// too. Returns how far above `base` it leads.
std::ptrdiff_t gather_way(const fs::path& base, const fs::path& given, Found& found) {
  std::ptrdiff_t most = 0;
  fs::path way;
  for (const fs::path& name : given.is_relative() ? given : fs::path()) {
    const fs::path here = without_end_slash(way);
    if (name == ".." && !here.empty() && here != "." && here.filename() != "..") {
      found.emplace(path_from(base, here), base / way);
    }
    way /= name;
    const fs::path there = way.lexically_normal();
    most = std::max(most, std::count(there.begin(), there.end(), ".."));
  }
  return std::min(most, std::distance(base.begin(), base.end()) - 1);
}

/// The last names of `base`: as many as the paths go up, so that none has to leave the top.
fs::path start_for(std::ptrdiff_t ups, const fs::path& base) {
  fs::path start;
  for (auto name = std::prev(base.end(), ups); name != base.end(); ++name) start /= *name;
  return start;
}

void add_entry(Packed& packed, const std::string& path, const fs::path& source) {
  const bool is_folder = fs::is_directory(source);
  const std::uintmax_t size = is_folder ? 0 : fs::file_size(source);
  if (size > kLargestFile) refuse_to_ship(source, "it is over 2 GiB; put it on the workers");
  wire::FileBundleT& bundle = packed.bundle;
  bundle.paths.push_back(is_folder ? path + "/" : path);
  bundle.modes.push_back(
      static_cast<std::uint16_t>(fs::status(source).permissions() & fs::perms::all));
  bundle.sizes.push_back(static_cast<std::int64_t>(size));
  packed.sources.push_back(source);
}

}  // namespace

bool stays_inside(std::string_view path) {
  if (path.empty() || path.starts_with('/') || holds(path, '\0')) return false;
  const fs::path names(path);
  return std::none_of(names.begin(), names.end(),
                      [](const fs::path& name) { return name == "." || name == ".."; });
}

Packed pack_files(std::span<const std::string> paths, const fs::path& base, std::int64_t limit) {
  const fs::path from = without_end_slash(fs::weakly_canonical(base.empty() ? "." : base));
  Found found;
  std::ptrdiff_t ups = 0;
  for (const std::string& given : paths) {
    const fs::path path = path_from(from, given);
    gather(from / given, path, 0, found);
    ups = std::max(ups, gather_way(from, given, found));
  }
  const fs::path start = start_for(ups, from);
  Found placed;
  for (const auto& [path, source] : found) placed[without_end_slash(start / path)] = source;
  placed.erase(".");

  Packed packed;
  packed.bundle.start = start;
  std::int64_t total = 0;
  for (const auto& [path, source] : placed) {
    add_entry(packed, path, source);
    total += packed.bundle.sizes.back();
    if (total <= limit) continue;
    refuse_to_ship(source,
                   fmt::format("with it the files are over their limit of {} bytes; put large "
                               "data on the workers",
                               with_commas(limit)));
  }
  for (const fs::path& source : packed.sources) {
    packed.bundle.hashes.push_back(fs::is_directory(source) ? "" : file_hash(source));
  }
  return packed;
}

Bytes seal_bundle(const Packed& packed) {
  wire::FileBundleT bundle = packed.bundle;
  for (std::size_t index = 0; index < bundle.paths.size(); ++index) {
    if (bundle.paths[index].ends_with('/')) continue;
    const Bytes content = read_file(packed.sources[index]);
    bundle.hashes[index] = content_hash(content);
    bundle.sizes[index] = std::ssize(content);
    bundle.contents.insert(bundle.contents.end(), content.begin(), content.end());
  }
  return encode(std::move(bundle));
}

wire::FileBundleT decode_bundle(ByteView bytes) {
  auto bundle = decode<wire::FileBundleT>(bytes);
  const std::size_t count = bundle.paths.size();
  if (count > kMaxBundleFiles || bundle.modes.size() != count || bundle.hashes.size() != count ||
      bundle.sizes.size() != count) {
    throw FormatError("damaged file bundle: its lists do not add up");
  }
  if (!bundle.start.empty() && !stays_inside(bundle.start)) {
    throw FormatError(fmt::format("damaged file bundle: '{}' leaves its folder", bundle.start));
  }
  for (std::size_t index = 0; index < count; ++index) {
    const std::string& path = bundle.paths[index];
    if (!stays_inside(path)) {
      throw FormatError(fmt::format("damaged file bundle: '{}' leaves its folder", path));
    }
    if (bundle.sizes[index] < 0 || !(path.ends_with('/') || is_word(bundle.hashes[index]))) {
      throw FormatError(fmt::format("damaged file bundle: '{}' has no hash and size", path));
    }
  }
  return bundle;
}

fs::path unseal_bundle(ByteView sealed, const fs::path& folder) {
  const wire::FileBundleT bundle = decode_bundle(sealed);
  ByteView rest = bundle.contents;
  return lay_out(bundle, folder, [&](std::size_t index, const fs::path& file) {
    const auto size = static_cast<std::size_t>(bundle.sizes[index]);
    if (size > rest.size()) throw FormatError("damaged file bundle: its contents are cut short");
    OutputFile(file).write(rest.first(size));
    rest = rest.subspan(size);
  });
}

fs::path lay_out(const wire::FileBundleT& bundle, const fs::path& folder,
                 const MakeFile& make_file) {
  for (std::size_t index = 0; index < bundle.paths.size(); ++index) {
    const fs::path target = folder / bundle.paths[index];
    fs::create_directories(target.parent_path());
    auto mode = static_cast<fs::perms>(bundle.modes[index]) & fs::perms::all;
    if (target.has_filename()) {
      make_file(index, target);
    } else {
      // Or it could be neither filled nor removed.
      mode |= fs::perms::owner_all;
    }
    fs::permissions(target, mode);
  }
  fs::path start = without_end_slash(folder / bundle.start);
  fs::create_directories(start);
  return start;
}

}  // namespace rollq
