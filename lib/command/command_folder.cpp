#include "lib/command/command_folder.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "lib/bundle/file_bundle.h"
#include "lib/core/error.h"
#include "lib/core/file_streams.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr const char* kPartialFile = "partial";

}  // namespace

std::string metric_lines(const wire::ReportT& report) {
  using Row = nlohmann::ordered_json;
  std::string lines;
  for (std::size_t index = 0; index < report.metric_names.size(); ++index) {
    const std::int64_t step = report.metric_steps[index];
    const Row row = {{"attempt", report.attempt},
                     {"name", report.metric_names[index]},
                     {"step", step < 0 ? Row() : Row(step)},
                     {"value", report.metric_values[index]}};
    lines += row.dump(-1, ' ', /*ensure_ascii=*/true, Row::error_handler_t::replace) + "\n";
  }
  return lines;
}

void CommandFolder::add(const wire::ReportT& report) {
  record("stdout.txt", has_output_, text_of(report.output));
  record("stderr.txt", has_errors_, text_of(report.errors));
  add_without_output(report);
}

void CommandFolder::add_without_output(const wire::ReportT& report) {
  record("metrics.jsonl", has_metrics_, metric_lines(report));
  for (const auto& part : report.files) add_file_part(*part);
  if (report.kind == wire::ReportKind::ended) end_attempt(report);
}

void CommandFolder::end_attempt(const wire::ReportT& report) {
  if (!report.claim.empty()) return close_file();
  // An ending without a claim may have cut a file short.
  if (!std::exchange(open_file_, {}).empty()) std::filesystem::remove(records_ / kPartialFile);
  if (report.last) return;
  for (const std::filesystem::path& top : std::exchange(returned_, {})) {
    if (top != records_) std::filesystem::remove_all(top);
  }
}

void CommandFolder::record(const char* name, bool& begun, std::string_view text) {
  if (text.empty()) return;
  if (!begun) std::filesystem::create_directories(records_);
  OutputFile(records_ / name, begun ? OutputFile::Mode::append : OutputFile::Mode::replace)
      .write(bytes_of(text));
  begun = true;
}

void CommandFolder::add_file_part(const wire::FilePartT& part) {
  namespace fs = std::filesystem;
  if (!stays_inside(part.path)) {
    throw FormatError(fmt::format("damaged report: '{}' leaves its folder", part.path));
  }
  const fs::path target = files_ / part.path;
  if (part.offset == 0) close_file();
  fs::create_directories(target.parent_path());
  returned_.insert(files_ / *fs::path(part.path).begin());
  if (!target.has_filename()) return;
  const fs::path partial = records_ / kPartialFile;
  if (part.offset == 0) {
    fs::create_directories(records_);
  } else if (open_file_ != target) {
    // An earlier reader of this history has had the parts before, and may have left them here.
    if (!fs::exists(partial) || std::cmp_less(fs::file_size(partial), part.offset)) {
      throw InputError(fmt::format(
          "the start of '{}' went to the folder of the command that submitted it; fetch into that",
          printable(part.path)));
    }
    fs::resize_file(partial, part.offset);
  }
  open_file_ = target;
  OutputFile(partial, part.offset == 0 ? OutputFile::Mode::replace : OutputFile::Mode::append)
      .write(part.data);
  // Its next part, or a later fetch, must be able to write it.
  fs::permissions(partial,
                  (static_cast<fs::perms>(part.mode) & fs::perms::all) | fs::perms::owner_write);
}

void CommandFolder::close_file() {
  if (open_file_.empty()) return;
  std::filesystem::rename(records_ / kPartialFile, std::exchange(open_file_, {}));
}

}  // namespace rollq
