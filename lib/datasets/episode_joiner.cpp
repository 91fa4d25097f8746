#include "lib/datasets/episode_joiner.h"

#include <fmt/format.h>

#include <cstring>
#include <numeric>

#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq::logs {
namespace {

using RunIndex = std::uint32_t;

/// Row i becomes what row sources[i] was. In place, since a copy might double the memory.
void reorder(Column& column, std::span<const std::uint32_t> sources) {
  const std::size_t size = column.row_size() * size_of(column.dtype());
  std::uint8_t* const rows = column.bytes().data();
  std::vector<bool> is_placed(sources.size());
  Bytes held(size);
  for (std::size_t start = 0; start < sources.size(); ++start) {
    if (is_placed[start] || sources[start] == start) continue;
    std::memcpy(held.data(), rows + start * size, size);
    for (std::size_t to = start; !is_placed[to]; to = sources[to]) {
      const bool is_last = sources[to] == start;
      std::memcpy(rows + to * size, is_last ? held.data() : rows + sources[to] * size, size);
      is_placed[to] = true;
    }
  }
}

/// Something that is said once, with how often it happened and where it first did.
struct Sighting {
  std::int64_t count = 0;
  std::size_t row = 0;

  void add(std::size_t at) {
    if (count++ == 0) row = at;
  }
};

class EpisodeJoiner {
 public:
  EpisodeJoiner(StagedLog& staged, const Seat& seat, std::optional<int> time_limit)
      : staged_(staged),
        runs_(staged.runs.as<Run>()),
        limit_(time_limit.value_or(0)),
        is_limit_stated_(time_limit.has_value()),
        log_{.seat = seat} {
    const Shape shape{static_cast<std::int64_t>(staged.rows())};
    episodes_ = log_.rows.add<std::int64_t>(row::kEpisode, shape);
    agents_ = log_.rows.add<std::int32_t>(row::kAgent, shape);
    log_.rows.add<std::int32_t>(row::kPolicy, shape);
    for (const std::string_view name : {row::kTerminated, row::kTruncated, row::kCut}) {
      flags_.push_back(log_.rows.add<std::uint8_t>(name, shape));
    }
    std::int64_t steps_end = 0;
    for (RunIndex i = 0; i < runs_.size(); ++i) {
      if (runs_[i].step < 0) continue;
      first_step_ = std::min(first_step_, runs_[i].step);
      steps_end = std::max(steps_end, step_after(i));
    }
    // Where agents take turns most start late, as they do if no two rows share a step's number.
    starts_alike_ = !staged.has_several_agents && steps_end - first_step_ < shape.front();
  }

  Log join() && {
    std::vector<RunIndex> order(runs_.size());
    std::iota(order.begin(), order.end(), 0);
    const auto key = [&](RunIndex i) { return std::pair(runs_[i].episode, runs_[i].agent); };
    std::ranges::sort(order, {}, [&](RunIndex i) { return std::tuple(key(i), runs_[i].step, i); });
    for (auto first = order.begin(); first != order.end();) {
      const auto end =
          std::find_if(first, order.end(), [&](RunIndex i) { return key(i) != key(*first); });
      join_group({first, end});
      first = end;
    }
    report_faults();
    report_guesses();
    staged_.runs.clear();
    take_columns();
    return std::move(log_);
  }

 private:
  std::size_t end_of(RunIndex i) const {
    return i + 1 < runs_.size() ? runs_[i + 1].first : staged_.rows();
  }
  std::int64_t step_after(RunIndex i) const {
    return runs_[i].step + static_cast<std::int64_t>(end_of(i) - runs_[i].first);
  }
  std::size_t file_of(RunIndex i) const { return staged_.file_of(runs_[i].first); }
  bool overlap(RunIndex one, RunIndex next) const {
    return runs_[one].step >= 0 && runs_[next].step < step_after(one);
  }

  /// The runs of one episode number and agent.
  void join_group(std::span<RunIndex> group) {
    const auto overlaps = [&](RunIndex one, RunIndex next) { return overlap(one, next); };
    if (std::ranges::adjacent_find(group, overlaps) != group.end()) {
      // Each file may count its episodes from the start.
      std::ranges::stable_sort(group, {}, [&](RunIndex i) { return file_of(i); });
    }
    begin_episode(group.front());
    for (std::size_t at = 0; at < group.size(); ++at) {
      const Run& run = runs_[group[at]];
      for (std::size_t row = run.first; row < end_of(group[at]); ++row, ++length_) {
        episodes_[placed_] = run.episode;
        agents_[placed_++] = run.agent;
        sources_.add(static_cast<std::uint32_t>(row));
      }
      at + 1 < group.size() ? link(group[at], group[at + 1]) : end_episode(group[at]);
    }
  }

