#include "lib/run/replay_folder.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/file_streams.h"
#include "lib/core/files.h"
#include "lib/core/folders.h"
#include "lib/job/checkpoint_files.h"

namespace rollq {
namespace {

constexpr std::string_view kReplayFolder = "replay";

}  // namespace

std::filesystem::path ReplayFolder::file_of(const ReplaySegment& segment) const {
  return run_folder_ / kReplayFolder / (segment.hash + ".segment");
}

bool ReplayFolder::has(const ReplaySegment& segment) {
  std::error_code missing;
  const std::filesystem::path file = file_of(segment);
  if (std::cmp_not_equal(std::filesystem::file_size(file, missing), segment.size)) return false;
  if (!whole_.contains(segment.hash) && file_hash(file) != segment.hash) return false;
  whole_.insert(segment.hash);
  return true;
}

void ReplayFolder::require_all(const CheckpointFile& from) {
  for (const ReplaySegment& segment : segments_named_in(from.checkpoint)) {
    if (has(segment)) continue;
    std::error_code unreadable;
    const std::filesystem::path file = file_of(segment);
    throw FormatError(fmt::format(
        "{} is {}, and {} needs it for its replay. Put it back from a copy of the run; or start a "
        "new run from these weights, which needs no replay, with model.init_from",
        file.string(),
        std::filesystem::exists(file, unreadable) ? "cut short or damaged" : "missing",
        from.path.string()));
  }
}

void ReplayFolder::store(const ReplaySegment& segment, ByteView content) {
  make_folder(run_folder_ / kReplayFolder);
  write_file(file_of(segment), content);
  flush_to_disk(run_folder_ / kReplayFolder);
  whole_.insert(segment.hash);
}

std::optional<std::set<std::string>> ReplayFolder::named_hashes() {
  auto earlier = std::exchange(listings_, {});
  std::set<std::string> hashes;
  for (const auto& [update, path] : stored_checkpoints(run_folder_ / kCheckpointsFolder)) {
    if (earlier.contains(update)) {
      listings_.insert(earlier.extract(update));
    } else if (const std::optional<Checkpoint> checkpoint = try_checkpoint_file(path)) {
      listings_[update] = segments_named_in(*checkpoint);
    } else {
      return std::nullopt;
    }
    for (const ReplaySegment& segment : listings_[update]) hashes.insert(segment.hash);
  }
  return hashes;
}

void ReplayFolder::remove_unnamed(std::int64_t update) {
  listings_.erase(update);
  const std::vector<std::filesystem::path> files = entries_of(run_folder_ / kReplayFolder);
  if (files.empty()) return;
  const std::optional<std::set<std::string>> named = named_hashes();
  if (!named) return;
  for (const std::filesystem::path& file : files) {
    const std::string name = file.filename();
    // The second is what write_file leaves when its process is killed.
    const bool is_ours = name.ends_with(".segment") || name.ends_with(".segment.partial");
    if (!is_ours || named->contains(file.stem())) continue;
    std::error_code tried_again_next_time;
    std::filesystem::remove(file, tried_again_next_time);
    whole_.erase(file.stem());
  }
}

}  // namespace rollq
