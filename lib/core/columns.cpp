#include "lib/core/columns.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <new>
#include <numeric>

#include "lib/core/memory.h"

namespace rollq {
namespace {

std::size_t product(std::span<const std::int64_t> dimensions) {
  return std::accumulate(dimensions.begin(), dimensions.end(), std::size_t{1}, std::multiplies{});
}

bool same_row_layout(const Column& a, const Column& b) {
  return a.dtype() == b.dtype() &&
         std::ranges::equal(std::span(a.shape()).subspan(1), std::span(b.shape()).subspan(1));
}

}  // namespace

std::size_t size_of(DType dtype) {
  constexpr std::array<std::size_t, 5> kSizes{1, 4, 8, 4, 8};
  return kSizes.at(static_cast<std::size_t>(dtype));
}

std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, 5> kNames{"u8", "i32", "i64", "f32", "f64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::string describe(DType dtype, const Shape& shape) {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(shape, ", "));
}

Column::Column(DType dtype, Shape shape, Codec codec)
    : dtype_(dtype), codec_(codec), shape_(std::move(shape)), size_(product(shape_)) {
  if (shape_.empty()) throw Error("a column needs at least one dimension");
  const auto bytes = static_cast<std::int64_t>(size_ * size_of(dtype));
  // The system would grant more than a cgroup allows, and kill the process once it is used.
  constexpr std::int64_t kSurelyFitting = std::int64_t{16} << 20;
  if (bytes < kSurelyFitting || bytes < usable_memory()) {
    data_.reset(static_cast<std::uint8_t*>(std::calloc(size_ + 1, size_of(dtype))), std::free);
  }
  if (data_) return;
  throw_out_of_memory(
      fmt::format("an array {} of {}", describe(dtype, shape_), format_bytes(bytes)));
}

std::size_t Column::row_size() const { return product(std::span(shape_).subspan(1)); }

Column Column::clone() const {
  Column copy(dtype_, shape_, codec_);
  std::ranges::copy(bytes(), copy.bytes().begin());
  return copy;
}

bool Column::operator==(const Column& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         text_of(bytes()) == text_of(other.bytes());
}

void Column::require_type(DType wanted) const {
  if (dtype_ == wanted) return;
  throw FormatError(
      fmt::format("a column of {} was read as {}", describe(dtype_, shape_), name_of(wanted)));
}

void Column::require_size(std::size_t given) const {
  if (given == size_) return;
  throw Error(fmt::format("{} values do not fill {}", given, describe(dtype_, shape_)));
}

Column& Columns::set(std::string_view name, Column column) {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  if (entry != entries_.end()) return entry->second = std::move(column);
  return entries_.emplace_back(name, std::move(column)).second;
}

void Columns::merge(const Columns& other, std::string_view prefix) {
  for (const auto& [name, column] : other) set(std::string(prefix) + name, column);
}

Columns Columns::under(std::string_view prefix) const {
  Columns found;
  for (const auto& [name, column] : entries_) {
    if (name.starts_with(prefix)) found.set(name.substr(prefix.size()), column);
  }
  return found;
}

const Column* Columns::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  return entry == entries_.end() ? nullptr : &entry->second;
}

const Column& Columns::at(std::string_view name) const {
  if (const Column* column = find(name)) return *column;
  std::vector<std::string_view> names;
  names.reserve(entries_.size());
  for (const auto& entry : entries_) names.emplace_back(entry.first);
  throw FormatError(fmt::format("no column '{}' among [{}]", name, fmt::join(names, ", ")));
}

const Column& Columns::require(std::string_view name, DType dtype, const Shape& shape) const {
  const Column& column = at(name);
  if (column.dtype() == dtype && column.shape() == shape) return column;
  throw FormatError(fmt::format("column '{}' is {}, not {}", name,
                                describe(column.dtype(), column.shape()), describe(dtype, shape)));
}

Columns concatenate(std::span<const Columns> parts) {
  if (parts.empty()) return {};
  Columns whole;
  for (const auto& [name, first] : parts.front()) {
    Shape shape = first.shape();
    shape.front() = 0;
    for (const Columns& part : parts) {
      const Column& column = part.at(name);
      if (!same_row_layout(first, column)) {
        throw FormatError(fmt::format("column '{}' is {} in one part and {} in another", name,
                                      describe(first.dtype(), first.shape()),
                                      describe(column.dtype(), column.shape())));
      }
      shape.front() += column.shape().front();
    }
    auto next = whole.set(name, Column(first.dtype(), shape, first.codec())).bytes().begin();
    for (const Columns& part : parts) {
      const ByteView bytes = part.at(name).bytes();
      next = std::copy(bytes.begin(), bytes.end(), next);
    }
  }
  return whole;
}

}  // namespace rollq
