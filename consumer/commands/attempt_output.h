// What a running command has written, on its way into reports.
#pragma once

#include <array>
#include <optional>

#include "lib/command/event_metrics.h"
#include "lib/command/metrics_file.h"
#include "lib/command/output_metrics.h"
#include "lib/core/file_streams.h"
#include "schema/command_generated.h"
#include "schema/report_generated.h"

namespace rollq {

/// Reads what a command writes in its attempt's folder, a report's worth at a time, so that the
/// worker holds little however much there is.
class AttemptOutput {
 public:
  AttemptOutput(const std::filesystem::path& attempt_folder, const wire::CommandT& command);

  /// {dir}, and the file that $ROLLQ_METRICS names.
  const std::filesystem::path& folder() const { return folder_; }
  const std::filesystem::path& metrics_file() const { return metrics_.path(); }

  /// Call it often, since a program may replace one report with the next.
  void read_metrics();

  /// Differs from the last call's whenever the program has written or reported since.
  std::int64_t activity();

  /// The program is gone. With `files`, what it left in {dir} follows its output.
  void finish(bool files);

  /// Moves about `room` bytes at most into the report.
  void fill(wire::ReportT& report, std::size_t room);

  /// Whether, after `finish`, no output is left. Only then do files follow.
  bool is_output_read() const { return is_finished_ && spools_[0].is_read && spools_[1].is_read; }

  /// Whether, after `finish`, the last `fill` took all that was left.
  bool is_exhausted() const { return is_exhausted_; }

  /// The last line of its standard error.
  std::string last_words();

 private:
  /// A file that may come late, and grows.
  struct Tail {
    std::filesystem::path path;
    std::optional<InputFile> file;
    std::int64_t offset = 0;
    LineSplitter lines;
    bool is_read = false;

    Bytes read(std::size_t most);
  };

  Bytes read_lines(Tail& tail, std::size_t most, const LineSplitter::OnLine& on_line) const;
  void take_readings(wire::ReportT& report, std::size_t& room);
  void take_files(wire::ReportT& report, std::size_t& room);
  void take_file_part(wire::ReportT& report, std::size_t& room);
  bool is_backed_up() const;

  std::filesystem::path folder_;
  std::array<Tail, 2> spools_;
  MetricsFileReader metrics_;
  std::optional<PatternReader> pattern_;
  EventFolderReader events_;
  bool has_more_metrics_ = false;
  Readings readings_;
  /// Only for its notes, which those about metrics must not crowd out.
  Readings about_files_;
  std::int64_t turns_backed_up_ = 0;

  bool is_finished_ = false;
  bool is_exhausted_ = false;
  std::filesystem::recursive_directory_iterator next_file_;
  std::int64_t file_offset_ = 0;
};

}  // namespace rollq
