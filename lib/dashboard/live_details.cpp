#include "lib/dashboard/live_details.h"

#include "lib/broker/blobs.h"
#include "lib/broker/placement.h"
#include "lib/command/command_settings.h"
#include "lib/study/journal.h"
#include "lib/study/study_file.h"

namespace rollq {

LiveDetails::LiveDetails(Broker& broker, wire::JobT job)
    : broker_(broker), job_(std::move(job)), events_(broker, job_.id) {
  if (job_.kind == capability::kCommand) {
    history_.emplace(broker, stored_command(job_));
  } else {
    details_.settings = job_.settings;
  }
}

bool LiveDetails::catch_up(Time deadline) {
  if (!has_begun_ && job_.study && job_.study->journal) {
    try {
      take_journal(text_of(BlobStore::of_job(broker_, job_.id).get(*job_.study->journal)));
    } catch (const FormatError& error) {
      refuse(error);
    }
    ++version_;
  }
  has_begun_ = true;
  while (read_next()) {
    ++version_;
    if (Clock::now() > deadline) return false;
  }
  return true;
}

bool LiveDetails::read_next() {
  if (history_) {
    const std::optional<wire::ReportT> report = history_->read_next();
    if (report) take(*report);
    return report.has_value();
  }
  const std::optional<wire::JobEventsT> events = events_.next();
  if (events) take(*events);
  return events.has_value();
}

void LiveDetails::take(const wire::JobEventsT& events) {
  if (std::exchange(epoch_, events.epoch) != events.epoch) {
    details_.metrics.rewind(events.first_update);
    details_.evaluations.rewind(events.first_update);
  }
  for (const MetricRow& row : unpack_rows(events.metrics.get())) details_.metrics.add(row);
  for (const MetricRow& row : unpack_rows(events.evaluations.get())) details_.evaluations.add(row);
  for (const auto& line : events.log) details_.log.add_line(line->time, line->text);
  if (!events.journal.empty()) take_journal(events.journal);
}

void LiveDetails::take(const wire::ReportT& report) {
  if (report.kind == wire::ReportKind::started) {
    details_.metrics = {};
    details_.log.add_line(0, fmt::format("rollq: attempt {} starts on worker {}", report.attempt,
                                         report.worker_name));
  }
  for (std::size_t index = 0; index < report.metric_names.size(); ++index) {
    details_.metrics.add_reading(report.metric_names[index], report.metric_steps[index],
                                 report.metric_values[index]);
  }
  details_.log.add_output(text_of(report.output), false);
  details_.log.add_output(text_of(report.errors), true);
  for (const std::string& note : report.notes) details_.log.add_line(0, "rollq: " + note);
  if (!report.error.empty()) details_.log.add_line(0, "rollq: " + report.error);
}

void LiveDetails::take_journal(std::string_view lines) {
  try {
    // Each `rollq tune` that drives the study sends its journal from the start.
    if (lines.starts_with(R"({"format_version")")) {
      replay_journal(lines, job_.id, details_.study.emplace(parse_study(job_.settings, job_.id)));
    } else if (details_.study) {
      replay_journal(journal_header().append(lines), job_.id, *details_.study);
    }
  } catch (const InputError& error) {
    refuse(error);
  }
}

void LiveDetails::refuse(const InputError& error) {
  details_.study.reset();
  details_.log.add_line(0, fmt::format("its trials cannot be shown: {}", error.what()));
}

}  // namespace rollq
