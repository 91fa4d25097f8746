// How much memory this process may use, and errors that name what did not fit in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/core/error.h"

namespace rollq {

/// The work may well succeed on a larger machine.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// The machine's, or less where a cgroup or ulimit says so.
std::int64_t usable_memory();

/// Such as "512 kB", "48 MB" or "1.5 GB".
std::string format_bytes(std::int64_t bytes);

/// Throws OutOfMemory for `what`, which ends with advice if there is any.
[[noreturn]] void throw_out_of_memory(std::string_view what);

/// True also for std::bad_alloc, and for LibTorch's errors on a CPU or a GPU.
bool is_out_of_memory(const std::exception& error);

/// True for what LibTorch, PyTorch, CUDA and its libraries say when a GPU is full.
bool is_out_of_gpu_memory(const std::exception& error);

/// The error's own words. For std::bad_alloc and for a full GPU, they first name `what`.
std::string explain(const std::exception& error, std::string_view what);

}  // namespace rollq
