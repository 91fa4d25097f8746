#include "lib/backends/python/shared_memory.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <new>

#include "lib/core/error.h"

namespace rollq::python {
namespace {

constexpr std::size_t kFirstSharedBytes = std::size_t{1} << 20;

DType dtype_named(const std::string& name) {
  for (const DType dtype : {DType::u8, DType::i32, DType::i64, DType::f32, DType::f64}) {
    if (name_of(dtype) == name) return dtype;
  }
  throw Error("Python answered with an array of an unknown type");
}

}  // namespace

SharedMemory::SharedMemory() : file_(memfd_create("rollq-module", MFD_CLOEXEC)) {
  if (!file_) throw Error(fmt::format("cannot share memory with Python: {}", std::strerror(errno)));
  first(kFirstSharedBytes);
}

SharedMemory::~SharedMemory() { munmap(mapped_.data(), mapped_.size()); }

std::span<std::uint8_t> SharedMemory::first(std::size_t end) {
  if (end <= mapped_.size()) return mapped_.first(end);
  auto size = static_cast<std::size_t>(lseek(file_.get(), 0, SEEK_END));
  if (size < end) {
    // Pages take memory only once they are written.
    size = 2 * end;
    if (ftruncate(file_.get(), static_cast<off_t>(size)) != 0) throw std::bad_alloc();
  }
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  if (!mapped_.empty()) munmap(mapped_.data(), mapped_.size());
  mapped_ = {static_cast<std::uint8_t*>(start), size};
  return mapped_.first(end);
}

void SharedMemory::write(std::span<const Message> calls) {
  std::size_t offset = kAlignment;
  const auto append = [&](ByteView bytes) {
    std::ranges::copy(bytes, first(offset + bytes.size()).subspan(offset).begin());
    return offset + bytes.size();
  };
  Json all = Json::array();
  for (const Message& call : calls) {
    Json arrays = Json::array();
    for (const auto& [name, column] : call.arrays) {
      arrays.push_back(Json::array({name, name_of(column.dtype()), column.shape(), offset}));
      offset = aligned(append(column.bytes()));
    }
    all.push_back(Json::array({call.values, std::move(arrays)}));
  }
  const std::string text = all.dump(-1, ' ', false, Json::error_handler_t::replace);
  const SharedHeader header{.end = append(bytes_of(text)), .json_start = offset};
  std::memcpy(mapped_.data(), &header, sizeof header);
}

Message SharedMemory::read() {
  SharedHeader header;
  std::memcpy(&header, mapped_.data(), sizeof header);
  const ByteView bytes = first(header.end);
  const auto from = [&](std::size_t offset, std::size_t size) {
    if (offset > bytes.size() || size > bytes.size() - offset) {
      throw Error("Python's answer does not fit the memory that it shares");
    }
    return bytes.subspan(offset, size);
  };
  const Json answer = Json::parse(text_of(from(header.json_start, header.end - header.json_start)));
  Message message{answer.at(0)};
  for (const Json& array : answer.at(1)) {
    Column column(dtype_named(array.at(1)), array.at(2).get<Shape>());
    std::ranges::copy(from(array.at(3), column.bytes().size()), column.bytes().begin());
    message.arrays.set(array.at(0).get<std::string>(), std::move(column));
  }
  return message;
}

}  // namespace rollq::python
