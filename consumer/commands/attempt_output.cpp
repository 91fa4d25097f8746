#include "consumer/commands/attempt_output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "consumer/commands/supervisor.h"
#include "lib/core/error.h"

namespace rollq {
namespace {

/// What one value or file part costs in a report, besides its name and data.
constexpr std::size_t kItemBytes = 128;
constexpr std::size_t kMaxValuesHeld = 10'000;

void spend(std::size_t& room, std::size_t bytes) { room -= std::min(room, bytes); }

std::int64_t size_or_zero(const std::filesystem::path& file) {
  std::error_code missing;
  const std::uintmax_t size = std::filesystem::file_size(file, missing);
  return missing ? 0 : static_cast<std::int64_t>(size);
}

/// Gives the disk back what has been sent, so that a long run's output does not fill it.
void release_between(const std::filesystem::path& spool, std::int64_t from, std::int64_t to) {
  constexpr std::int64_t kStride = std::int64_t{16} << 20;
  if (to / kStride <= from / kStride || to < 2 * kStride) return;
  const Descriptor file(open(spool.c_str(), O_WRONLY | O_CLOEXEC));
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, to - kStride);
}

}  // namespace

Bytes AttemptOutput::Tail::read(std::size_t most) {
  if (!file && size_or_zero(path) > 0) file.emplace(path);
  Bytes bytes = file ? file->read_at(offset, most) : Bytes();
  offset += std::ssize(bytes);
  is_read = bytes.size() < most;
  return bytes;
}

AttemptOutput::AttemptOutput(const std::filesystem::path& attempt_folder,
                             const wire::CommandT& command)
    : folder_(attempt_folder / "out"),
      spools_{{{attempt_folder / kSpoolNames[0]}, {attempt_folder / kSpoolNames[1]}}},
      metrics_(attempt_folder / "metrics.jsonl"),
      events_(folder_),
      readings_(command.pattern_metric) {
  if (!command.pattern.empty()) pattern_.emplace(command.pattern, command.pattern_metric);
}

bool AttemptOutput::is_backed_up() const { return readings_.values.size() >= kMaxValuesHeld; }

std::int64_t AttemptOutput::activity() {
  // What it writes to its event files now cannot be seen, so it has the benefit of the doubt.
  turns_backed_up_ += is_backed_up() ? 1 : 0;
  return size_or_zero(spools_[0].path) + size_or_zero(spools_[1].path) +
         size_or_zero(metrics_.path()) + readings_.count() + turns_backed_up_;
}

void AttemptOutput::finish(bool files) {
  is_finished_ = true;
  for (Tail& spool : spools_) spool.is_read = false;
  std::error_code error;
  if (!files) return;
  if (!std::filesystem::is_directory(std::filesystem::symlink_status(folder_, error))) {
    return about_files_.note("nothing came back, since {dir} is no longer a folder; write into it");
  }
  next_file_ = {folder_, std::filesystem::directory_options::skip_permission_denied, error};
}

Bytes AttemptOutput::read_lines(Tail& tail, std::size_t most,
                                const LineSplitter::OnLine& on_line) const {
  Bytes bytes = tail.read(most);
  if (!on_line) return bytes;
  tail.lines.add(text_of(bytes), on_line);
  if (is_finished_ && tail.is_read) tail.lines.add("\n", on_line);
  return bytes;
}

void AttemptOutput::read_metrics() {
  has_more_metrics_ = true;
  while (has_more_metrics_ && !is_backed_up()) {
    has_more_metrics_ =
        metrics_.read(readings_, !is_finished_) || events_.read(readings_, !is_finished_);
  }
}

void AttemptOutput::fill(wire::ReportT& report, std::size_t room) {
  const std::size_t whole = room;
  LineSplitter::OnLine match;
  if (pattern_) match = [&](std::string_view line) { pattern_->read(line, readings_); };
  const std::array streams = {&report.output, &report.errors};
  for (std::size_t index = 0; index < spools_.size(); ++index) {
    Tail& spool = spools_[index];
    const std::int64_t before = spool.offset;
    // Each report costs a round trip, so one stream takes most of what the other leaves.
    const std::size_t share =
        index > 0 ? room - whole / 5 : whole * (spools_[1].is_read ? 15 : 8) / 20;
    *streams[index] = read_lines(spool, is_backed_up() ? 0 : share, match);
    spend(room, streams[index]->size());
    release_between(spool.path, before, spool.offset);
  }
  read_metrics();
  take_readings(report, room);
  if (is_output_read()) take_files(report, room);
  is_exhausted_ = is_output_read() && !has_more_metrics_ && readings_.values.empty() &&
                  next_file_ == end(next_file_);
  report.notes = std::exchange(readings_.notes, {});
  for (std::string& note : std::exchange(about_files_.notes, {}))
    report.notes.push_back(std::move(note));
  report.metric_error = std::exchange(readings_.error, {});
}

void AttemptOutput::take_readings(wire::ReportT& report, std::size_t& room) {
  for (; !readings_.values.empty() && room > 0; readings_.values.pop_front()) {
    Readings::Value& reading = readings_.values.front();
    spend(room, reading.name.size() + kItemBytes / 4);
    report.metric_names.push_back(std::move(reading.name));
    report.metric_steps.push_back(reading.step);
    report.metric_values.push_back(reading.value);
  }
}

void AttemptOutput::take_files(wire::ReportT& report, std::size_t& room) {
  while (next_file_ != end(next_file_) && room > 0) {
    try {
      take_file_part(report, room);
    } catch (const std::exception& error) {
      about_files_.note(fmt::format("{} did not come back: {}",
                                    next_file_->path().lexically_relative(folder_).string(),
                                    error.what()));
      file_offset_ = 0;
    }
    if (file_offset_ > 0) continue;
    std::error_code error;
    next_file_.increment(error);
    if (error) about_files_.note(fmt::format("not all of {{dir}} came back: {}", error.message()));
  }
}

void AttemptOutput::take_file_part(wire::ReportT& report, std::size_t& room) {
  const std::filesystem::path& path = next_file_->path();
  const std::filesystem::file_status status = next_file_->symlink_status();
  auto part = std::make_unique<wire::FilePartT>();
  part->path = path.lexically_relative(folder_);
  part->mode = static_cast<std::uint16_t>(status.permissions() & std::filesystem::perms::all);
  part->offset = file_offset_;
  if (is_directory(status)) {
    if (access(path.c_str(), R_OK | X_OK) != 0) throw Error("the worker may not read that folder");
    part->path += '/';
  } else if (is_regular_file(status)) {
    part->data = InputFile(path).read_at(file_offset_, room);
    file_offset_ = part->data.size() < room ? 0 : file_offset_ + std::ssize(part->data);
  } else {
    throw Error("links, pipes and devices do not; write a plain file");
  }
  spend(room, part->path.size() + part->data.size() + kItemBytes);
  report.files.push_back(std::move(part));
}

std::string AttemptOutput::last_words() {
  constexpr std::int64_t kLongestWords = 400;
  const std::int64_t size = size_or_zero(spools_[1].path);
  if (size == 0) return "";
  std::string last;
  LineSplitter lines;
  const auto keep = [&](std::string_view line) { last = line; };
  const std::int64_t from = std::max<std::int64_t>(size - kLongestWords, 0);
  lines.add(text_of(InputFile(spools_[1].path).read_at(from, kLongestWords)), keep);
  lines.add("\n", keep);
  return last;
}

}  // namespace rollq
