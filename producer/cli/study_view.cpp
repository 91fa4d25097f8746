#include "producer/cli/study_view.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <fstream>

#include "lib/core/duration.h"
#include "lib/core/error.h"
#include "lib/core/program.h"
#include "lib/core/text.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/study/parameter_values.h"
#include "lib/study/results.h"
#include "producer/cli/table.h"
#include "producer/studies/study_job.h"

namespace rollq {
namespace {

constexpr std::size_t kLiveRows = 8;
constexpr std::size_t kFinalRows = 20;

Json optional_text(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json best_json(const wire::StudyProgressT& progress) {
  if (!progress.best_value) return nullptr;
  const Json params = Json::parse(progress.best_params, nullptr, /*allow_exceptions=*/false);
  return {{"trial", progress.best_trial},
          {"params", params.is_object() ? params : Json::object()},
          {"value", *progress.best_value}};
}

Json study_json(const wire::JobStatusT& status, const wire::StudyProgressT& progress) {
  Json json;
  json["job"] = status.job;
  json["name"] = status.name;
  json["status"] = state_name(status.state);
  json["error"] = optional_text(status.error);
  json["seconds"] = status.seconds;
  json["metric"] = optional_text(progress.metric);
  json["counts"] = {{"trials", progress.trials},
                    {"running", progress.running},
                    {"done", progress.done},
                    {"pruned", progress.pruned},
                    {"failed", progress.failed}};
  json["best"] = best_json(progress);
  json["waiting"] = optional_text(status.waiting);
  json["working"] = optional_text(has_ended(status) ? "" : status.working);
  json["notes"] = status.notes;
  return json;
}

std::string command_for_best(const Study& study, const StudyFolder& folder) {
  const std::filesystem::path file = folder.best_file(study.settings());
  const std::string word =
      shell_quoted((file.string().starts_with('-') ? "." / file : file).string());
  return study.settings().trains() ? "rollq train " + word : word;
}

/// What the best trial's last estimate warned of, if estimates score the study.
std::vector<std::string> doubts_about_best(const Study& study, const StudyFolder& folder) {
  const StudySettings& settings = study.settings();
  if (!study.best() || settings.metric.find(kEstimateMetrics) == std::string::npos) return {};
  std::ifstream file(folder.path() / run_folder_of(settings, study.first_run(*study.best())) /
                     "run.json");
  const Json run = Json::parse(file, nullptr, /*allow_exceptions=*/false);
  const Json::json_pointer notes("/result/notes");
  std::vector<std::string> doubts;
  if (!run.contains(notes)) return doubts;
  for (const Json& note : run.at(notes)) {
    if (note.is_string()) doubts.push_back("of the best trial: " + note.get<std::string>());
  }
  return doubts;
}

std::string shown_value(const std::optional<double>& value) {
  return value ? fmt::format("{:.6g}", *value) : "-";
}

/// Empty until there are candidates.
std::string confirmation_table(const Study& study) {
  std::vector<TableRow> rows = {{"TRIAL", "IN THE SEARCH", "ON FRESH SEEDS", "RUNS"}};
  for (const Candidate& candidate : study.candidates()) {
    rows.push_back({std::to_string(candidate.trial),
                    shown_value(study.trials()[candidate.trial].outcome.value),
                    candidate.error.empty() ? shown_value(candidate.value) : "failed",
                    std::to_string(candidate.values.size())});
  }
  return rows.size() == 1 ? "" : render_table(rows) + "\n";
}

std::string winner_line(const Study& study) {
  const std::optional<Winner> winner = study.winner();
  if (!winner)
    return study.candidates().empty() ? "" : "not yet, so the best is that of the search";
  std::string line = fmt::format("trial {} has {:.6g} on {}", winner->trial, winner->value,
                                 counted(study.settings().confirm.seeds, "fresh seed"));
  if (!winner->standard_error) return line;
  return fmt::format("{}, with a standard error of {:.3g}; held out, {}", line,
                     *winner->standard_error, shown_value(winner->held_out));
}

}  // namespace

std::string name_of_study(const wire::JobT& job) {
  try {
    return settings_of_study(job).name;
  } catch (const InputError&) {
    // It may come from a newer rollq. The learner that refuses it says why.
    return "";
  }
}

void explain_attached(const wire::JobT& job, const Timing& timing, wire::JobStatusT& status) {
  const double quiet = wall_time() - (status.study ? status.study->written : job.submitted);
  if (quiet < seconds(timing.lease)) return;
  status.waiting = fmt::format(
      "its `rollq tune` for {} has not reported for {}; if it has gone, run it again with "
      "--resume, "
      "or stop its trials with: rollq cancel {}",
      job.study->attached, format_duration(quiet), job.id);
  status.blocked = false;
}

std::string study_line(const wire::StudyProgressT& progress) {
  const std::int64_t ended = progress.done + progress.pruned + progress.failed;
  // A study that only study.time ends has the most trials that any may have.
  const std::string trials =
      progress.trials == kMaxTrials
          ? counted(ended, "trial")
          : fmt::format("{} of {}", with_commas(ended), counted(progress.trials, "trial"));
  std::string line = fmt::format("{}: {} running, {} done, {} pruned, {} failed", trials,
                                 with_commas(progress.running), with_commas(progress.done),
                                 with_commas(progress.pruned), with_commas(progress.failed));
  if (!progress.best_value) return line;
  return fmt::format("{}; best {} {:.6g} (trial {})", line, printable(progress.metric),
                     *progress.best_value, progress.best_trial);
}

std::string trial_table(const Study& study, std::size_t most) {
  const SearchSpace& space = study.settings().space;
  std::vector<TableRow> rows = {{"TRIAL", "STATUS", study.settings().metric, "ITERATIONS"}};
  const std::vector<std::string> names = column_names(space);
  rows[0].insert(rows[0].end(), names.begin(), names.end());
  for (const auto& trials : {study.running(most), study.leaders(most)}) {
    for (const std::int64_t trial : trials) {
      const TrialOutcome outcome = study.outcome_of(trial);
      rows.push_back({std::to_string(trial), std::string(name_of(outcome.status)),
                      shown_value(outcome.value), with_commas(outcome.iterations)});
      for (const std::string& name : names) {
        rows.back().push_back(shown_parameter(space, study.trials()[trial].point, name));
      }
    }
  }
  return rows.size() == 1 ? "" : render_table(rows);
}

Output study_output(const wire::JobStatusT& status, const Study* study, const StudyFolder* folder) {
  wire::StudyProgressT progress = status.study ? *status.study : wire::StudyProgressT();
  if (study != nullptr && has_ended(status)) progress = progress_of(*study);
  Output output{study_json(status, progress)};
  if (has_ended(status) && status.state != wire::JobState::done) {
    output.status = status.bad_input ? kExitBadInput : kExitFailed;
  }
  std::vector<TableRow> rows;
  const auto add = [&](const std::string& label, const std::string& value) {
    if (!value.empty()) rows.push_back({label, value});
  };
  add("job", fmt::format("{} ({})", status.job, status.name));
  add("status", state_name(status.state));
  add_lines(rows, "error", status.error);
  add("waiting", status.waiting);
  if (!has_ended(status)) add("working", status.working);
  if (progress.trials > 0) add("progress", study_line(progress));
  if (status.seconds > 0) add("ran for", format_duration(status.seconds));
  for (const std::string& note : status.notes) add("note", note);
  add("best", progress.best_params);
  if (study != nullptr) {
    Json& trials = output.data["trials"] = Json::array();
    for (std::int64_t trial = 0; trial < std::ssize(study->trials()); ++trial) {
      trials.push_back(trial_json(*study, trial));
    }
    output.text = trial_table(*study, kFinalRows);
    if (!output.text.empty()) output.text += '\n';
    output.text += confirmation_table(*study);
    add("confirmed", winner_line(*study));
    if (study->settings().confirm.trials > 0)
      output.data["confirmation"] = confirmation_json(*study);
    if (study->settings().has_population()) output.data["schedule"] = schedule_json(*study);
  }
  if (study != nullptr && folder != nullptr) {
    for (const std::string& doubt : doubts_about_best(*study, *folder)) {
      add("warning", doubt);
      output.data["notes"].push_back(doubt);
    }
    if (study->best()) add("run it again", command_for_best(*study, *folder));
    add("out", folder->path().string());
    output.data["out"] = folder->path().string();
  }
  output.text += render_table(rows);
  return output;
}

LiveTable::LiveTable(const Timing& timing)
    : is_terminal_(isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb"),
      period_(2 * timing.heartbeat()),
      longest_period_(timing.reminder()) {}

void LiveTable::show(const Study& study) {
  if (!is_terminal_ && Clock::now() - printed_ < period_) return;
  const std::string stage = stage_of(study);
  std::string text = study_line(progress_of(study)) + (stage.empty() ? "" : "; " + stage) + "\n" +
                     trial_table(study, kLiveRows);
  if (is_terminal_) return draw(text);
  text.pop_back();
  say_line(text);
  printed_ = Clock::now();
  period_ = std::min(2 * period_, longest_period_);
}

void LiveTable::draw(const std::string& text) {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const int most = size.ws_row > 0 ? std::max(size.ws_row - 2, 1) : INT_MAX;
  int lines = 0;
  std::size_t end = 0;
  for (; lines < most && end < text.size(); ++lines) end = text.find('\n', end) + 1;
  // Long lines are cut and not wrapped. The cursor rests on an empty line above the table, where a
  // message from another thread does no harm.
  write_all(STDERR_FILENO, bytes_of(fmt::format("\r\x1b[J\x1b[?7l\n{}\x1b[?7h\x1b[{}A",
                                                text.substr(0, end), lines + 1)));
  is_drawn_ = true;
}

void LiveTable::erase() {
  if (std::exchange(is_drawn_, false)) write_all(STDERR_FILENO, bytes_of("\r\x1b[J"));
}

}  // namespace rollq