  void link(RunIndex one, RunIndex next) {
    const Run& run = runs_[one];
    const std::size_t row = runs_[next].first;
    // Nothing but its id says that the episode goes on in the next file.
    const bool is_doubtful = run.step < 0 && !run.has_next && file_of(one) != file_of(next);
    if (overlap(one, next) || run.ending != SegmentEnd::cut ||
        (is_doubtful && !staged_.has_terminated)) {
      const bool starts_again = runs_[next].step == first_step_ && file_of(one) != file_of(next);
      if (run.step >= 0 && !starts_again) refuse_sequel(one, next);
      reused_.add(row);
      end_episode(one);
      return begin_episode(next);
    }
    const std::size_t size = staged_.form->frame_bytes();
    const ByteView seen = staged_.observations.as<std::uint8_t>().subspan(row * size, size);
    const bool fits = !run.has_next || run.next_hash == frame_hash(seen) ||
                      staged_.form->is_same(staged_.edges.at(one).next_frame, seen);
    const bool skips = run.step >= 0 && runs_[next].step > step_after(one);
    if (fits && (!skips || staged_.has_several_agents)) {
      if (skips) turns_.add(row);
      if (is_doubtful) spanning_.add(row);
      return;
    }
    if (!run.has_next) {
      throw InputError(fmt::format(
          R"({}: step {} follows step {} of its episode, in {}; add the steps between, or if none )"
          R"(is missing, set data.columns.step = "none")",
          staged_.place_of(row), runs_[next].step, step_after(one) - 1,
          staged_.place_of(end_of(one) - 1)));
    }
    (skips ? gaps_ : jumps_).add(row);
    if (skips) length_ += runs_[next].step - step_after(one);
    end_segment(one, SegmentEnd::cut);
    begin_segment(next);
  }

  [[noreturn]] void refuse_sequel(RunIndex one, RunIndex next) const {
    const std::string place = staged_.place_of(runs_[next].first);
    if (!overlap(one, next)) {
      throw InputError(fmt::format("{}: its episode has already ended, in {}", place,
                                   staged_.place_of(end_of(one) - 1)));
    }
    const std::size_t twin = runs_[one].first + std::max(runs_[next].step - runs_[one].step, 0);
    throw InputError(fmt::format(
        "{}: step {} of its episode is a duplicate of {}; remove one, or set data.columns.episode "
        "or data.columns.agent to what tells them apart",
        place, runs_[next].step, staged_.place_of(twin)));
  }

  void begin_episode(RunIndex i) {
    ++episode_count_;
    length_ = 0;
    if (starts_alike_ && runs_[i].step > first_step_) late_.add(runs_[i].first);
    begin_segment(i);
  }

  void begin_segment(RunIndex i) {
    ++segments_;
    if (log_.seat.frame_stack > 1) earlier_frames_.append(staged_.edges.at(i).earlier_frames);
  }

  void end_episode(RunIndex i) {
    SegmentEnd ending = runs_[i].ending;
    if (ending == SegmentEnd::cut && !staged_.has_terminated) ending = SegmentEnd::terminated;
    if (limit_ > 0 && length_ > limit_) {
      throw InputError(fmt::format("{}: its episode has {} steps, and data.time_limit is {}",
                                   staged_.place_of(end_of(i) - 1), length_, limit_));
    }
    if (length_ == limit_ && !staged_.are_decisions) ending = SegmentEnd::truncated;
    if (length_ > longest_) ended_at_longest_ = 0;
    longest_ = std::max(longest_, length_);
    if (length_ == longest_) ++ended_at_longest_;
    end_segment(i, ending);
  }

  void end_segment(RunIndex i, SegmentEnd ending) {
    flags_[static_cast<std::size_t>(ending)][placed_ - 1] = 1;
    if (ending == SegmentEnd::terminated) return;
    const RunEdges::Edge edge = staged_.edges.at(i);
    final_observations_.append(edge.next_frame);
    final_masks_.append(edge.next_mask);
    ++unfinished_;
    if (!runs_[i].has_next) repeated_.add(end_of(i) - 1);
  }

  void report(const Sighting& sighting, std::string_view what, bool is_fault = false) {
    if (sighting.count == 0) return;
    const std::string more =
        sighting.count > 1 ? fmt::format(" (and {} more)", with_commas(sighting.count - 1)) : "";
    log_.notes.push_back(fmt::format("{}{}: {}", staged_.place_of(sighting.row), more, what));
    if (is_fault && log_.episode_fault.empty()) log_.episode_fault = log_.notes.back();
  }

