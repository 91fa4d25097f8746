#include "lib/core/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "lib/core/error.h"

namespace rollq {
namespace {

using File = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

bool write_durably(const std::filesystem::path& path, ByteView content, unsigned mode) {
  const File file(fdopen(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode), "w"));
  return file &&
         (content.empty() || std::fwrite(content.data(), content.size(), 1, file.get()) == 1) &&
         std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0;
}

}  // namespace

Bytes read_file(const std::filesystem::path& path, std::size_t limit) {
  const File file(std::fopen(path.c_str(), "rbe"));
  Bytes content;
  std::array<std::uint8_t, 1 << 16> block{};
  while (file && std::ferror(file.get()) == 0) {
    if (std::feof(file.get()) != 0) return content;
    const std::size_t count = std::fread(block.data(), 1, block.size(), file.get());
    content.insert(content.end(), block.data(), block.data() + count);
    if (content.size() > limit) {
      throw InputError(fmt::format("{} is larger than the limit of {} bytes for such a file",
                                   path.string(), limit));
    }
  }
  throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
}

void write_file(const std::filesystem::path& path, ByteView content, unsigned mode) {
  const auto partial = path.parent_path() / fmt::format(".{}.partial", path.filename().string());
  if (write_durably(partial, content, mode) && std::rename(partial.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = std::strerror(errno);
  std::remove(partial.c_str());
  throw Error(fmt::format("cannot write {}: {}", path.string(), cause));
}

void remove_folder(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::remove_all(folder, error);
  if (!error) return;
  for (fs::recursive_directory_iterator entry(folder, error); entry != fs::end(entry);
       entry.increment(error)) {
    if (!fs::is_directory(entry->symlink_status(error))) continue;
    fs::permissions(entry->path(), fs::perms::owner_all, error);
  }
  fs::remove_all(folder, error);
}

std::filesystem::path program_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

TemporaryFolder::TemporaryFolder() {
  const char* const chosen = std::getenv("TMPDIR");
  const std::filesystem::path parent = chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
  std::string pattern = std::filesystem::absolute(parent) / "rollq-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw Error(fmt::format("cannot create {}: {}; set TMPDIR to a writable folder", pattern,
                            std::strerror(errno)));
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() { remove_folder(path_); }

}  // namespace rollq
