// Columns to and from schema/columns.fbs.
#include <fmt/format.h>
#include <zstd.h>

#include <cstring>
#include <numeric>
#include <optional>

#include "lib/core/columns.h"
#include "lib/core/error.h"
#include "lib/core/narrow_rows.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "schema/columns_generated.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxDimensions = 8;

/// Calls `work` with a zero of the unsigned type that is as wide as `dtype`.
template <class Work>
auto with_word(DType dtype, const Work& work) {
  if (size_of(dtype) == 1) return work(std::uint8_t{});
  if (size_of(dtype) == 4) return work(std::uint32_t{});
  return work(std::uint64_t{});
}

template <class Word>
Bytes pack_runs(ByteView raw) {
  const auto word_at = [&](std::size_t offset) {
    Word word;
    std::memcpy(&word, &raw[offset], sizeof word);
    return word;
  };
  Bytes packed;
  for (std::size_t start = 0, end = 0; start < raw.size(); start = end) {
    const Word word = word_at(start);
    while (end < raw.size() && word_at(end) == word) end += sizeof word;
    const auto count = static_cast<std::uint32_t>((end - start) / sizeof word);
    const std::size_t offset = packed.size();
    packed.resize(offset + sizeof count + sizeof word);
    std::memcpy(&packed[offset], &count, sizeof count);
    std::memcpy(&packed[offset + sizeof count], &word, sizeof word);
  }
  return packed;
}

template <class Word>
bool unpack_runs(ByteView packed, std::span<std::uint8_t> raw) {
  constexpr std::size_t kRunBytes = sizeof(std::uint32_t) + sizeof(Word);
  for (; packed.size() >= kRunBytes; packed = packed.subspan(kRunBytes)) {
    std::uint32_t count = 0;
    Word word;
    std::memcpy(&count, packed.data(), sizeof count);
    std::memcpy(&word, &packed[sizeof count], sizeof word);
    if (count > raw.size() / sizeof word) return false;
    for (std::size_t i = 0; i < count; ++i) std::memcpy(&raw[i * sizeof word], &word, sizeof word);
    raw = raw.subspan(count * sizeof word);
  }
  return packed.empty() && raw.empty();
}

Bytes zstd_frame(ByteView raw) {
  Bytes packed(ZSTD_compressBound(raw.size()));
  packed.resize(ZSTD_compress(packed.data(), packed.size(), raw.data(), raw.size(), 1));
  return packed;
}

Bytes pack_narrow(const Column& floats) {
  std::vector<std::int32_t> words = narrowest_layout(floats);
  const Bytes frame = zstd_frame(narrowed(floats, words).bytes());
  words.insert(words.begin(), static_cast<std::int32_t>(words.size()));
  Bytes packed(words.size() * sizeof(std::int32_t));
  std::memcpy(packed.data(), words.data(), packed.size());
  packed.insert(packed.end(), frame.begin(), frame.end());
  return packed;
}

/// Empty unless `data` holds such a column. Nothing large is allocated before that is likely.
std::optional<Column> unpack_narrow(ByteView data, const Shape& shape) {
  std::uint32_t count = 0;
  if (data.size() < sizeof count) return std::nullopt;
  std::memcpy(&count, data.data(), sizeof count);
  if (count >= data.size() / sizeof count) return std::nullopt;
  std::vector<std::int32_t> words(count + 1);
  std::memcpy(words.data(), data.data(), std::span(words).size_bytes());
  const RowLayout layout = std::span(words).subspan(1);
  const ByteView frame = data.subspan(std::span(words).size_bytes());
  const std::size_t elements =
      std::accumulate(shape.begin() + 1, shape.end(), std::size_t{1}, std::multiplies());
  if (!is_layout_of(layout, elements)) return std::nullopt;
  const std::size_t size = narrow_size(layout) * static_cast<std::size_t>(shape.front());
  if (ZSTD_getFrameContentSize(frame.data(), frame.size()) != size) return std::nullopt;
  Bytes rows(size);
  if (ZSTD_decompress(rows.data(), size, frame.data(), frame.size()) != size) return std::nullopt;
  Column column(DType::f32, shape, Codec::narrow);
  widen(rows, layout, column.as<float>());
  return column;
}

Bytes compress_column(const Column& column) {
  const ByteView raw = column.bytes();
  if (column.codec() == Codec::runs) {
    return with_word(column.dtype(), [&]<class Word>(Word) { return pack_runs<Word>(raw); });
  }
  return column.codec() == Codec::narrow ? pack_narrow(column) : zstd_frame(raw);
}