  void report_faults() {
    log_.notes = std::move(staged_.notes);
    log_.probability_fault = std::move(staged_.probability_fault);
    report(gaps_, "a gap: the steps before this one are missing, so its episode is read in pieces",
           true);
    report(jumps_,
           "the observation is not the next observation of the step before, so its episode is read "
           "in pieces; are rows missing, repeated, or shuffled with no column of steps?",
           true);
    report(late_, "its episode lacks its first steps", true);
    report(turns_, "the agent skips steps, which are taken for other agents' turns");
    report(spanning_,
           "it is taken to go on with an episode that an earlier file leaves unfinished");
    report(reused_,
           "an earlier episode has the same id, and they are read as two; if one is a copy, remove "
           "it");
    report(repeated_,
           "the episode was cut short and has no next observation, so its last one stands in");
  }

  void report_guesses() {
    if (!staged_.has_terminated && !staged_.are_decisions) {
      log_.notes.emplace_back(
          "no column says whether an episode terminated, so each that was not truncated is taken "
          "to have; see data.columns.terminated");
    }
    const bool is_frequent = ended_at_longest_ >= 2 && 20 * ended_at_longest_ >= episode_count_;
    if (is_limit_stated_ || staged_.has_truncated || longest_ < 2 || !is_frequent) return;
    const std::string doubt = fmt::format(
        "{} of {} end after exactly {} steps, and none is longer. If that is a time limit, set "
        "data.time_limit = {}, and if they end by their rules, set data.time_limit = 0",
        with_commas(ended_at_longest_), counted(episode_count_, "episode"), longest_, longest_);
    log_.notes.push_back(doubt);
    // A column that is named for termination means what it says.
    if (!staged_.has_terminated || staged_.has_done_flag) log_.time_limit_doubt = doubt;
  }

  void take_columns() {
    const Seat& seat = log_.seat;
    const auto take = [&](std::string_view name, ColumnBuilder& pile, const FlatSpace& space,
                          std::size_t rows) -> Column& {
      return log_.rows.set(name, pile.drain(space.dtype, space.column_shape(rows)));
    };
    const auto take_rows = [&](std::string_view name, ColumnBuilder& pile, const FlatSpace& space) {
      reorder(take(name, pile, space, placed_), sources_.as<std::uint32_t>());
    };
    staged_.lines.clear();
    take_rows(row::kObservation, staged_.observations, seat.observation);
    take_rows(row::kAction, staged_.actions, seat.action);
    take_rows(row::kLogProb, staged_.log_probs, FlatSpace());
    take_rows(row::kReward, staged_.rewards, FlatSpace());
    take(row::kFinalObservation, final_observations_, seat.observation, unfinished_);
    if (seat.masked) {
      const FlatSpace mask{.dtype = DType::u8,
                           .shape = {static_cast<std::int64_t>(staged_.mask_size)}};
      take_rows(row::kMask, staged_.masks, mask);
      take(row::kFinalMask, final_masks_, mask, unfinished_);
    }
    if (seat.frame_stack == 1) return;
    take(row::kEarlierFrames, earlier_frames_, seat.observation,
         segments_ * (seat.frame_stack - 1));
  }

  StagedLog& staged_;
  std::span<const Run> runs_;
  std::int64_t limit_;
  bool is_limit_stated_;
  Log log_;
  std::span<std::int64_t> episodes_;
  std::span<std::int32_t> agents_;
  /// In the order of SegmentEnd.
  std::vector<std::span<std::uint8_t>> flags_;
  /// u32: the staged row that each of the log's rows is.
  ColumnBuilder sources_;
  ColumnBuilder final_observations_, final_masks_, earlier_frames_;
  std::size_t placed_ = 0;
  std::size_t segments_ = 0;
  std::size_t unfinished_ = 0;

  /// The number that the log gives an episode's first step.
  std::int32_t first_step_ = INT32_MAX;
  bool starts_alike_ = false;
  std::int64_t length_ = 0;
  std::int64_t episode_count_ = 0;
  std::int64_t longest_ = 0;
  std::int64_t ended_at_longest_ = 0;
  Sighting gaps_, jumps_, late_, turns_, spanning_, reused_, repeated_;
};

}  // namespace

Log join_episodes(StagedLog& staged, const Seat& seat, std::optional<int> time_limit) {
  return EpisodeJoiner(staged, seat, time_limit).join();
}

}  // namespace rollq::logs
