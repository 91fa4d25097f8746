// The memory through which calls to a Python child and their answers pass.
// python/rollq_modules/shared_memory.py is the other end.
//
// A message is a SharedHeader, its arrays, each on a boundary of 64 bytes, and then JSON. The JSON
// of an answer is [values, [[name, type, shape, offset]...]], and that of calls is a list of such.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <span>

#include "lib/core/columns.h"
#include "lib/core/file_streams.h"

namespace rollq::python {

using Json = nlohmann::ordered_json;

struct Message {
  Json values = Json::object();
  Columns arrays;
};

struct SharedHeader {
  std::uint64_t end = 0;
  std::uint64_t json_start = 0;
  /// An order to act has these three in place of JSON, which would take longer than a small model.
  std::uint64_t actor = 0;
  std::uint64_t rows = 0;
  std::uint64_t seed = 0;
};

/// MKL's rounding depends on alignment.
constexpr std::size_t kAlignment = 64;

constexpr std::size_t aligned(std::size_t offset) {
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

/// Either end makes it grow as it needs.
class SharedMemory {
 public:
  SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  int descriptor() const { return file_.get(); }

  /// Its first `end` bytes. Earlier results become invalid.
  std::span<std::uint8_t> first(std::size_t end);

  void write(std::span<const Message> calls);

  /// Throws Error if the child has left no sound answer.
  Message read();

 private:
  Descriptor file_;
  std::span<std::uint8_t> mapped_;
};

}  // namespace rollq::python
