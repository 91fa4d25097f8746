#include "lib/command/event_metrics.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/event_format.h"
#include "lib/core/file_streams.h"

namespace rollq {
namespace {

using protozero::pbf_reader;
using protozero::tag_and_type;
using Wire = protozero::pbf_wire_type;

/// A record is its length, the length's checksum, its bytes and their checksum.
constexpr std::size_t kRecordHead = 12;
constexpr std::size_t kRecordTail = 4;
/// Larger records hold graphs and pictures, and are passed over.
constexpr std::uint64_t kLargestRecordRead = 1 << 20;
constexpr std::uint64_t kLargestRecord = std::uint64_t{1} << 32;
constexpr int kRecordsInTurn = 1000;

// From TensorFlow's tensor.proto and types.proto.
enum TensorField : std::uint8_t {
  dtype = 1,
  shape = 2,
  content = 4,
  floats = 5,
  doubles = 6,
  ints = 7,
  longs = 10,
  halves = 13
};
enum TensorType : std::uint8_t { f32 = 1, f64 = 2, i32 = 3, i64 = 9, bf16 = 14, f16 = 19 };

template <class Number>
std::optional<Number> sole(std::string_view bytes) {
  Number number{};
  if (bytes.size() != sizeof number) return std::nullopt;
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

std::string_view view_of(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

double from_half(std::uint16_t bits, int type) {
  if (type == bf16) return std::bit_cast<float>(std::uint32_t{bits} << 16U);
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 == 0 ? size : -size;
}

std::optional<double> from_content(std::string_view bytes, int type) {
  if (type == f32) return sole<float>(bytes);
  if (type == f64) return sole<double>(bytes);
  if (type == i32) return sole<std::int32_t>(bytes);
  if (type == i64) return sole<std::int64_t>(bytes);
  const auto bits = sole<std::uint16_t>(bytes);
  if (bits && (type == f16 || type == bf16)) return from_half(*bits, type);
  return std::nullopt;
}

/// Empty unless it holds exactly one number.
std::optional<double> scalar_in_tensor(pbf_reader tensor) {
  int type = 0;
  std::optional<double> value;
  while (tensor.next()) {
    const std::uint32_t field = tensor.tag();
    if (tensor.tag_and_type() == tag_and_type(dtype, Wire::varint)) {
      type = tensor.get_enum();
    } else if (tensor.wire_type() != Wire::length_delimited) {
      tensor.skip();
    } else if (field == ints || field == longs || field == halves) {
      const auto numbers = tensor.get_packed_int64();
      if (numbers.size() != 1) return std::nullopt;
      const std::int64_t number = numbers.front();
      value = field == halves ? from_half(static_cast<std::uint16_t>(number), type)
                              : static_cast<double>(number);
    } else if (const std::string_view bytes = view_of(tensor);
               field == content || field == floats || field == doubles) {
      value = from_content(bytes, type);
    }
  }
  return value;
}

using Scalars = std::vector<std::pair<std::string, double>>;

void add_scalars(pbf_reader summary, Scalars& scalars) {
  while (summary.next(tfevent::kSummaryValue, Wire::length_delimited)) {
    pbf_reader value = summary.get_message();
    std::string tag;
    std::optional<double> number;
    while (value.next()) {
      const std::uint32_t field = value.tag_and_type();
      if (field == tag_and_type(tfevent::kValueTag, Wire::length_delimited)) {
        tag = value.get_string();
      } else if (field == tag_and_type(tfevent::kValueNumber, Wire::fixed32)) {
        number = value.get_float();
      } else if (field == tag_and_type(tfevent::kValueTensor, Wire::length_delimited)) {
        number = scalar_in_tensor(value.get_message());
      } else {
        value.skip();
      }
    }
    if (number && !tag.starts_with("_hparams_/")) scalars.emplace_back(tag, *number);
  }
}

/// Returns its step.
std::int64_t read_event(std::string_view bytes, Scalars& scalars) {
  std::int64_t step = 0;
  for (pbf_reader event(bytes.data(), bytes.size()); event.next();) {
    if (event.tag_and_type() == tag_and_type(tfevent::kEventStep, Wire::varint)) {
      step = event.get_int64();
    } else if (event.tag_and_type() ==
               tag_and_type(tfevent::kEventSummary, Wire::length_delimited)) {
      add_scalars(event.get_message(), scalars);
    } else {
      event.skip();
    }
  }
  return step;
}

/// `bytes` without the checksum that ends them. Throws FormatError if that is wrong.
std::string_view checked(ByteView bytes) {
  const std::string_view body = text_of(bytes.first(bytes.size() - kRecordTail));
  if (sole<std::uint32_t>(text_of(bytes.last(kRecordTail))) == tfevent::masked_crc(body))
    return body;
  throw FormatError("a checksum is wrong");
}

bool is_above(const std::string& subfolder, const std::string& other) {
  return subfolder.empty() || other.starts_with(subfolder + '/');
}

}  // namespace

bool EventFolderReader::read(Readings& readings, bool live) {
  constexpr int kRestAfterSearch = 50;
  const Time start = Clock::now();
  if (live ? cursor_ == Place() && start >= next_search_
           : !std::exchange(has_searched_at_end_, true)) {
    find_files();
    cursor_ = {};
    next_search_ = start + kRestAfterSearch * (Clock::now() - start);
  }
  // One file at a time keeps the files of one writer in the order of their names.
  for (auto entry = files_.lower_bound(cursor_); entry != files_.end(); ++entry) {
    auto& [place, file] = *entry;
    const std::filesystem::path& path = place.second;
    std::error_code gone;
    const auto written = std::filesystem::last_write_time(path, gone);
    const std::uintmax_t size = std::filesystem::file_size(path, gone);
    const bool is_touched = std::exchange(file.written, written) != written;
    const bool has_more = !file.damaged && std::cmp_not_equal(size, file.offset);
    if (gone || (live && !is_touched && !has_more)) continue;
    try {
      if (!read_file(path, file, live, readings)) continue;
      cursor_ = place;
      return true;
    } catch (const std::exception& error) {
      readings.unreadable(file.has_scored_metric ? readings.scored() : "",
                          fmt::format("the event file {} is read no further: {}",
                                      path.lexically_relative(folder_).string(), error.what()));
      file.damaged = true;
    }
  }
  cursor_ = {};
  return false;
}

void EventFolderReader::find_files() {
  namespace fs = std::filesystem;
  // The program may remove a folder meanwhile; the next search goes further.
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder_,
                                              fs::directory_options::skip_permission_denied, error);
       entry != fs::end(entry); entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.filename().string().find("tfevents") == std::string::npos) continue;
    if (entry->is_symlink(error) || !entry->is_regular_file(error)) continue;
    const std::string subfolder = path.lexically_relative(folder_).parent_path();
    files_.emplace(Place(subfolder, path), File{subfolder});
  }
}

