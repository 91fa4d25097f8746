#include "lib/run/run_history.h"

#include <limits>
#include <string>
#include <utility>

#include "lib/core/folders.h"
#include "lib/run/tensorboard_file.h"

namespace rollq {
namespace {

constexpr std::string_view kTrainGroup = "train";
constexpr std::string_view kEvaluationGroup = "evaluation";

}  // namespace

RunHistory::RunHistory(const std::filesystem::path& run_folder)
    : metrics_(run_folder / "metrics.jsonl"),
      evaluations_(run_folder / "evaluations.jsonl"),
      events_folder_(run_folder / "tensorboard") {}

void RunHistory::rewind(std::int64_t update) {
  const bool has_later = std::max(metrics_.last_update(), evaluations_.last_update()) > update;
  if (files_read_ && !has_later) return;
  files_read_ = false;
  events_.clear();
  metrics_.keep_through(update);
  evaluations_.keep_through(update);
  rewrite_events();
  files_read_ = true;
}

void RunHistory::add_metrics(std::span<const MetricRow> rows) { add(metrics_, kTrainGroup, rows); }

void RunHistory::add_evaluations(std::span<const MetricRow> rows) {
  add(evaluations_, kEvaluationGroup, rows);
}

void RunHistory::flush() const {
  flush_to_disk(metrics_.path());
  flush_to_disk(evaluations_.path());
}

void RunHistory::finish() {
  if (files_read_ && (events_.empty() || !events_in_order_)) rewrite_events();
  flush();
}

void RunHistory::add(MetricFile& file, std::string_view group, std::span<const MetricRow> rows) {
  if (rows.empty()) return;
  if (!files_read_) rewind(std::numeric_limits<std::int64_t>::max());
  std::int64_t last = file.last_update();
  std::string records;
  for (const MetricRow& row : file.add(rows)) {
    if (std::exchange(last, row.update) > row.update) events_in_order_ = false;
    records += event_record(group, row);
  }
  if (std::error_code missing; !std::filesystem::exists(events_, missing)) {
    rewrite_events();
    return;
  }
  // If the write fails, the next call finds no file and so makes up for these records.
  std::filesystem::path events = std::exchange(events_, {});
  append_to_file(events, records);
  events_ = std::move(events);
}

void RunHistory::rewrite_events() {
  std::string records;
  metrics_.for_each_row([&](const MetricRow& row) { records += event_record(kTrainGroup, row); });
  evaluations_.for_each_row(
      [&](const MetricRow& row) { records += event_record(kEvaluationGroup, row); });
  if (records.empty() && entries_of(events_folder_).empty()) return;
  events_ = replace_event_file(events_folder_, records);
  events_in_order_ = true;
}

}  // namespace rollq
