// Users' files, described so that they can be laid out again in a folder elsewhere.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lib/core/bytes.h"
#include "schema/file_bundle_generated.h"

namespace rollq {

constexpr std::size_t kMaxBundleFiles = 100'000;

struct Packed {
  wire::FileBundleT bundle;
  /// Where each of its paths is on this machine.
  std::vector<std::filesystem::path> sources;
};

/// These files, and all in these folders, with the paths that lead to them from `base`, which may
/// go up. Links are followed. Throws InputError, naming the path, for one that cannot travel or
/// if all hold over `limit` bytes. It reads none before it has seen the sizes of all.
Packed pack_files(std::span<const std::string> paths, const std::filesystem::path& base,
                  std::int64_t limit = INT64_MAX);

/// An encoded FileBundle that stands alone.
Bytes seal_bundle(const Packed& packed);

/// Throws FormatError unless its parts add up and each path stays inside its folder.
wire::FileBundleT decode_bundle(ByteView bytes);

/// Lays a sealed file bundle out in `folder`, and returns where its relative paths start.
std::filesystem::path unseal_bundle(ByteView sealed, const std::filesystem::path& folder);

/// Lays out any decoded file bundle. `make_file` writes the file of that index at that path.
using MakeFile = std::function<void(std::size_t, const std::filesystem::path&)>;
std::filesystem::path lay_out(const wire::FileBundleT& bundle, const std::filesystem::path& folder,
                              const MakeFile& make_file);

/// Whether `path` is relative and holds only plain names, so that it cannot leave a folder.
bool stays_inside(std::string_view path);

}  // namespace rollq
