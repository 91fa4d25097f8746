// Files that are read or written a piece at a time, because they are large or still growing.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "lib/core/bytes.h"

namespace rollq {

/// Closes what it holds.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// Each call throws InputError, naming the path and the cause.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  /// Up to `most` bytes from `offset` on; fewer only at the end of what is there now.
  Bytes read_at(std::int64_t offset, std::size_t most) const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
};

/// Unbuffered. Each call throws Error, naming the path and the cause.
class OutputFile {
 public:
  enum class Mode : std::uint8_t { replace, append };

  /// It is never reached through a link of that name.
  explicit OutputFile(std::filesystem::path path, Mode mode = Mode::replace);

  void write(ByteView bytes);

 private:
  std::filesystem::path path_;
  Descriptor file_;
};

/// False, with errno set, if the descriptor does not take it all.
bool write_all(int descriptor, ByteView bytes);

/// As content_hash gives it.
std::string file_hash(const std::filesystem::path& path);

}  // namespace rollq