/// How many bytes `data` says that it unpacks to.
std::uint64_t promised_bytes(Codec codec, DType dtype, ByteView data) {
  if (codec == Codec::raw) return data.size();
  if (codec == Codec::zstd) {
    const std::size_t first_frame = ZSTD_findFrameCompressedSize(data.data(), data.size());
    if (first_frame < data.size()) return ZSTD_CONTENTSIZE_UNKNOWN;
    return ZSTD_getFrameContentSize(data.data(), data.size());
  }
  const std::size_t run_bytes = sizeof(std::uint32_t) + size_of(dtype);
  std::uint64_t words = 0;
  for (; data.size() >= run_bytes; data = data.subspan(run_bytes)) {
    std::uint32_t count = 0;
    std::memcpy(&count, data.data(), sizeof count);
    words += count;
  }
  return words * size_of(dtype);
}

bool fill_column(Column& column, ByteView data) {
  const std::span<std::uint8_t> raw = column.bytes();
  switch (column.codec()) {
    case Codec::raw:
      if (data.size() != raw.size()) return false;
      std::copy(data.begin(), data.end(), raw.begin());
      return true;
    case Codec::runs:
      return with_word(column.dtype(),
                       [&]<class Word>(Word) { return unpack_runs<Word>(data, raw); });
    case Codec::zstd:
      return ZSTD_decompress(raw.data(), raw.size(), data.data(), data.size()) == raw.size();
    case Codec::narrow:
      break;
  }
  return false;
}

/// Takes the column's bytes from `budget` before it allocates them.
Column read_column(const wire::Column& stored, std::size_t& budget) {
  const auto damaged = [&](std::string_view why) {
    return FormatError(fmt::format("column '{:.80}' is damaged: {}", stored.name()->str(), why));
  };
  if (stored.dtype() > wire::DType::f64) throw damaged("its type is unknown");
  if (stored.codec() > wire::Codec::MAX) throw damaged("its codec is unknown");
  if (stored.shape()->size() == 0 || stored.shape()->size() > kMaxDimensions) {
    throw damaged(fmt::format("it must have 1 to {} dimensions", kMaxDimensions));
  }
  const auto dtype = static_cast<DType>(stored.dtype());
  const Shape shape(stored.shape()->begin(), stored.shape()->end());
  std::size_t bytes = size_of(dtype);
  for (const std::int64_t dimension : shape) {
    const auto factor = static_cast<std::size_t>(std::max<std::int64_t>(dimension, 1));
    if (dimension < 0 || factor > budget / bytes) {
      throw damaged(fmt::format("{} is past the limit of {} MiB", describe(dtype, shape),
                                kMaxColumnsBytes >> 20));
    }
    bytes *= factor;
  }
  budget -= bytes;
  const auto codec = static_cast<Codec>(stored.codec());
  const ByteView data(stored.data()->data(), stored.data()->size());
  const auto unfilled = [&] {
    return damaged(fmt::format("its data does not fill {}", describe(dtype, shape)));
  };
  if (codec == Codec::narrow && dtype == DType::f32) {
    if (std::optional<Column> column = unpack_narrow(data, shape)) return *column;
    throw unfilled();
  }
  // So that a few damaged bytes do not cost gigabytes. Other writers may not state zstd's size.
  const std::uint64_t promised = promised_bytes(codec, dtype, data);
  if (promised != (holds(shape, 0) ? 0 : bytes) && promised != ZSTD_CONTENTSIZE_UNKNOWN) {
    throw unfilled();
  }
  Column column(dtype, shape, codec);
  if (!fill_column(column, data)) throw unfilled();
  return column;
}

}  // namespace

Bytes encode_columns(const Columns& columns) {
  std::size_t total = 0;
  for (const auto& [name, column] : columns) total += column.bytes().size();
  if (total > kMaxColumnsBytes) {
    throw Error(fmt::format("{} MiB of arrays is past the limit of {} MiB for one message",
                            total >> 20, kMaxColumnsBytes >> 20));
  }
  flatbuffers::FlatBufferBuilder builder(total + 256 * (columns.size() + 1));
  std::vector<flatbuffers::Offset<wire::Column>> stored;
  for (const auto& [name, column] : columns) {
    const bool raw = column.codec() == Codec::raw;
    const Bytes packed = raw ? Bytes{} : compress_column(column);
    const ByteView data = raw ? column.bytes() : ByteView(packed);
    const auto data_offset = builder.CreateVector(data.data(), data.size());
    const auto name_offset = builder.CreateString(name);
    const auto shape_offset = builder.CreateVector(column.shape());
    stored.push_back(wire::CreateColumn(builder, name_offset,
                                        static_cast<wire::DType>(column.dtype()), shape_offset,
                                        static_cast<wire::Codec>(column.codec()), data_offset));
  }
  builder.Finish(wire::CreateColumnsDirect(builder, kFormat<wire::Columns>.version, &stored),
                 kFormat<wire::Columns>.identifier);
  return finished_bytes(builder);
}

Columns decode_columns(ByteView bytes) {
  const auto& root = verified<wire::Columns>(bytes);
  Columns columns;
  if (root.columns() == nullptr) return columns;
  std::size_t budget = kMaxColumnsBytes;
  for (const wire::Column* stored : *root.columns()) {
    columns.set(stored->name()->string_view(), read_column(*stored, budget));
  }
  return columns;
}

}  // namespace rollq
