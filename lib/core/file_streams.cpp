#include "lib/core/file_streams.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace rollq {
namespace {

std::string cannot(std::string_view verb, const std::filesystem::path& path) {
  return fmt::format("cannot {} {}: {}", verb, path.string(), std::strerror(errno));
}

}  // namespace

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

// Opening a pipe would otherwise wait for its writer.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!file_) throw InputError(cannot("read", path_));
}

Bytes InputFile::read_at(std::int64_t offset, std::size_t most) const {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) throw InputError(cannot("read", path_));
  const auto left = static_cast<std::size_t>(std::max<std::int64_t>(status.st_size - offset, 0));
  Bytes bytes(std::min(most, left));
  if (bytes.empty()) return bytes;
  const ssize_t count = pread(file_.get(), bytes.data(), bytes.size(), offset);
  if (count < 0) throw InputError(cannot("read", path_));
  bytes.resize(static_cast<std::size_t>(count));
  return bytes;
}

OutputFile::OutputFile(std::filesystem::path path, Mode mode)
    : path_(std::move(path)),
      file_(open(
          path_.c_str(),
          O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | (mode == Mode::append ? O_APPEND : O_TRUNC),
          0666)) {
  if (!file_) throw Error(cannot("write", path_));
}

void OutputFile::write(ByteView bytes) {
  if (!write_all(file_.get(), bytes)) throw Error(cannot("write", path_));
}

bool write_all(int descriptor, ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EAGAIN) {
      // Whoever shares it may have made it non-blocking.
      pollfd room = {descriptor, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (count < 0 && errno != EINTR) {
      return false;
    }
    if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
  return true;
}

std::string file_hash(const std::filesystem::path& path) {
  constexpr std::size_t kBlock = 1 << 18;
  const InputFile file(path);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  EVP_DigestInit(context.get(), EVP_sha256());
  for (std::int64_t offset = 0;;) {
    const Bytes block = file.read_at(offset, kBlock);
    if (block.empty()) break;
    EVP_DigestUpdate(context.get(), block.data(), block.size());
    offset += std::ssize(block);
  }
  Digest digest;
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace rollq
