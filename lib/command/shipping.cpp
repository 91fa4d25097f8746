#include "lib/command/shipping.h"

#include <numeric>
#include <set>

#include "lib/broker/blobs.h"
#include "lib/broker/storage.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {

std::optional<wire::BlobRefT> ship_bundle(Broker& broker, const std::string& job,
                                          const Packed& packed) {
  constexpr std::int64_t kMegabyte = 1'000'000;
  const wire::FileBundleT& bundle = packed.bundle;
  if (bundle.paths.empty()) return std::nullopt;
  const std::int64_t total = std::reduce(bundle.sizes.begin(), bundle.sizes.end());
  require_storage_for(broker, total, "the files to send");
  if ((total >= kMegabyte || bundle.paths.size() >= 100) && !is_full(broker)) {
    say("sending {}, {} MB", counted(std::ssize(bundle.paths), "file"),
        with_commas(total / kMegabyte));
  }
  BlobStore blob_store = BlobStore::of_program(broker, job);
  std::set<std::string> distinct;
  std::vector<BlobFile> files;
  for (std::size_t index = 0; index < bundle.paths.size(); ++index) {
    if (bundle.sizes[index] == 0 || !distinct.insert(bundle.hashes[index]).second) continue;
    files.emplace_back(blob_of_file(bundle, index), packed.sources[index]);
  }
  blob_store.put_files(files);
  const Bytes list = encode(bundle);
  wire::BlobRefT ref = blob_ref(list);
  blob_store.put(ref, list);
  return ref;
}

void migrate_bundle(Broker& broker, const std::string& job, const wire::BlobRefT& bundle) {
  BlobStore before = BlobStore::of_job(broker, job);
  BlobStore now = BlobStore::of_program(broker, job);
  if (now.holds(bundle) || !before.holds(bundle)) return;
  const Bytes list = before.get(bundle);
  const wire::FileBundleT files = decode_bundle(list);
  for (std::size_t index = 0; index < files.paths.size(); ++index) {
    const wire::BlobRefT blob = blob_of_file(files, index);
    if (blob.size > 0) now.put(blob, before.get(blob));
  }
  now.put(bundle, list);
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

wire::BlobRefT blob_of_file(const wire::FileBundleT& bundle, std::size_t index) {
  wire::BlobRefT blob;
  blob.hash = bundle.hashes[index];
  blob.size = bundle.sizes[index];
  return blob;
}

}  // namespace rollq
