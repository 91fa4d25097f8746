// A buffer that grows into a column without a copy.
#pragma once

#include <span>

#include "lib/core/bytes.h"
#include "lib/core/columns.h"

namespace rollq::logs {

/// Bytes that are added to until they become a column. Unlike a vector's they are never held twice,
/// neither while they grow nor then.
class ColumnBuilder {
 public:
  ColumnBuilder() = default;
  ColumnBuilder(const ColumnBuilder&) = delete;
  ColumnBuilder& operator=(const ColumnBuilder&) = delete;
  ~ColumnBuilder() { clear(); }

  void append(ByteView bytes);

  template <class T>
  void add(const T& value) {
    append({reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
  }

  void drop_last(std::size_t bytes) { size_ -= bytes; }

  /// It holds until the pile changes.
  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data_), size_ / sizeof(T)};
  }

  /// `shape` must take all its bytes. Leaves it empty.
  Column drain(DType dtype, Shape shape);

  void clear();

 private:
  std::uint8_t* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace rollq::logs