bool EventFolderReader::read_file(const std::filesystem::path& path, File& file, bool live,
                                  Readings& readings) {
  const InputFile input(path);
  if (const Bytes found = input.read_at(file.checksum_offset, file.checksum.size());
      found != file.checksum) {
    // Its writer may be putting the same records back.
    if (live && found.size() < file.checksum.size()) return false;
    file = {.subfolder = file.subfolder, .written = file.written};
  }
  if (file.damaged) return false;
  const std::int64_t start = file.offset;
  for (int count = 0; count < kRecordsInTurn; ++count) {
    const Bytes head = input.read_at(file.offset, kRecordHead);
    if (head.size() < kRecordHead) break;
    const std::uint64_t length = sole<std::uint64_t>(checked(head)).value_or(0);
    if (length > kLargestRecord) throw FormatError("a record claims over 4 GiB");
    if (length <= kLargestRecordRead) {
      const Bytes body = input.read_at(file.offset + std::ssize(head), length + kRecordTail);
      if (body.size() < length + kRecordTail) break;
      Scalars scalars;
      const std::int64_t step = read_event(checked(body), scalars);
      for (const auto& [tag, value] : scalars) add(file, tag, step, value, readings);
      file.checksum.assign(body.end() - kRecordTail, body.end());
      file.checksum_offset = file.offset + static_cast<std::int64_t>(kRecordHead + length);
    }
    file.offset += static_cast<std::int64_t>(kRecordHead + length + kRecordTail);
  }
  return file.offset != start;
}

void EventFolderReader::add(File& file, const std::string& tag, std::int64_t step, double value,
                            Readings& readings) {
  const auto report_as = [&](const std::string& name) {
    readings.add(name, step, value);
    file.has_scored_metric |= name == readings.scored();
  };
  std::string& owner = owners_.emplace(tag, file.subfolder).first->second;
  // PyTorch's add_hparams repeats tags in a subfolder, which often reaches the disk first.
  if (is_above(file.subfolder, owner)) owner = file.subfolder;
  if (owner == file.subfolder) report_as(tag);
  if (file.subfolder.empty()) return;
  report_as(fmt::format("{}/{}", file.subfolder, tag));
  if (owner == file.subfolder || is_above(owner, file.subfolder)) return;
  if (!shared_tags_.insert(tag).second) return;
  readings.unreadable(tag, fmt::format("several folders have the tag {0}; name one of them, as in "
                                       "'{1}/{0}' or '{2}/{0}'",
                                       tag, owner, file.subfolder));
}

}  // namespace rollq
