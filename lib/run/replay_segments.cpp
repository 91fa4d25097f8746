#include "lib/run/replay_segments.h"

#include <fmt/format.h>

#include <array>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::string_view kReplaySections = "replay/";
constexpr std::int64_t kHashLetters = 2 * sizeof(Digest);

/// A segment stays until its last batch is dropped, so each is a small part of the whole, unless
/// that is small anyway.
constexpr std::size_t kLargestSegmentBytes = std::size_t{32} << 20;
constexpr std::size_t kSmallSegmentBytes = std::size_t{256} << 10;
constexpr std::size_t kFewestSegments = 8;

// The columns of a section: i64[2], the first batch of replay and its end; u8[segments, 64]; and
// i64[segments, 3], each one's size, first batch and end.
constexpr std::string_view kBatchRange = "batches";
constexpr std::string_view kSegmentHashes = "hashes";
constexpr std::string_view kSegmentExtents = "extents";
constexpr std::string_view kReplayState = "state.";

// The columns of a segment: its batches as encoded Columns, end to end, and the size of each. With
// its first batch's number, no later segment has the hash of one that is being removed.
constexpr std::string_view kEncodedBatches = "encoded";
constexpr std::string_view kBatchSizes = "sizes";
constexpr std::string_view kFirstBatch = "first_batch";

std::vector<ReplaySegment> segments_in(const Columns& section) {
  const auto count = static_cast<std::int64_t>(section.at(kSegmentHashes).rows());
  const auto hashes = section.get<std::uint8_t>(kSegmentHashes, {count, kHashLetters});
  const auto extents = section.get<std::int64_t>(kSegmentExtents, {count, 3});
  std::vector<ReplaySegment> segments;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::string hash(text_of(hashes.subspan(i * kHashLetters, kHashLetters)));
    // It becomes a file's name.
    if (!is_word(hash)) throw FormatError("the checkpoint's list of replay segments is damaged");
    segments.push_back({hash, extents[3 * i], extents[3 * i + 1], extents[3 * i + 2]});
  }
  return segments;
}

/// Adds those of the segment's batches that `replay` lacks next, up to `end_batch`.
void take_batches(SavedReplay& replay, std::int64_t end_batch, const Columns& segment) {
  ByteView encoded = segment.get<std::uint8_t>(kEncodedBatches);
  std::int64_t number = segment.get<std::int64_t>(kFirstBatch, {1}).front();
  for (const std::int64_t size : segment.get<std::int64_t>(kBatchSizes)) {
    if (size < 0 || size > std::ssize(encoded)) throw FormatError("a segment is cut short");
    if (number < end_batch && number == replay.first_batch + std::ssize(replay.batches)) {
      // A copy, since a FlatBuffer must be aligned.
      const Bytes batch(encoded.begin(), encoded.begin() + size);
      replay.batches.push_back(std::make_shared<Columns>(decode_columns(batch)));
    }
    encoded = encoded.subspan(size);
    ++number;
  }
}

SavedReplay read_replay(const Columns& section,
                        const std::function<Bytes(const ReplaySegment&)>& fetch) {
  const auto range = section.get<std::int64_t>(kBatchRange, {2});
  SavedReplay replay{.first_batch = range[0], .state = section.under(kReplayState)};
  for (const ReplaySegment& segment : segments_in(section)) {
    take_batches(replay, range[1], decode_columns(fetch(segment)));
  }
  if (range[0] + std::ssize(replay.batches) == range[1]) return replay;
  throw FormatError("its segments lack some of its batches");
}

}  // namespace

std::pair<ReplaySegment, Bytes> next_segment(const SavedReplay& replay, std::int64_t first_batch) {
  const auto is_enough = [&](std::size_t bytes, std::size_t batches) {
    return bytes >= kLargestSegmentBytes ||
           (bytes >= kSmallSegmentBytes && batches * kFewestSegments >= replay.batches.size());
  };
  Bytes encoded;
  std::vector<std::int64_t> sizes;
  for (const auto& batch : std::span(replay.batches).subspan(first_batch - replay.first_batch)) {
    const Bytes one = encode_columns(*batch);
    encoded.insert(encoded.end(), one.begin(), one.end());
    sizes.push_back(std::ssize(one));
    if (is_enough(encoded.size(), sizes.size())) break;
  }
  Columns segment;
  segment.set(kFirstBatch, Column::of(std::array{first_batch}));
  segment.set(kBatchSizes, Column::of(sizes));
  segment.set(kEncodedBatches, Column::of(encoded));
  Bytes content = encode_columns(segment);
  ReplaySegment made{content_hash(content), std::ssize(content), first_batch,
                     first_batch + std::ssize(sizes)};
  return {std::move(made), std::move(content)};
}

void name_segments(Checkpoint& checkpoint, const std::string& policy,
                   std::span<const ReplaySegment> segments) {
  const SavedReplay& replay = checkpoint.replays.at(policy);
  Columns section;
  section.set(kBatchRange,
              Column::of(std::array<std::int64_t, 2>{
                  replay.first_batch, replay.first_batch + std::ssize(replay.batches)}));
  auto hash =
      section.add<std::uint8_t>(kSegmentHashes, {std::ssize(segments), kHashLetters}).begin();
  auto extent = section.add<std::int64_t>(kSegmentExtents, {std::ssize(segments), 3}).begin();
  for (const ReplaySegment& segment : segments) {
    hash = std::ranges::copy(segment.hash, hash).out;
    extent =
        std::ranges::copy(std::array{segment.size, segment.first_batch, segment.end_batch}, extent)
            .out;
  }
  section.merge(replay.state, kReplayState);
  checkpoint.sections[std::string(kReplaySections) + policy] = encode_columns(section);
}

SegmentLists segment_lists_in(const Checkpoint& checkpoint) {
  SegmentLists lists;
  for (const auto& [name, data] : checkpoint.sections) {
    if (!name.starts_with(kReplaySections)) continue;
    lists[name.substr(kReplaySections.size())] = segments_in(decode_columns(data));
  }
  return lists;
}

std::vector<ReplaySegment> segments_named_in(const Checkpoint& checkpoint) {
  std::vector<ReplaySegment> all;
  for (const auto& [policy, segments] : segment_lists_in(checkpoint)) {
    all.insert(all.end(), segments.begin(), segments.end());
  }
  return all;
}

void load_replays(Checkpoint& checkpoint, const std::function<Bytes(const ReplaySegment&)>& fetch) {
  try {
    for (const auto& [name, data] : checkpoint.sections) {
      if (!name.starts_with(kReplaySections)) continue;
      checkpoint.replays[name.substr(kReplaySections.size())] =
          read_replay(decode_columns(data), fetch);
    }
  } catch (const Error& error) {
    throw FormatError(
        fmt::format("the replay of update {} cannot be read: {}. Resume from a run folder that has "
                    "it, or start a new run from the weights with model.init_from",
                    checkpoint.updates, error.what()));
  }
}

const SavedReplay& replay_in(const Checkpoint& checkpoint, const std::string& policy) {
  const auto found = checkpoint.replays.find(policy);
  if (found != checkpoint.replays.end()) return found->second;
  throw InputError(
      fmt::format("the checkpoint of update {} names no replay, as a best one does not; resume "
                  "from another, or start a new run from it with model.init_from",
                  checkpoint.updates));
}

}  // namespace rollq
