// The folder that a command's output, metrics and files are written to.
#pragma once

#include <filesystem>
#include <set>

#include "schema/report_generated.h"

namespace rollq {

/// A JSON object for each of the report's values, each with its line break.
std::string metric_lines(const wire::ReportT& report);

/// Keeps one command's reports, given from the first on, in place of what is there. It makes no
/// file or folder until there is something to put in it. Throws Error if it cannot write, and
/// FormatError for a path that would leave its folder.
///
///   stdout.txt, stderr.txt   of all attempts
///   metrics.jsonl            one value a line: attempt, name, step, value
///   files/                   what the last attempt left in {dir}
///   partial                  the file that is still arriving
class CommandFolder {
 public:
  explicit CommandFolder(const std::filesystem::path& path) : CommandFolder(path, path / "files") {}
  CommandFolder(std::filesystem::path records, std::filesystem::path files)
      : records_(std::move(records)), files_(std::move(files)) {}

  void add(const wire::ReportT& report);

  /// Only its metrics and files.
  void add_without_output(const wire::ReportT& report);

 private:
  void record(const char* name, bool& begun, std::string_view text);
  void end_attempt(const wire::ReportT& report);
  void close_file();
  void add_file_part(const wire::FilePartT& part);

  std::filesystem::path records_;
  std::filesystem::path files_;
  /// The top names among the files of the attempt, and the last file that had a part.
  std::set<std::filesystem::path> returned_;
  std::filesystem::path open_file_;
  bool has_output_ = false;
  bool has_errors_ = false;
  bool has_metrics_ = false;
};

}  // namespace rollq
