#include "lib/datasets/packed_column.h"

#include <fmt/format.h>
#include <lz4frame.h>
#include <openssl/evp.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <memory>

namespace rollq::logs {
namespace {

Bytes from_base64(std::string_view text) {
  Bytes bytes(text.size() / 4 * 3 + 3);
  const int size =
      EVP_DecodeBlock(bytes.data(), bytes_of(text).data(), static_cast<int>(text.size()));
  if (size < 0) throw BadCell("it is packed, and its base64 is damaged");
  // Padding leaves zeros, which lie past the frame's end.
  bytes.resize(static_cast<std::size_t>(size));
  return bytes;
}

void require_frame(bool is_whole) {
  if (!is_whole) throw BadCell("it is packed, and its LZ4 frame is damaged or cut short");
}

Bytes from_lz4(ByteView frame) {
  LZ4F_dctx* made = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&made, LZ4F_VERSION)) != 0) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)> context(
      made, LZ4F_freeDecompressionContext);
  LZ4F_frameInfo_t info{};
  std::size_t header = frame.size();
  require_frame(LZ4F_isError(LZ4F_getFrameInfo(made, &info, frame.data(), &header)) == 0);
  frame = frame.subspan(header);
  Bytes bytes;
  for (std::size_t wanted = 1; wanted != 0;) {
    const std::size_t done = bytes.size();
    std::size_t given = std::min<std::size_t>(4 * frame.size() + 4096, 1 << 20);
    std::size_t taken = frame.size();
    // A frame need not state its size, nor state it truly.
    if (std::max<std::uint64_t>(info.contentSize, done) > kLargestPackedColumn) {
      throw BadCell(fmt::format("it unpacks to over {} MiB; write fewer steps in a line",
                                kLargestPackedColumn >> 20));
    }
    bytes.resize(done + given);
    wanted = LZ4F_decompress(made, &bytes[done], &given, frame.data(), &taken, nullptr);
    require_frame(LZ4F_isError(wanted) == 0 && (wanted == 0 || given > 0 || taken > 0));
    bytes.resize(done + given);
    frame = frame.subspan(taken);
  }
  return bytes;
}

double half_as_double(std::uint64_t bits) {
  const auto exponent = static_cast<int>((bits >> 10U) & 31U);
  const auto fraction = static_cast<double>(bits & 1023U);
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15U) == 0 ? size : -size;
}

/// With its sign extended, if it has one.
std::uint64_t bits_at(const PickledArray& array, std::size_t index) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &array.data[index * array.width], array.width);
  if (array.kind != 'i') return bits;
  const std::size_t unused = 64 - 8 * array.width;
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(bits << unused) >> unused);
}

double number_at(const PickledArray& array, std::size_t index) {
  const std::uint64_t bits = bits_at(array, index);
  if (array.kind == 'i') return static_cast<double>(static_cast<std::int64_t>(bits));
  if (array.kind != 'f') return static_cast<double>(bits);
  if (array.width == 8) return std::bit_cast<double>(bits);
  if (array.width == 2) return half_as_double(bits);
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}

}  // namespace

PickledArray unpack_column(std::string_view text) {
  return unpickle_array(from_lz4(from_base64(text)));
}

std::string pack_bytes(ByteView elements, const Shape& shape) {
  const Bytes pickle = pickle_of_bytes(elements, shape);
  Bytes frame(LZ4F_compressFrameBound(pickle.size(), nullptr));
  frame.resize(
      LZ4F_compressFrame(frame.data(), frame.size(), pickle.data(), pickle.size(), nullptr));
  Bytes text((frame.size() + 2) / 3 * 4 + 1);
  const int size = EVP_EncodeBlock(text.data(), frame.data(), static_cast<int>(frame.size()));
  return std::string(text_of(text).substr(0, static_cast<std::size_t>(size)));
}

void read_array(const PickledArray& array, std::optional<std::size_t> row, Cell& cell) {
  cell.shape.assign(array.shape.begin() + (row ? 1 : 0), array.shape.end());
  cell.integers = array.kind != 'f';
  const std::size_t count = array.data.size() / array.width / (row ? array.shape.front() : 1);
  if (count > kLargestCell) {
    throw BadCell(
        fmt::format("it has {} numbers for one step, and the limit is {}", count, kLargestCell));
  }
  const std::size_t first = row.value_or(0) * count;
  if (array.kind == 'u' && array.width == 1) {
    const ByteView pixels = ByteView(array.data).subspan(first, count);
    return cell.numbers.assign(pixels.begin(), pixels.end());
  }
  cell.numbers.resize(count);
  for (std::size_t i = 0; i < count; ++i) cell.numbers[i] = number_at(array, first + i);
}

std::int64_t id_in_array(const PickledArray& array, std::size_t row) {
  if (array.data.size() != array.width * array.shape.front()) {
    throw BadCell("an id must be one number");
  }
  if (array.kind == 'f') return id_of(number_at(array, row));
  const std::uint64_t bits = bits_at(array, row);
  if (array.kind == 'i' || bits <= INT64_MAX) return id_of(static_cast<std::int64_t>(bits));
  return id_of(std::string_view(std::to_string(bits)));
}

}  // namespace rollq::logs
