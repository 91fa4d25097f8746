#include "lib/broker/chunks.h"

#include "lib/broker/blobs.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "schema/chunk_generated.h"

namespace rollq {
namespace {

void check_chunk(const wire::ChunkT& chunk) {
  if (chunk.size > kMaxTransferBytes) {
    throw FormatError(
        fmt::format("a result of {} bytes is over the limit of 2 GiB", with_commas(chunk.size)));
  }
  if (chunk.size <= 0 || chunk.offset < 0 || chunk.data.empty() || !is_word(chunk.transfer) ||
      chunk.offset > chunk.size - std::ssize(chunk.data)) {
    throw FormatError(fmt::format("damaged chunk: {} bytes at offset {} of {}", chunk.data.size(),
                                  chunk.offset, chunk.size));
  }
}

Bytes joined(const std::map<std::int64_t, Bytes>& parts, std::int64_t size) {
  Bytes whole;
  whole.reserve(static_cast<std::size_t>(size));
  for (const auto& [offset, data] : parts) {
    if (offset != std::ssize(whole)) break;
    whole.insert(whole.end(), data.begin(), data.end());
  }
  if (std::ssize(whole) != size) throw FormatError("damaged chunks: they overlap");
  return whole;
}

}  // namespace

Bytes encode_chunk(const std::string& transfer, ByteView whole, std::size_t offset,
                   std::size_t size) {
  const ByteView part = whole.subspan(offset, size);
  wire::ChunkT chunk;
  chunk.transfer = transfer;
  chunk.size = std::ssize(whole);
  chunk.offset = static_cast<std::int64_t>(offset);
  chunk.data.assign(part.begin(), part.end());
  return encode(std::move(chunk));
}

std::optional<Bytes> ChunkJoiner::add(ByteView encoded, Time now) {
  auto chunk = decode<wire::ChunkT>(encoded);
  check_chunk(chunk);
  const std::size_t length = chunk.data.size();
  if (std::ssize(chunk.data) == chunk.size) return std::move(chunk.data);

  const bool is_new = !transfers_.contains(chunk.transfer);
  if ((is_new && transfers_.size() == kMaxTransfers) || held_bytes_ + length > kMaxHeldBytes) {
    throw FormatError(
        fmt::format("a chunk is over the limit of {} unfinished results or 4 GiB", kMaxTransfers));
  }
  Transfer& transfer = transfers_[chunk.transfer];
  if (is_new) transfer.size = chunk.size;
  if (transfer.size != chunk.size) throw FormatError("damaged chunks: they differ in their size");
  transfer.last = now;
  if (!transfer.parts.try_emplace(chunk.offset, std::move(chunk.data)).second) return std::nullopt;
  transfer.received += static_cast<std::int64_t>(length);
  held_bytes_ += length;
  if (transfer.received < transfer.size) return std::nullopt;

  const auto finished = transfers_.extract(chunk.transfer);
  held_bytes_ -= static_cast<std::size_t>(finished.mapped().received);
  return joined(finished.mapped().parts, chunk.size);
}

void ChunkJoiner::forget_before(Time time) {
  std::erase_if(transfers_, [&](const auto& entry) {
    if (entry.second.last >= time) return false;
    held_bytes_ -= static_cast<std::size_t>(entry.second.received);
    return true;
  });
}

}  // namespace rollq
