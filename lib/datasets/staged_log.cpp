#include "lib/datasets/staged_log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/text.h"
#include "lib/datasets/seat_note.h"
#include "lib/env/environment.h"

namespace rollq::logs {
namespace {

constexpr std::size_t kEdgeBytesInMemory = std::size_t{1} << 20;

void require_scratch_file(bool works) {
  if (works) return;
  throw Error(
      fmt::format("cannot use a temporary file while reading the logs: {}; set TMPDIR to a "
                  "folder with room",
                  std::strerror(errno)));
}

}  // namespace

void RunEdges::add(const Edge& edge) {
  earlier_size_ = edge.earlier_frames.size();
  frame_size_ = edge.next_frame.size();
  last_read_.resize(earlier_size_ + frame_size_ + edge.next_mask.size());
  bytes_ += last_read_.size();
  if (!rest_ && bytes_ > kEdgeBytesInMemory) {
    // It outlives its folder, and so leaves nothing behind.
    std::FILE* file = std::fopen((TemporaryFolder().path() / "edges").c_str(), "w+e");
    require_scratch_file(file != nullptr);
    rest_.reset(file, [](std::FILE* open) { std::fclose(open); });
  }
  for (const ByteView part : {edge.earlier_frames, edge.next_frame, edge.next_mask}) {
    if (!rest_) {
      first_.insert(first_.end(), part.begin(), part.end());
    } else if (!part.empty()) {
      require_scratch_file(std::fwrite(part.data(), part.size(), 1, rest_.get()) == 1);
    }
  }
}

RunEdges::Edge RunEdges::at(std::size_t run) {
  const std::size_t size = last_read_.size();
  const std::size_t offset = run * size;
  ByteView all = last_read_;
  if (offset < first_.size()) {
    all = ByteView(first_).subspan(offset, size);
  } else {
    require_scratch_file(std::fflush(rest_.get()) == 0);
    const ssize_t count = pread(fileno(rest_.get()), last_read_.data(), size,
                                static_cast<off_t>(offset - first_.size()));
    require_scratch_file(std::cmp_equal(count, size));
  }
  return {all.first(earlier_size_), all.subspan(earlier_size_, frame_size_),
          all.subspan(earlier_size_ + frame_size_)};
}

void StagedLog::take_seat_note(std::string note) {
  if (note == last_seat_note) return;
  Seat seat = seat_in_note(note);
  if (written_seat && !same_structure({.seats = {*written_seat}}, {.seats = {seat}})) {
    throw FormatError(
        fmt::format("its spaces differ from those of the steps before: {}, and not {}",
                    shortened(seat_note(seat), 300), shortened(seat_note(*written_seat), 300)));
  }
  written_seat = std::move(seat);
  last_seat_note = std::move(note);
}

std::size_t StagedLog::file_of(std::size_t row) const {
  return std::ranges::upper_bound(files, row, {}, &File::first_row) - files.begin() - 1;
}

std::string StagedLog::place_of(std::size_t row) const {
  const File& file = files[file_of(row)];
  const auto numbers = lines.as<std::uint32_t>().subspan(file.first_row, row - file.first_row + 1);
  const auto step = numbers.end() - std::ranges::lower_bound(numbers, numbers.back());
  const bool has_lines = file.places == Places::lines;
  const std::string within =
      step > 1 ? fmt::format(", step {} of the {}", step, has_lines ? "line" : "row") : "";
  return fmt::format("{}{}{}{}", file.name, has_lines ? ":" : ", row ", numbers.back(), within);
}

std::string StagedLog::place_of(std::size_t row, std::string_view column) const {
  return fmt::format("{}, column '{}'", place_of(row), column);
}

}  // namespace rollq::logs
