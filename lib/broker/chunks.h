// Cuts a result into messages, and joins them in whatever order and however often they come.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/core/bytes.h"
#include "lib/core/clock.h"

namespace rollq {

/// The encoded Chunk with `size` bytes of `whole` from `offset` on. `transfer` is a word that all
/// chunks of this sending share. Chunks may differ in size, and must not overlap.
Bytes encode_chunk(const std::string& transfer, ByteView whole, std::size_t offset,
                   std::size_t size);

class ChunkJoiner {
 public:
  static constexpr std::size_t kMaxTransfers = 4096;
  static constexpr std::size_t kMaxHeldBytes = std::size_t{4} << 30;

  /// The whole, if this was its last missing chunk. Holds only what has really come, whatever size
  /// a chunk claims. Throws FormatError for a damaged chunk, or past the limits above.
  std::optional<Bytes> add(ByteView encoded, Time now);

  /// Drops transfers whose last chunk came before `time`: their senders are gone.
  void forget_before(Time time);

  std::size_t held_bytes() const { return held_bytes_; }

 private:
  struct Transfer {
    std::int64_t size = 0;
    std::int64_t received = 0;
    std::map<std::int64_t, Bytes> parts;
    Time last;
  };

  std::map<std::string, Transfer> transfers_;
  std::size_t held_bytes_ = 0;
};

}  // namespace rollq
