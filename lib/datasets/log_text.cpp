#include "lib/datasets/log_text.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "lib/core/error.h"

namespace rollq::logs {
namespace {

struct ForeignFormat {
  std::string_view magic;
  std::string_view advice;
};

constexpr std::array kForeignFormats = {
    ForeignFormat{"PAR1", "a Parquet file within an archive; unpack that first"},
    ForeignFormat{"\x1f\x8b", "compressed by gzip; unpack it, or put it in a zip archive"},
    ForeignFormat{"\x89HDF", "an HDF5 file within an archive; unpack that first"},
    ForeignFormat{"\x93NUMPY", "one NumPy array; save all of a log's with numpy.savez"},
    ForeignFormat{"\xd0\xcf\x11\xe0", "a workbook; save its sheet as CSV"},
    ForeignFormat{"PK\3\4", "an archive within an archive; unpack the outer one"},
};

}  // namespace

LogText::LogText(const LogFile& file, std::function<void(std::size_t)> on_read)
    : name_(file.name),
      read_(file.open()),
      on_read_(std::move(on_read)),
      block_size_(static_cast<std::size_t>(std::clamp<std::int64_t>(file.size, 4096, 1 << 19))) {
  read_ahead();
}

std::string_view LogText::next() {
  given_.swap(ahead_);
  read_ahead();
  return given_;
}

void LogText::read_ahead() {
  std::size_t count = 0;
  do {
    ahead_.resize(block_size_);
    count = read_(ahead_);
    ahead_.resize(count);
    on_read_(count);
    if (!std::exchange(has_begun_, true)) begin(ahead_);
    if (converter_) convert(ahead_, count == 0);
    unify_line_ends(ahead_);
  } while (ahead_.empty() && count > 0);
  if (ahead_.find('\0') == std::string::npos) return;
  throw InputError(fmt::format(
      "{} holds zero bytes, so it is damaged, or no text, or UTF-16 without a byte-order mark; "
      "save it as JSON or CSV in UTF-8",
      name_));
}

void LogText::begin(std::string& block) {
  for (const auto& [magic, advice] : kForeignFormats) {
    if (block.starts_with(magic)) throw InputError(fmt::format("{} is {}", name_, advice));
  }
  if (block.starts_with("\xef\xbb\xbf")) block.erase(0, 3);
  if (block.starts_with("\xff\xfe") || block.starts_with("\xfe\xff")) {
    converter_.reset(iconv_open("UTF-8", "UTF-16"), iconv_close);
  }
}

void LogText::convert(std::string& block, bool is_last) {
  unconverted_ += block;
  block.resize(2 * unconverted_.size());
  char* from = unconverted_.data();
  char* to = block.data();
  std::size_t left = unconverted_.size();
  std::size_t room = block.size();
  iconv(converter_.get(), &from, &left, &to, &room);
  if (left > 0 && (errno != EINVAL || is_last)) {
    throw InputError(fmt::format("{} starts as UTF-16, but is damaged or cut short", name_));
  }
  block.resize(block.size() - room);
  unconverted_.erase(0, unconverted_.size() - left);
}

void LogText::unify_line_ends(std::string& block) {
  if (!follows_return_ && block.find('\r') == std::string::npos) return;
  std::size_t kept = 0;
  for (const char letter : block) {
    const bool is_second_half = std::exchange(follows_return_, letter == '\r') && letter == '\n';
    if (!is_second_half) block[kept++] = letter == '\r' ? '\n' : letter;
  }
  block.resize(kept);
}

}  // namespace rollq::logs
