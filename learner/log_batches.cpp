#include "learner/log_batches.h"

#include <array>

#include "lib/batch/rows.h"

namespace rollq {
namespace {

/// Makes a column like `model` from rows of others that are.
class RowCollector {
 public:
  explicit RowCollector(const Column& model) : dtype_(model.dtype()), shape_(model.shape()) {
    shape_.front() = 0;
  }

  void add(const Column& from, std::size_t first, std::size_t count = 1) {
    const std::size_t size = from.row_size() * size_of(dtype_);
    parts_.push_back(from.bytes().subspan(first * size, count * size));
    shape_.front() += static_cast<std::int64_t>(count);
  }

  Column column() const {
    Column made(dtype_, shape_);
    auto next = made.bytes().begin();
    for (const ByteView part : parts_) next = std::ranges::copy(part, next).out;
    return made;
  }

 private:
  DType dtype_;
  Shape shape_;
  std::vector<ByteView> parts_;
};

/// A final value for each segment that did not terminate, and the column that it continues.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kFinalColumns{
    {{row::kFinalObservation, row::kObservation}, {row::kFinalMask, row::kMask}}};

}  // namespace

LogBatches::LogBatches(const Log& log, const RolloutSettings& settings, std::uint64_t seed)
    : log_(log), settings_(settings), seed_(seed), episodes_(segments_of(log.rows)) {
  std::size_t finals = 0;
  for (const RowSegment& episode : episodes_) {
    finals_before_.push_back(finals);
    if (episode.ending != SegmentEnd::terminated) ++finals;
  }
}

std::vector<LogBatches::Excerpt> LogBatches::runs(RandomStream& random) const {
  const std::size_t rows = episodes_.back().end;
  std::vector<Excerpt> excerpts;
  for (int run = 0; run < settings_.envs; ++run) {
    std::size_t begin = random.below(static_cast<std::uint32_t>(rows));
    for (std::size_t left = settings_.steps; left > 0;) {
      const auto episode = std::ranges::upper_bound(episodes_, begin, {}, &RowSegment::end);
      const std::size_t end = std::min(episode->end, begin + left);
      excerpts.push_back({static_cast<std::size_t>(episode - episodes_.begin()), begin, end});
      left -= end - begin;
      begin = end % rows;
    }
  }
  return excerpts;
}

std::vector<LogBatches::Excerpt> LogBatches::whole_episodes(RandomStream& random) const {
  const std::size_t wanted = static_cast<std::size_t>(settings_.envs) * settings_.steps;
  std::vector<Excerpt> excerpts;
  for (std::size_t rows = 0; rows < wanted;) {
    const std::size_t episode = random.below(static_cast<std::uint32_t>(episodes_.size()));
    const Excerpt& drawn =
        excerpts.emplace_back(Excerpt{episode, episodes_[episode].begin, episodes_[episode].end});
    rows += drawn.end - drawn.begin;
  }
  return excerpts;
}

Columns LogBatches::draw(std::int64_t number) const {
  RandomStream random(derive_key(seed_, Purpose::episode, static_cast<std::uint64_t>(number)));
  return rows_of(settings_.batch_mode == BatchMode::complete_episodes ? whole_episodes(random)
                                                                      : runs(random));
}

void LogBatches::for_each_in_order(const std::function<void(const Columns&)>& take) const {
  const std::size_t wanted = static_cast<std::size_t>(settings_.envs) * settings_.steps;
  std::vector<Excerpt> excerpts;
  for (std::size_t episode = 0; episode < episodes_.size(); ++episode) {
    excerpts.push_back({episode, episodes_[episode].begin, episodes_[episode].end});
    const bool is_full = excerpts.back().end - excerpts.front().begin >= wanted;
    if (is_full || episode + 1 == episodes_.size()) take(rows_of(std::exchange(excerpts, {})));
  }
}

Columns LogBatches::rows_of(std::span<const Excerpt> excerpts) const {
  Columns rows;
  for (const auto& [name, column] : log_.rows) {
    if (name == row::kFinalObservation || name == row::kFinalMask || name == row::kEarlierFrames) {
      continue;
    }
    RowCollector drawn(column);
    for (const auto& [episode, begin, end] : excerpts) drawn.add(column, begin, end - begin);
    rows.set(name, drawn.column());
  }
  add_endings(excerpts, rows);
  if (log_.seat.frame_stack > 1) rows.set(row::kEarlierFrames, earlier_frames(excerpts));
  return rows;
}

void LogBatches::add_endings(std::span<const Excerpt> excerpts, Columns& rows) const {
  Column cut = rows.at(row::kCut);
  std::size_t count = 0;
  for (const auto& [episode, begin, end] : excerpts) {
    count += end - begin;
    if (end < episodes_[episode].end) cut.bytes()[count - 1] = 1;
  }
  for (const auto& [final_name, name] : kFinalColumns) {
    const Column* logged = log_.rows.find(final_name);
    if (logged == nullptr) continue;
    RowCollector finals(*logged);
    for (const auto& [episode, begin, end] : excerpts) {
      if (end < episodes_[episode].end) {
        finals.add(log_.rows.at(name), end);
      } else if (episodes_[episode].ending != SegmentEnd::terminated) {
        finals.add(*logged, finals_before_[episode]);
      }
    }
    rows.set(final_name, finals.column());
  }
}

Column LogBatches::earlier_frames(std::span<const Excerpt> excerpts) const {
  const Column& logged = log_.rows.at(row::kEarlierFrames);
  const auto wanted = static_cast<std::size_t>(log_.seat.frame_stack - 1);
  RowCollector frames(logged);
  for (const auto& [episode, begin, end] : excerpts) {
    const std::size_t own = std::min(wanted, begin - episodes_[episode].begin);
    frames.add(logged, episode * wanted + own, wanted - own);
    frames.add(log_.rows.at(row::kObservation), begin - own, own);
  }
  return frames.column();
}

}  // namespace rollq
