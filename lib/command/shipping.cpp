#include "lib/command/shipping.h"

#include <numeric>
#include <set>

#include "lib/broker/blobs.h"
#include "lib/broker/storage.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {

std::optional<wire::BlobRefT> ship_parcel(Broker& broker, const std::string& job,
                                          const Packed& packed) {
  constexpr std::int64_t kMegabyte = 1'000'000;
  const wire::ParcelT& parcel = packed.parcel;
  if (parcel.paths.empty()) return std::nullopt;
  const std::int64_t total = std::reduce(parcel.sizes.begin(), parcel.sizes.end());
  require_storage_for(broker, total, "the files to send");
  if ((total >= kMegabyte || parcel.paths.size() >= 100) && !is_full(broker)) {
    say("sending {}, {} MB", counted(std::ssize(parcel.paths), "file"),
        with_commas(total / kMegabyte));
  }
  Shelf shelf = Shelf::of_program(broker, job);
  std::set<std::string> distinct;
  std::vector<BlobFile> files;
  for (std::size_t index = 0; index < parcel.paths.size(); ++index) {
    if (parcel.sizes[index] == 0 || !distinct.insert(parcel.hashes[index]).second) continue;
    files.emplace_back(blob_of_file(parcel, index), packed.sources[index]);
  }
  shelf.put_files(files);
  const Bytes list = encode(parcel);
  wire::BlobRefT ref = blob_ref(list);
  shelf.put(ref, list);
  return ref;
}

void migrate_parcel(Broker& broker, const std::string& job, const wire::BlobRefT& parcel) {
  Shelf before = Shelf::of_job(broker, job);
  Shelf now = Shelf::of_program(broker, job);
  if (now.holds(parcel) || !before.holds(parcel)) return;
  const Bytes list = before.get(parcel);
  const wire::ParcelT files = decode_parcel(list);
  for (std::size_t index = 0; index < files.paths.size(); ++index) {
    const wire::BlobRefT blob = blob_of_file(files, index);
    if (blob.size > 0) now.put(blob, before.get(blob));
  }
  now.put(parcel, list);
}

std::vector<std::string> files_left_behind(const CommandSettings& settings, const Packed& packed,
                                           const std::filesystem::path& base) {
  namespace fs = std::filesystem;
  std::vector<std::string> left;
  for (const std::string& argument : std::span(settings.arguments).subspan(1)) {
    const std::string path = argument.substr(argument.find('=') + 1);
    std::error_code unusable;
    if (path.empty() || path.starts_with('/') || holds(path, kOutputFolderMark) ||
        !settings.folder.empty() || !fs::exists(base / path, unusable)) {
      continue;
    }
    const auto is_it = [&](const fs::path& source) {
      return fs::equivalent(source, base / path, unusable);
    };
    if (std::ranges::none_of(packed.sources, is_it)) left.push_back(path);
  }
  return left;
}

wire::BlobRefT blob_of_file(const wire::ParcelT& parcel, std::size_t index) {
  wire::BlobRefT blob;
  blob.hash = parcel.hashes[index];
  blob.size = parcel.sizes[index];
  return blob;
}

}  // namespace rollq
