// Named arrays with a type, a shape and a codec.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/core/bytes.h"

namespace rollq {

enum class DType : std::uint8_t { u8, i32, i64, f32, f64 };

/// How a column is stored and sent. In memory it is always raw.
enum class Codec : std::uint8_t { raw, runs, zstd, narrow };

using Shape = std::vector<std::int64_t>;

std::size_t size_of(DType dtype);
std::string_view name_of(DType dtype);

/// For example "f32[64, 4]".
std::string describe(DType dtype, const Shape& shape);

template <class T>
consteval DType dtype_of() {
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return DType::u8;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::i32;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::i64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else {
    static_assert(std::is_same_v<T, double>);
    return DType::f64;
  }
}

/// A row-major array whose first dimension counts rows. Copies share their elements.
class Column {
 public:
  Column() = default;

  /// Filled with zeros.
  Column(DType dtype, Shape shape, Codec codec = Codec::raw);

  /// A copy of `values`, of one dimension unless `shape` says otherwise.
  template <class Range>
  static Column of(const Range& values, Shape shape = {}, Codec codec = Codec::raw) {
    const std::span view(values);
    using T = typename decltype(view)::value_type;
    if (shape.empty()) shape = {static_cast<std::int64_t>(view.size())};
    Column column(dtype_of<T>(), std::move(shape), codec);
    column.require_size(view.size());
    std::ranges::copy(view, column.as<T>().begin());
    return column;
  }

  DType dtype() const { return dtype_; }
  Codec codec() const { return codec_; }
  const Shape& shape() const { return shape_; }
  std::size_t size() const { return size_; }
  std::size_t rows() const { return static_cast<std::size_t>(shape_.front()); }
  /// Elements in one row.
  std::size_t row_size() const;

  /// The elements. Throws FormatError if they are not of type T.
  template <class T>
  std::span<T> as() {
    require_type(dtype_of<T>());
    return {reinterpret_cast<T*>(data_.get()), size_};
  }
  template <class T>
  std::span<const T> as() const {
    require_type(dtype_of<T>());
    return {reinterpret_cast<const T*>(data_.get()), size_};
  }

  std::span<std::uint8_t> bytes() { return {data_.get(), size_ * size_of(dtype_)}; }
  ByteView bytes() const { return {data_.get(), size_ * size_of(dtype_)}; }

  /// A copy with elements of its own.
  Column clone() const;

  /// Same type, shape and bytes.
  bool operator==(const Column& other) const;

 private:
  void require_type(DType wanted) const;
  void require_size(std::size_t given) const;

  DType dtype_ = DType::f32;
  Codec codec_ = Codec::raw;
  Shape shape_{0};
  std::size_t size_ = 0;
  std::shared_ptr<std::uint8_t> data_;
};

/// Columns by name, in the order in which they were added. They may differ in their rows.
class Columns {
 public:
  using Entry = std::pair<std::string, Column>;

  /// Adds or replaces. References to other columns may move; spans of their elements never do.
  Column& set(std::string_view name, Column column);

  /// Adds a column of zeros and returns its elements.
  template <class T>
  std::span<T> add(std::string_view name, Shape shape, Codec codec = Codec::raw) {
    return set(name, Column(dtype_of<T>(), std::move(shape), codec)).template as<T>();
  }

  /// Sets each column of `other` under `prefix` + its name.
  void merge(const Columns& other, std::string_view prefix = "");

  /// The columns whose names start with `prefix`, with the prefix taken off.
  Columns under(std::string_view prefix) const;

  const Column* find(std::string_view name) const;

  /// Throws FormatError, listing the names there are, if `name` is not among them.
  const Column& at(std::string_view name) const;

  template <class T>
  std::span<const T> get(std::string_view name) const {
    return at(name).as<T>();
  }

  /// For data from outside: throws FormatError unless the column has this type and shape.
  template <class T>
  std::span<const T> get(std::string_view name, const Shape& shape) const {
    return require(name, dtype_of<T>(), shape).template as<T>();
  }
  const Column& require(std::string_view name, DType dtype, const Shape& shape) const;

  bool empty() const { return entries_.empty(); }
  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool operator==(const Columns&) const = default;

 private:
  std::vector<Entry> entries_;
};

/// The rows of each part, one part after another. Throws FormatError if their layouts differ.
Columns concatenate(std::span<const Columns> parts);

/// The most that one set of columns may hold once decoded; a FlatBuffer ends at 2 GiB.
constexpr std::size_t kMaxColumnsBytes = std::size_t{2000} << 20;

/// As schema/columns.fbs, each column in its codec.
Bytes encode_columns(const Columns& columns);

/// Throws FormatError for anything that encode_columns could not have written.
Columns decode_columns(ByteView bytes);

}  // namespace rollq
