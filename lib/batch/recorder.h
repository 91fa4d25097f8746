// Collects decisions step by step, and lays them out environment by environment as rows.h says.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/env/env_group.h"
#include "lib/model/targets.h"

namespace rollq {

/// One step's rows, one for each of `envs`.
struct Decisions {
  std::span<const std::uint32_t> envs;
  std::span<const float> observations;
  /// One of these two is empty.
  std::span<const std::int32_t> choices;
  std::span<const float> values;
  std::span<const float> log_probs;
};

class Recorder {
 public:
  Recorder(Seat seat, std::size_t envs, std::size_t expected_rows);

  void add_decisions(const Decisions& decisions);

  /// What the latest decisions earned, in their order.
  void add_rewards(std::span<const float> rewards);

  /// Closes the environment's segment at its latest decision, if it has an open one.
  void end_segment(std::uint32_t env, std::int64_t episode, SegmentEnd ending,
                   std::span<const float> next_observation);

  std::size_t size() const { return envs_.size(); }

  /// Every segment must have been closed.
  Columns rows() const;

 private:
  struct Segment {
    std::uint32_t env;
    std::uint32_t rows;
    std::int64_t episode;
    SegmentEnd ending;
    /// Where its next observation starts in `finals_`, unless it terminated.
    std::size_t final_start;
  };

  /// For each decision in the order of time, its row.
  std::vector<std::uint32_t> places() const;
  void add_segment_columns(Columns& columns) const;

  Seat seat_;
  /// For each environment, its rows in closed segments and in the open one.
  std::vector<std::uint32_t> closed_rows_;
  std::vector<std::uint32_t> open_rows_;
  /// In the order of time.
  std::vector<std::uint32_t> envs_;
  std::vector<float> observations_;
  std::vector<std::int32_t> choices_;
  std::vector<float> values_;
  std::vector<float> log_probs_;
  std::vector<float> rewards_;
  std::vector<Segment> segments_;
  std::vector<float> finals_;
};

}  // namespace rollq
