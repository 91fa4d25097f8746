#include "lib/datasets/column_builder.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "lib/core/error.h"

namespace rollq::logs {
namespace {

/// A whole number of pages.
constexpr std::size_t kPileStep = std::size_t{1} << 18;

}  // namespace

void ColumnBuilder::append(ByteView bytes) {
  if (bytes.empty()) return;
  if (size_ + bytes.size() > capacity_) {
    const std::size_t wanted = ((size_ + bytes.size()) / kPileStep + 1) * kPileStep * 2;
    void* grown = data_ == nullptr ? mmap(nullptr, wanted, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                   : mremap(data_, capacity_, wanted, MREMAP_MAYMOVE);
    if (grown == MAP_FAILED) throw std::bad_alloc();
    data_ = static_cast<std::uint8_t*>(grown);
    capacity_ = wanted;
  }
  std::memcpy(data_ + size_, bytes.data(), bytes.size());
  size_ += bytes.size();
}

Column ColumnBuilder::drain(DType dtype, Shape shape) {
  Column column(dtype, std::move(shape));
  const std::span<std::uint8_t> bytes = column.bytes();
  if (bytes.size() != size_) throw Error("a column of a log has the wrong size");
  for (std::size_t at = 0; at < size_; at += kPileStep) {
    std::memcpy(&bytes[at], data_ + at, std::min(kPileStep, size_ - at));
    madvise(data_ + at, kPileStep, MADV_DONTNEED);
  }
  clear();
  return column;
}

void ColumnBuilder::clear() {
  if (data_ != nullptr) munmap(data_, capacity_);
  data_ = nullptr;
  size_ = capacity_ = 0;
}

}  // namespace rollq::logs
