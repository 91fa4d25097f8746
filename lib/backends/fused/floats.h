// Storage that kernels can load whole vectors from.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace rollq::fused {

/// Floats in a cache line, and a multiple of the lanes of every instruction set.
constexpr std::size_t kLine = 16;
constexpr std::size_t kLineBytes = kLine * sizeof(float);

constexpr std::size_t divide_up(std::size_t count, std::size_t unit) {
  return (count + unit - 1) / unit;
}

constexpr std::size_t whole_lines(std::size_t floats) { return divide_up(floats, kLine) * kLine; }

template <class T>
struct LineAllocator {
  using value_type = T;

  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{kLineBytes}));
  }
  void deallocate(T* values, std::size_t /*count*/) {
    ::operator delete(values, std::align_val_t{kLineBytes});
  }
  bool operator==(const LineAllocator&) const = default;
};

using Floats = std::vector<float, LineAllocator<float>>;

}  // namespace rollq::fused
