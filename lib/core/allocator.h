// Tunes glibc's allocator for large buffers that come and go.
#pragma once

#include <malloc.h>

namespace rollq {

/// For a program that frees and takes buffers of the same sizes again and again. Left alone, glibc
/// gives them back each time, and only comes to these limits after buffers that large.
inline void keep_freed_memory() {
  constexpr int kLargestKept = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestKept);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestKept);
}

inline void return_freed_memory() { malloc_trim(0); }

}  // namespace rollq
