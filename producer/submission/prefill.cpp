#include "producer/submission/prefill.h"

#include <fmt/format.h>

#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

[[noreturn]] void refuse_prefill(std::string_view why) {
  throw InputError(fmt::format("train.prefill: {}", why));
}

void require_rows_of_env(const Seat& logged, const Seat& seat) {
  if (logged.masked != seat.masked) {
    refuse_prefill(seat.masked ? "the environment has action masks and the log has none; name "
                                 "their column with data.columns.mask"
                               : "the log has action masks and the environment has none; set "
                                 R"(data.columns.mask = "none")");
  }
  if (logged.observation.shape == seat.observation.shape &&
      logged.observation.dtype == seat.observation.dtype &&
      logged.frame_stack == seat.frame_stack && logged.action == seat.action) {
    return;
  }
  refuse_prefill(fmt::format(
      "the log was read as {} and {}, and the agent '{}' has {} and {}, or other bounds; the "
      "environment must have the same spaces where the job is submitted as on its workers",
      logged.observation.describe(), logged.action.describe(), seat.agent,
      seat.observation.describe(), seat.action.describe()));
}

}  // namespace

void check_prefill(const JobSettings& settings, const Log& log, const EnvSpec& env) {
  if (!env.normalizers.empty() || log.seat.normalized) {
    refuse_prefill(
        "a normalising wrapper's statistics move, so a log and the environment would be in other "
        R"(units; record and train without it, and set model.observation_filter = "mean_std")");
  }
  if (env.scales_rewards) {
    refuse_prefill(
        "the environment clips its rewards for learning, and a log has them whole; set "
        "env.atari.clip_rewards = false");
  }
  for (const Seat& seat : env.seats) require_rows_of_env(log.seat, seat);
  std::size_t entries = 0;
  for (const auto name : {row::kObservation, row::kFinalObservation, row::kEarlierFrames}) {
    if (const Column* frames = log.rows.find(name)) entries += frames->rows();
  }
  const std::int64_t room = settings.algorithm->needs().replay_rows;
  if (std::cmp_less_equal(entries, room)) return;
  refuse_prefill(fmt::format(
      "the logs take {} of replay, and train.replay_rows is {}; raise it, or use fewer files",
      counted(static_cast<std::int64_t>(entries), "row"), with_commas(room)));
}

}  // namespace rollq
