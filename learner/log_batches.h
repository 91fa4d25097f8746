// Batches drawn from a log. Each is a function of the job's seed and its own number.
#pragma once

#include <functional>

#include "lib/batch/returns.h"
#include "lib/core/random.h"
#include "lib/datasets/logged_data.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// In either batch mode every row of the log is as likely to be drawn as any other.
///
///   truncate_episodes   `envs` runs of `steps` consecutive rows, each from a random row on. They
///                       start and are cut inside episodes, and go on from one into the next.
///   complete_episodes   random whole episodes, until there are envs x steps rows or more.
class LogBatches {
 public:
  /// `log` must outlive it.
  LogBatches(const Log& log, const RolloutSettings& settings, std::uint64_t seed);

  /// Rows that pass check_rows.
  Columns draw(std::int64_t number) const;

  /// Gives `take` all of the log in its order, in batches of whole episodes.
  void for_each_in_order(const std::function<void(const Columns&)>& take) const;

 private:
  /// Rows `begin` to `end` - 1 of the log, all in one of its episodes.
  struct Excerpt {
    std::size_t episode = 0;
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  std::vector<Excerpt> runs(RandomStream& random) const;
  std::vector<Excerpt> whole_episodes(RandomStream& random) const;
  Columns rows_of(std::span<const Excerpt> excerpts) const;
  void add_endings(std::span<const Excerpt> excerpts, Columns& rows) const;
  Column earlier_frames(std::span<const Excerpt> excerpts) const;

  const Log& log_;
  RolloutSettings settings_;
  std::uint64_t seed_;
  std::vector<RowSegment> episodes_;
  /// For each episode, how many before it have a final observation.
  std::vector<std::size_t> finals_before_;
};

}  // namespace rollq
