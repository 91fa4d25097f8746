#include "lib/batch/recorder.h"

#include <algorithm>
#include <numeric>

#include "lib/batch/rows.h"

namespace rollq {
namespace {

template <class T>
void append(std::vector<T>& log, std::span<const T> items) {
  log.insert(log.end(), items.begin(), items.end());
}

/// A column of `shape` whose row places[i] is row i of `log`.
template <class T>
Column rearranged(const std::vector<T>& log, std::span<const std::uint32_t> places, Shape shape) {
  Column column(dtype_of<T>(), std::move(shape));
  const std::span<T> out = column.as<T>();
  const std::size_t width = column.row_size();
  for (std::size_t i = 0; i < places.size(); ++i) {
    for (std::size_t j = 0; j < width; ++j) out[places[i] * width + j] = log[i * width + j];
  }
  return column;
}

}  // namespace

Recorder::Recorder(Seat seat, std::size_t envs, std::size_t expected_rows)
    : seat_(std::move(seat)), closed_rows_(envs), open_rows_(envs) {
  envs_.reserve(expected_rows);
  observations_.reserve(expected_rows * seat_.observation.size());
  log_probs_.reserve(expected_rows);
  rewards_.reserve(expected_rows);
}

void Recorder::add_decisions(const Decisions& decisions) {
  for (const std::uint32_t env : decisions.envs) ++open_rows_[env];
  append(envs_, decisions.envs);
  append(observations_, decisions.observations);
  append(choices_, decisions.choices);
  append(values_, decisions.values);
  append(log_probs_, decisions.log_probs);
}

void Recorder::add_rewards(std::span<const float> rewards) { append(rewards_, rewards); }

void Recorder::end_segment(std::uint32_t env, std::int64_t episode, SegmentEnd ending,
                           std::span<const float> next_observation) {
  if (open_rows_[env] == 0) return;
  segments_.push_back({env, open_rows_[env], episode, ending, finals_.size()});
  closed_rows_[env] += std::exchange(open_rows_[env], 0);
  if (ending != SegmentEnd::terminated) append(finals_, next_observation);
}

Columns Recorder::rows() const {
  const std::vector<std::uint32_t> place = places();
  const Shape action_shape = seat_.action.column_shape(size());
  Columns columns;
  columns.set(row::kObservation,
              rearranged(observations_, place, seat_.observation.column_shape(size())));
  columns.set(row::kAction, values_.empty() ? rearranged(choices_, place, action_shape)
                                            : rearranged(values_, place, action_shape));
  columns.set(row::kLogProb, rearranged(log_probs_, place, {std::ssize(place)}));
  columns.set(row::kReward, rearranged(rewards_, place, {std::ssize(place)}));
  add_segment_columns(columns);
  return columns;
}

std::vector<std::uint32_t> Recorder::places() const {
  std::vector<std::uint32_t> next_row(closed_rows_.size());
  std::exclusive_scan(closed_rows_.begin(), closed_rows_.end(), next_row.begin(), 0U);
  std::vector<std::uint32_t> place(size());
  for (std::size_t i = 0; i < size(); ++i) place[i] = next_row[envs_[i]]++;
  return place;
}

void Recorder::add_segment_columns(Columns& columns) const {
  const Shape shape{std::ssize(envs_)};
  const std::size_t width = seat_.observation.size();
  const auto episode = columns.add<std::int64_t>(row::kEpisode, shape, Codec::runs);
  columns.add<std::int32_t>(row::kAgent, shape, Codec::runs);
  columns.add<std::int32_t>(row::kPolicy, shape, Codec::runs);
  const auto terminated = columns.add<std::uint8_t>(row::kTerminated, shape, Codec::runs);
  const auto truncated = columns.add<std::uint8_t>(row::kTruncated, shape, Codec::runs);
  const auto cut = columns.add<std::uint8_t>(row::kCut, shape, Codec::runs);
  const Shape final_shape = seat_.observation.column_shape(finals_.size() / width);
  auto next_final = columns.add<float>(row::kFinalObservation, final_shape).begin();

  std::vector<Segment> ordered = segments_;
  std::ranges::stable_sort(ordered, {}, &Segment::env);
  std::size_t end = 0;
  for (const Segment& segment : ordered) {
    std::ranges::fill(episode.subspan(end, segment.rows), segment.episode);
    end += segment.rows;
    terminated[end - 1] = segment.ending == SegmentEnd::terminated;
    truncated[end - 1] = segment.ending == SegmentEnd::truncated;
    cut[end - 1] = segment.ending == SegmentEnd::cut;
    if (segment.ending != SegmentEnd::terminated) {
      next_final = std::copy_n(&finals_[segment.final_start], width, next_final);
    }
  }
}

}  // namespace rollq
