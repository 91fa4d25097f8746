// Users' files, described so that they can be laid out again in a folder elsewhere.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lib/core/bytes.h"
#include "schema/parcel_generated.h"

namespace rollq {

constexpr std::size_t kMaxParcelFiles = 100'000;

struct Packed {
  wire::ParcelT parcel;
  /// Where each of its paths is on this machine.
  std::vector<std::filesystem::path> sources;
};

/// These files, and all in these folders, with the paths that lead to them from `base`, which may
/// go up. Links are followed. Throws InputError, naming the path, for one that cannot travel or
/// if all hold over `limit` bytes. It reads none before it has seen the sizes of all.
Packed pack_files(std::span<const std::string> paths, const std::filesystem::path& base,
                  std::int64_t limit = INT64_MAX);

/// An encoded Parcel that stands alone.
Bytes seal_parcel(const Packed& packed);

/// Throws FormatError unless its parts add up and each path stays inside its folder.
wire::ParcelT decode_parcel(ByteView bytes);

/// Lays a sealed parcel out in `folder`, and returns where its relative paths start.
std::filesystem::path unseal_parcel(ByteView sealed, const std::filesystem::path& folder);

/// The same for any decoded parcel. `make_file` writes the file of that index at that path.
using MakeFile = std::function<void(std::size_t, const std::filesystem::path&)>;
std::filesystem::path lay_out(const wire::ParcelT& parcel, const std::filesystem::path& folder,
                              const MakeFile& make_file);

/// Whether `path` is relative and holds only plain names, so that it cannot leave a folder.
bool stays_inside(std::string_view path);

}  // namespace rollq
