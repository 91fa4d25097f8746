#include "producer/cli/data_check.h"

#include "lib/batch/rows.h"
#include "lib/core/log.h"
#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/task_defaults.h"
#include "producer/cli/dry_run.h"
#include "producer/cli/policy_commands.h"
#include "producer/drivers/requirements.h"
#include "producer/submission/job_data.h"

namespace rollq {
namespace {

struct LogFigures {
  std::int64_t terminated = 0;
  std::int64_t truncated = 0;
  std::int64_t unfinished = 0;
  /// Sums over the episodes that finished.
  double returns = 0;
  double discounted_returns = 0;

  std::int64_t finished() const { return terminated + truncated; }
  Json mean(double sum) const {
    return finished() > 0 ? Json(sum / static_cast<double>(finished())) : Json();
  }
};

LogFigures figures_of_log(const Log& log, double gamma) {
  const auto rewards = log.rows.get<float>(row::kReward);
  const auto terminated = log.rows.get<std::uint8_t>(row::kTerminated);
  const auto truncated = log.rows.get<std::uint8_t>(row::kTruncated);
  const auto cut = log.rows.get<std::uint8_t>(row::kCut);
  LogFigures figures;
  bool is_finished = false;
  double discounted = 0;
  // Backwards, so that each row's episode is known to finish or not.
  for (std::size_t i = rewards.size(); i-- > 0;) {
    figures.terminated += terminated[i];
    figures.truncated += truncated[i];
    figures.unfinished += cut[i];
    if (terminated[i] + truncated[i] + cut[i] > 0) {
      figures.discounted_returns += std::exchange(discounted, 0);
      is_finished = cut[i] == 0;
    }
    if (!is_finished) continue;
    figures.returns += rewards[i];
    discounted = rewards[i] + gamma * discounted;
  }
  figures.discounted_returns += discounted;
  return figures;
}

Json report_on_log(std::string_view key, const Log& log, double gamma) {
  const LogFigures figures = figures_of_log(log, gamma);
  const std::int64_t episodes = figures.finished() + figures.unfinished;
  std::size_t bytes = 0;
  for (const auto& [name, column] : log.rows) bytes += column.bytes().size();
  say("data.{}: {} in {} ({} terminated, {} truncated, {} unfinished), {:.1f} MB in memory", key,
      counted(static_cast<std::int64_t>(log.steps()), "step"), counted(episodes, "episode"),
      with_commas(figures.terminated), with_commas(figures.truncated),
      with_commas(figures.unfinished), static_cast<double>(bytes) / 1e6);
  if (figures.finished() > 0) {
    say("data.{}: mean return {:.5g}, and {:.5g} discounted by {:g}", key,
        figures.mean(figures.returns).get<double>(),
        figures.mean(figures.discounted_returns).get<double>(), gamma);
  }
  const bool has_probabilities = log.probability_fault.empty();
  // An estimate of continuous actions needs none.
  if (log.seat.action.kind != FlatSpace::Kind::box) {
    say("data.{}: {}", key,
        has_probabilities ? "every action has its probability"
                          : "fit for training, and not for estimates: " + log.probability_fault);
  }
  return {{"steps", log.steps()},
          {"episodes", episodes},
          {"terminated", figures.terminated},
          {"truncated", figures.truncated},
          {"unfinished", figures.unfinished},
          {"return_mean", figures.mean(figures.returns)},
          {"discounted_return_mean", figures.mean(figures.discounted_returns)},
          {"probabilities", has_probabilities},
          {"bytes", bytes},
          {"notes", log.notes}};
}

}  // namespace

Output check_offline_job(const JobSettings& settings, const std::string& source) {
  const Submission submission = submission_without_data(settings);
  const JobData data = checked_data(settings);
  const Seat& seat = data.train.seat;
  std::optional<Checkpoint> start;
  if (submission.job.init_from) start = decode_checkpoint(submission.checkpoint);
  JobSettings fitted = settings;
  fit_to_spaces(fitted, {"logs", {seat}}, start ? &*start : nullptr);
  const std::string resolved = resolved_job(fitted);
  dry_run(fitted, {"logs", {seat}});
  say("observations are {}{}{}, and actions {}{}",
      seat.frame_stack > 1 ? fmt::format("{} stacked ", seat.frame_stack) : "",
      seat.observation.is_image() ? "images of " : "", seat.spaces().observation.describe(),
      seat.spaces().action.describe(), seat.masked ? " with masks" : "");
  Json held{{"observation", seat.observation.describe()},
            {"images", seat.observation.is_image()},
            {"frame_stack", seat.frame_stack},
            {"action", seat.action.describe()},
            {"observation_space", space_value(seat.spaces().observation)},
            {"action_space", space_value(seat.spaces().action)},
            {"masked", seat.masked},
            {"fingerprint", fingerprint_of(data)},
            {"train", report_on_log("train", data.train, settings.train.gamma)}};
  if (data.test) held["test"] = report_on_log("test", *data.test, settings.train.gamma);
  const std::string irreproducible = why_irreproducible(settings, settings.stop.time.has_value());
  say("{} is a valid job", source);
  if (!irreproducible.empty()) say("it is not reproducible: {}", irreproducible);
  return {{{"ok", true},
           {"name", settings.name},
           {"data", held},
           {"reproducible", irreproducible.empty()},
           {"resolved", resolved}},
          printable(resolved, true)};
}

}  // namespace rollq
