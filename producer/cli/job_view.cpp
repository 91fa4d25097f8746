#include "producer/cli/job_view.h"

#include <cmath>

#include "lib/broker/placement.h"
#include "lib/core/duration.h"
#include "lib/core/error.h"
#include "lib/core/program.h"
#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/job_keys.h"
#include "producer/cli/study_view.h"
#include "producer/cli/table.h"
#include "producer/drivers/requirements.h"
#include "producer/studies/study_job.h"

namespace rollq {
namespace {

std::optional<JobSettings> settings_of(const JobEntry& entry) {
  try {
    return parse_stored_job(entry.job.settings, "job");
  } catch (const InputError&) {
    // It may come from a newer rollq. The learner that refuses it says why.
    return std::nullopt;
  }
}

void explain_queued(const JobSettings& settings, std::span<const wire::PresenceT> fleet,
                    wire::JobStatusT& status) {
  status.waiting =
      place(learner_requirements(settings), wire::Role::learner, fleet, status.set_aside).problem;
  // The learner that was set aside last is about to end the job, with its reason.
  if (are_all_set_aside(learner_requirements(settings), wire::Role::learner, fleet,
                        status.set_aside))
    status.waiting.clear();
  status.blocked = !status.waiting.empty();
  const Placement workers =
      place(worker_requirements(settings, capability::kRollout), wire::Role::worker, fleet);
  status.notes.clear();
  if (!status.set_aside.empty()) {
    status.notes.push_back("a learner is set aside: " + status.set_aside_reason);
  }
  if (status.blocked && workers.able.empty() && !is_offline(settings)) {
    status.notes.push_back(workers.problem);
  }
}

void explain_running(const wire::RequirementsT& requirements,
                     std::span<const wire::PresenceT> fleet, const Timing& timing,
                     wire::JobStatusT& status) {
  const auto owner = std::ranges::find(fleet, status.learner, &wire::PresenceT::id);
  if (owner == fleet.end()) {
    const Placement others = place(requirements, wire::Role::learner, fleet);
    status.waiting = fmt::format(
        "its learner {} has gone quiet; {}", status.learner_name,
        others.problem.empty()
            ? fmt::format("another takes over within {}", format_duration(status.lease_seconds))
            : others.problem);
    status.blocked = !others.problem.empty();
    return;
  }
  if (!owner->problem.empty()) {
    status.waiting = fmt::format("its learner {} reports: {}", owner->name, owner->problem);
    status.blocked = true;
    return;
  }
  for (const auto& activity : owner->activities) {
    if (activity->job != status.job || activity->still_seconds < seconds(timing.silence()))
      continue;
    status.waiting = fmt::format(
        "its process on learner {} (host {}) has not reported for {}, and is replaced after {}",
        owner->name, owner->host, format_duration(activity->still_seconds),
        format_duration(status.lease_seconds));
  }
}

void explain_study(const wire::JobT& job, std::span<const wire::PresenceT> fleet,
                   const Timing& timing, wire::JobStatusT& status) {
  if (is_attached(job)) return explain_attached(job, timing, status);
  if (status.state == wire::JobState::running)
    return explain_running(study_requirements(), fleet, timing, status);
  status.waiting = place(study_requirements(), wire::Role::learner, fleet).problem;
  status.blocked = !status.waiting.empty();
}

std::string rate_of(const wire::JobStatusT& status) {
  const double rate = status.steps_per_second;
  return rate >= 100 && rate < 1e15 ? with_commas(std::llround(rate)) : fmt::format("{:.3g}", rate);
}

int exit_status_of(const wire::JobStatusT& status) {
  if (!has_ended(status) || status.state == wire::JobState::done) return 0;
  return status.bad_input ? kExitBadInput : kExitFailed;
}

}  // namespace

std::string name_of_job(const JobEntry& entry) {
  if (!entry.status.name.empty()) return entry.status.name;
  if (is_study(entry.job)) return name_of_study(entry.job);
  const std::optional<JobSettings> settings = settings_of(entry);
  return settings ? settings->name : "";
}

wire::JobStatusT status_of(const JobEntry& entry,
                           const std::optional<std::vector<wire::PresenceT>>& fleet,
                           const Timing& timing) {
  wire::JobStatusT status = entry.status;
  status.name = name_of_job(entry);
  if (!status.best_return) status.best_return = entry.job.best_return;
  if (entry.cancel && status.state == wire::JobState::queued)
    status.state = wire::JobState::cancelled;
  if (has_ended(status)) return status;
  if (!entry.damage.empty()) {
    status.waiting = fmt::format("one of its records was refused: {}", entry.damage);
    status.blocked = true;
    return status;
  }
  const std::optional<JobSettings> settings = settings_of(entry);
  if (settings && status.irreproducible.empty()) {
    status.irreproducible = why_irreproducible(*settings);
  }
  if (!fleet) return status;
  if (is_study(entry.job)) {
    explain_study(entry.job, *fleet, timing, status);
  } else if (status.state == wire::JobState::queued) {
    explain_queued(settings.value_or(job_defaults()), *fleet, status);
  } else {
    explain_running(learner_requirements(settings.value_or(job_defaults())), *fleet, timing,
                    status);
  }
  return status;
}

std::string shown_return(const std::optional<double>& value) {
  return value ? fmt::format("{:.5g}", *value) : "-";
}

std::string progress_line(const wire::JobStatusT& status) {
  constexpr std::array<std::string_view, 4> kShown = {"kl", "clip_fraction", "entropy",
                                                      "explained_variance"};
  std::string line = fmt::format("update {}, {} steps, {} steps/s", with_commas(status.updates),
                                 with_commas(status.steps), rate_of(status));
  // Only an offline job's updates count no episodes.
  const auto counts_episodes = [](const auto& metric) { return metric->name == "episodes"; };
  if (status.metrics.empty() || std::ranges::any_of(status.metrics, counts_episodes)) {
    line += fmt::format(", return {}", shown_return(status.return_mean));
  }
  if (status.evaluation_return) {
    line += fmt::format(", evaluation {}", shown_return(status.evaluation_return));
  }
  for (const std::string_view name : kShown) {
    for (const auto& metric : status.metrics) {
      if (metric->name == name) line += fmt::format(", {} {:.3g}", name, metric->value);
    }
  }
  return line;
}

std::string time_line(const wire::JobStatusT& status) {
  const wire::TimeSplit& time = status.time;
  const double whole =
      time.environment() + time.inference() + time.queue() + time.transfer() + time.learning();
  const double scale = whole > 0 ? 100 / whole : 0;
  return fmt::format(
      "environment {:.0f}%, inference {:.0f}%, queue {:.0f}%, transfer {:.0f}%, learning {:.0f}%; "
      "bottleneck: {}",
      scale * time.environment(), scale * time.inference(), scale * time.queue(),
      scale * time.transfer(), scale * time.learning(), status.bottleneck);
}

Output job_output(const wire::JobStatusT& status, const std::string& out) {
  std::vector<TableRow> rows;
  const auto add = [&](const std::string& label, const std::string& value) {
    if (!value.empty()) rows.push_back({label, value});
  };
  add("job", fmt::format("{} ({})", status.job, status.name));
  add("status",
      status.stopped_by.empty()
          ? state_name(status.state)
          : fmt::format("{}: reached stop.{}", state_name(status.state), status.stopped_by));
  add_lines(rows, "error", status.error);
  add("waiting", status.waiting);
  if (!has_ended(status)) add("working", status.working);
  if (status.updates > 0) {
    add("progress", progress_line(status));
    add("trained for", format_duration(status.seconds));
  }
  if (!status.bottleneck.empty()) add("time", time_line(status));
  const wire::Usage& usage = status.usage;
  if (usage.learning_cpu() > 0) {
    add("CPU-seconds",
        fmt::format("environment {:.2f}, inference {:.2f}, transfer {:.2f}, learning {:.2f}",
                    usage.environment_cpu(), usage.inference_cpu(), usage.transfer_cpu(),
                    usage.learning_cpu()));
  }
  if (usage.inference_device() + usage.learning_device() > 0) {
    add("device-seconds", fmt::format("inference {:.2f}, learning {:.2f}", usage.inference_device(),
                                      usage.learning_device()));
  }
  add("advice", status.advice);
  for (const std::string& note : status.notes) add("note", note);
  if (status.state == wire::JobState::running) {
    add("runs on",
        fmt::format("learner {} and {}", status.learner_name, counted(status.workers, "worker")));
  }
  if (status.best) {
    add("best", fmt::format("evaluation {} at update {}", shown_return(status.best_return),
                            status.best->updates));
  } else if (status.best_return) {
    add("best", fmt::format("evaluation {}, before the resume", shown_return(status.best_return)));
  }
  add("weights", status.weights_hash);
  add("not reproducible", status.irreproducible);
  add("out", out);

  Output output{status_json(status), render_table(rows), exit_status_of(status)};
  if (!out.empty()) output.data["out"] = out;
  return output;
}

std::filesystem::path default_run_folder(const std::string& name, const std::string& job) {
  std::string safe;
  for (const char character : name.substr(0, 40)) {
    const bool fits = is_word(std::string_view(&character, 1));
    if (fits ? !(safe.empty() && character == '-') : !safe.empty() && !safe.ends_with('-')) {
      safe += fits ? character : '-';
    }
  }
  if (!safe.empty() && !safe.ends_with('-')) safe += '-';
  return std::filesystem::path("runs") / (safe + job);
}

}  // namespace rollq
