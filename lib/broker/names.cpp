#include "lib/broker/names.h"

#include <fmt/format.h>

namespace rollq {
namespace {

Stream stream_of(const std::string& prefix, std::string_view name, std::string_view token) {
  return {fmt::format("{}_{}", prefix, name), fmt::format("{}.{}", prefix, token)};
}

}  // namespace

std::string_view name_of(Party party) {
  if (party == Party::submitter) return "submitter";
  return party == Party::learner ? "learner" : "worker";
}

std::string Stream::subject(std::string_view rest) const {
  return fmt::format("{}.{}", root, rest);
}

Names::Names(const std::string& prefix)
    : tasks(stream_of(prefix, "TASKS", "task")),
      queues(stream_of(prefix, "QUEUES", "queue")),
      inputs(stream_of(prefix, "INPUTS", "input")),
      results(stream_of(prefix, "RESULTS", "result")),
      jobs(stream_of(prefix, "JOBS", "job")),
      events(stream_of(prefix, "EVENTS", "event")),
      blobs(stream_of(prefix, "BLOBS", "blob")),
      files(stream_of(prefix, "FILES", "file")),
      commands(stream_of(prefix, "COMMANDS", "command")),
      reports(stream_of(prefix, "REPORTS", "report")),
      prefix_(prefix) {}

std::string Names::started(std::string_view results_token) const {
  return fmt::format("{}.started.{}", prefix_, results_token);
}

std::string Names::presence(std::string_view role, std::string_view id) const {
  return fmt::format("{}.presence.{}.{}", prefix_, role, id);
}

std::string Names::inbox(Party party) const {
  return fmt::format("{}.inbox.{}", prefix_, name_of(party));
}

std::string Names::roll_call() const { return fmt::format("{}.notice.rollcall", prefix_); }

std::string Names::queue_notice() const { return fmt::format("{}.notice.queue", prefix_); }

std::string Names::work_notice(std::string_view queue) const {
  return fmt::format("{}.notice.work.{}", prefix_, queue);
}

std::string Names::withdrawal_notice() const { return fmt::format("{}.notice.withdrawn", prefix_); }

std::string Names::job_notice(std::string_view job) const {
  return fmt::format("{}.notice.job.{}", prefix_, job);
}

std::string Names::report_notice(std::string_view job) const {
  return fmt::format("{}.notice.report.{}", prefix_, job);
}

std::string Names::stop_notice(std::string_view worker) const {
  return fmt::format("{}.notice.stop.{}", prefix_, worker);
}

std::string Names::drain_notice(std::string_view worker) const {
  return fmt::format("{}.notice.drain.{}", prefix_, worker);
}

}  // namespace rollq
