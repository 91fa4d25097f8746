// The commands that take a JOB, for one that a learner hosts.
#include <fmt/chrono.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "lib/run/sample_mirror.h"
#include "producer/cli/follower.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/job_view.h"

namespace rollq {
namespace {

/// An evaluation function need not give a return.
std::string evaluation_without_return(const MetricRow& row) {
  constexpr std::size_t kLongestLine = 300;
  std::string line = fmt::format("update {}, {} steps, evaluation:", with_commas(row.update),
                                 with_commas(row.steps));
  for (const auto& [name, value] : row.values) line += fmt::format(" {} {:.5g},", name, value);
  line.pop_back();
  return shortened(line, kLongestLine);
}

/// What the job said, and a line for the last update and each evaluation of the message.
std::multimap<double, std::string> lines_in(const wire::JobEventsT& events) {
  std::multimap<double, std::string> lines;
  const auto add = [&](const MetricRow& row, std::string_view label) {
    const auto mean = row.values.find("return_mean");
    const bool known = mean != row.values.end() && std::isfinite(mean->second);
    lines.emplace(
        row.time,
        fmt::format("update {}, {} steps, {} {}", with_commas(row.update), with_commas(row.steps),
                    label, shown_return(known ? std::optional(mean->second) : std::nullopt)));
  };
  if (const auto rows = unpack_rows(events.metrics.get()); !rows.empty())
    add(rows.back(), "return");
  for (const MetricRow& row : unpack_rows(events.evaluations.get())) {
    if (row.values.contains("return_mean") || row.values.empty()) {
      add(row, "evaluation");
    } else {
      lines.emplace(row.time, evaluation_without_return(row));
    }
  }
  for (const auto& line : events.log) lines.emplace(line->time, line->text);
  return lines;
}

std::string stamped(double time, const std::string& text) {
  constexpr double kLatestTime = 1e11;
  const auto whole = static_cast<std::time_t>(time >= 0 && time < kLatestTime ? time : 0);
  std::tm local{};
  localtime_r(&whole, &local);
  return fmt::format("{:%F %T} {}\n", local, printable_lines(text));
}

RunFolder folder_to_fetch_into(const std::filesystem::path& path, const std::string& job) {
  if (!RunFolder::holds_run(path)) return RunFolder::create(path);
  RunFolder folder = RunFolder::open(path);
  if (folder.job() == job || (folder.job().empty() && folder.empty_of_results())) return folder;
  throw InputError(fmt::format("{} holds another run{}; give --out a new folder", path.string(),
                               folder.job().empty() ? "" : ", that of " + folder.job()));
}

/// The share of the way to the nearest stop. It is null if only a return can stop the job.
Json progress_to_stop(const JobEntry& entry, const wire::JobStatusT& status) {
  if (status.state == wire::JobState::done) return 1.0;
  StopSettings stop;
  try {
    stop = parse_stored_job(entry.job.settings, status.job).stop;
  } catch (const InputError&) {
    // The job may come from a newer rollq.
    return nullptr;
  }
  double share = -1;
  const auto consider = [&](auto reached, const auto& limit) {
    if (limit) share = std::max(share, static_cast<double>(reached) / static_cast<double>(*limit));
  };
  consider(status.steps, stop.steps);
  consider(status.updates, stop.updates);
  consider(status.seconds, stop.time);
  return share < 0 ? Json() : Json(std::min(share, 1.0));
}

}  // namespace

wire::JobStatusT TrainJobs::current_status(Client& client, const JobEntry& entry) {
  if (rollq::has_ended(entry.status))
    return status_of(entry, std::nullopt, client.broker().timing());
  client.roster().wait_for_answers();
  return status_of(entry, client.roster().members(), client.broker().timing());
}

std::string TrainJobs::name(const JobEntry& entry) const { return name_of_job(entry); }

bool TrainJobs::has_ended(Client& client, const JobEntry& entry) const {
  return rollq::has_ended(status_of(entry, std::nullopt, client.broker().timing()));
}

JobSummary TrainJobs::summary(Client& client, const JobEntry& entry) const {
  const wire::JobStatusT status = current_status(client, entry);
  std::string note = status.error.empty() ? status.waiting : first_and_last_line(status.error);
  if (note.empty() && !rollq::has_ended(status)) note = status.working;
  if (note.empty() && !status.notes.empty() && !rollq::has_ended(status))
    note = status.notes.front();
  Json data = status_json(status);
  data["progress"] = progress_to_stop(entry, status);
  return {std::move(data),
          status.name,
          state_name(status.state),
          with_commas(status.steps),
          shown_return(status.return_mean),
          note};
}

Output TrainJobs::status(Client& client, const JobEntry& entry) const {
  const wire::JobStatusT status = current_status(client, entry);
  Output output = job_output(status);
  output.data["progress"] = progress_to_stop(entry, status);
  return output;
}

Output TrainJobs::logs(Client& client, const JobEntry& entry, const Options& options) const {
  const std::string& job = entry.job.id;
  Output output;
  output.data["job"] = job;
  Json& log = output.data["log"] = Json::array();
  EventReader reader(client.broker(), job);
  const auto read_new = [&] {
    while (const auto events = reader.next()) {
      for (const auto& [time, text] : lines_in(*events)) {
        if (options.json) {
          log.push_back({{"time", time}, {"text", text}});
        } else {
          fmt::print("{}", stamped(time, text));
        }
      }
    }
    if (std::fflush(stdout) != 0) throw Interrupted("its output was closed");
  };
  if (options.follow) {
    Follower follower(client, job, [&](const wire::JobStatusT&) { read_new(); });
    follower.hide_progress();
    follower.follow();
  } else {
    client.patiently(read_new);
  }
  return output;
}

Output TrainJobs::wait(Client& client, const JobEntry& entry) const {
  return job_output(Follower(client, entry.job.id).follow());
}

Output TrainJobs::cancel(Client& client, const JobEntry& entry) const {
  if (!rollq::has_ended(entry.status)) return job_output(Follower(client, entry.job.id).cancel());
  say("{} had already ended", entry.job.id);
  return job_output(current_status(client, entry));
}

Output TrainJobs::fetch(Client& client, const JobEntry& entry, const Options& options) const {
  if (!entry.damage.empty()) throw FormatError(fmt::format("{}: {}", entry.job.id, entry.damage));
  const wire::JobStatusT status = current_status(client, entry);
  const JobSettings settings = parse_stored_job(entry.job.settings, status.job);
  const std::filesystem::path path = options.out.empty()
                                         ? default_run_folder(status.name, status.job)
                                         : std::filesystem::path(options.out);
  RunFolder folder = folder_to_fetch_into(path, status.job);
  RunMirror mirror(client.broker(), status.job, settings, folder);
  const auto samples = SampleMirror::of_job(client.broker(), status.job, settings, path);
  client.patiently([&] {
    if (samples) samples->catch_up(status);
    mirror.catch_up(status);
    if (rollq::has_ended(status)) mark_job(client.broker(), status.job, JobMark::fetched);
  });
  if (!rollq::has_ended(status)) say("{} has not ended; fetch it again for the rest", status.job);
  return job_output(status, path.string());
}

}  // namespace rollq
