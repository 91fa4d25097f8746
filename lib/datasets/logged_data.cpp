// Encoded data is a series of pieces, each a u64 of length and then a set of columns: first one
// that describes the logs, and then the bytes of their columns in order. So it is never held twice.
#include "lib/datasets/logged_data.h"

#include <fmt/format.h>

#include <cstring>
#include <numeric>

#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/env/environment.h"

namespace rollq {
namespace {

constexpr std::size_t kDataPieceBytes = std::size_t{1} << 20;
/// Rows and final observations are each within kMaxColumnsBytes.
constexpr double kLargestDecodedLog = 2.0 * kMaxColumnsBytes;

std::vector<std::pair<std::string, const Log*>> logs_in(const JobData& data) {
  if (!data.test) return {{"train/", &data.train}};
  return {{"train/", &data.train}, {"test/", &*data.test}};
}

void require_whole_data(bool is_whole) {
  if (!is_whole) throw FormatError("the job's data is damaged");
}

void put_piece(Bytes& bytes, const Columns& piece) {
  const Bytes encoded = encode_columns(piece);
  const std::uint64_t size = encoded.size();
  bytes.resize(bytes.size() + sizeof size);
  std::memcpy(&bytes[bytes.size() - sizeof size], &size, sizeof size);
  bytes.insert(bytes.end(), encoded.begin(), encoded.end());
}

Columns take_piece(ByteView& rest) {
  std::uint64_t size = 0;
  require_whole_data(rest.size() >= sizeof size);
  std::memcpy(&size, rest.data(), sizeof size);
  require_whole_data(size <= rest.size() - sizeof size);
  const ByteView encoded = rest.subspan(sizeof size, size);
  rest = rest.subspan(sizeof size + size);
  // The copy is aligned.
  return decode_columns(Bytes(encoded.begin(), encoded.end()));
}

Columns outline_of_log(const Log& log) {
  Columns outline;
  outline.set("seat", Column::of(encode_spec({"logs", {log.seat}})));
  outline.set("probability_fault", Column::of(bytes_of(log.probability_fault)));
  outline.set("episode_fault", Column::of(bytes_of(log.episode_fault)));
  for (const auto& [name, column] : log.rows) {
    Shape form = column.shape();
    form.push_back(static_cast<std::int64_t>(column.dtype()));
    outline.set("rows/" + name, Column::of(form));
  }
  return outline;
}

Log take_log(const Columns& outline, ByteView& rest) {
  Log log{.seat = decode_spec(outline.at("seat").bytes()).seats.front(),
          .probability_fault = std::string(text_of(outline.at("probability_fault").bytes())),
          .episode_fault = std::string(text_of(outline.at("episode_fault").bytes()))};
  for (const auto& [name, outlined] : outline.under("rows/")) {
    const std::span<const std::int64_t> form = outlined.as<std::int64_t>();
    require_whole_data(form.size() >= 2 && std::ranges::min(form) >= 0 &&
                       form.back() <= static_cast<std::int64_t>(DType::f64));
    const Shape shape(form.begin(), form.end() - 1);
    require_whole_data(std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies{}) <=
                       kLargestDecodedLog);
    auto room = log.rows.set(name, Column(static_cast<DType>(form.back()), shape)).bytes();
    while (!room.empty()) {
      const Column piece = take_piece(rest).at("bytes");
      require_whole_data(piece.bytes().size() <= room.size());
      std::ranges::copy(piece.bytes(), room.begin());
      room = room.subspan(piece.bytes().size());
    }
  }
  check_rows(log.rows, log.seat);
  return log;
}

}  // namespace

std::size_t Log::steps() const { return rows.at(row::kReward).rows(); }

std::vector<std::size_t> Log::episode_starts() const {
  const auto terminated = rows.get<std::uint8_t>(row::kTerminated);
  const auto truncated = rows.get<std::uint8_t>(row::kTruncated);
  const auto cut = rows.get<std::uint8_t>(row::kCut);
  std::vector<std::size_t> starts{0};
  for (std::size_t i = 0; i < cut.size(); ++i) {
    if (terminated[i] + truncated[i] + cut[i] > 0) starts.push_back(i + 1);
  }
  return starts;
}

std::string fingerprint_of(const JobData& data) {
  std::string text;
  for (const auto& [prefix, log] : logs_in(data)) {
    text += log->seat.action.describe();
    for (const auto& [name, column] : log->rows) {
      text += fmt::format(" {}{} {} {}", prefix, name, describe(column.dtype(), column.shape()),
                          content_hash(column.bytes()));
    }
  }
  return content_hash(bytes_of(text));
}

Bytes encode_data(const JobData& data) {
  Columns outline;
  std::size_t most = kDataPieceBytes;
  for (const auto& [prefix, log] : logs_in(data)) {
    outline.merge(outline_of_log(*log), prefix);
    for (const auto& [name, column] : log->rows) most += column.bytes().size() / 100 * 101;
  }
  Bytes bytes;
  bytes.reserve(most);
  put_piece(bytes, outline);
  for (const auto& [prefix, log] : logs_in(data)) {
    for (const auto& [name, column] : log->rows) {
      for (ByteView rest = column.bytes(); !rest.empty();) {
        const ByteView part = rest.first(std::min(kDataPieceBytes, rest.size()));
        Columns piece;
        piece.set("bytes", Column::of(part, {}, Codec::zstd));
        put_piece(bytes, piece);
        rest = rest.subspan(part.size());
      }
    }
  }
  return bytes;
}

JobData decode_data(ByteView bytes) {
  const Columns outline = take_piece(bytes);
  JobData data{take_log(outline.under("train/"), bytes)};
  if (const Columns test = outline.under("test/"); !test.empty()) data.test = take_log(test, bytes);
  require_whole_data(bytes.empty() && (!data.test || data.test->seat == data.train.seat));
  return data;
}

}  // namespace rollq
