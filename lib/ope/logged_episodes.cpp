#include "lib/ope/logged_episodes.h"

#include <cstring>

#include "lib/batch/rows.h"
#include "lib/model/staged.h"

namespace rollq {

LoggedEpisodes::LoggedEpisodes(const Log& log)
    : log_(log),
      frames_(log.rows.at(row::kObservation).bytes()),
      frame_bytes_(log.seat.observation.size() * size_of(log.seat.observation.dtype)),
      stack_(log.seat.frame_stack) {
  if (stack_ > 1) earlier_frames_ = log.rows.at(row::kEarlierFrames).bytes();
  const std::vector<std::size_t> starts = log.episode_starts();
  const ByteView cut = log.rows.get<std::uint8_t>(row::kCut);
  unfinished_ = std::ranges::count(cut, 1);
  any_ended_ = unfinished_ + 1 < starts.size();
  for (std::size_t segment = 0; segment + 1 < starts.size(); ++segment) {
    const EpisodeSpan span{starts[segment], starts[segment + 1]};
    const bool is_unfinished = cut[span.end - 1] != 0;
    if (is_unfinished) unfinished_steps_ += span.length();
    if (is_unfinished && any_ended_) continue;
    spans_.push_back(span);
    segments_.push_back(segment);
    horizon_ = std::max(horizon_, span.length());
  }
}

std::size_t LoggedEpisodes::inputs() const { return log_.seat.observation.size() * stack_; }

ByteView LoggedEpisodes::frame(std::size_t episode, std::size_t t, std::size_t place) const {
  const std::size_t earlier = stack_ - 1;
  if (t + place < earlier) {
    return earlier_frames_.subspan((segments_[episode] * earlier + t + place) * frame_bytes_,
                                   frame_bytes_);
  }
  return frames_.subspan((spans_[episode].begin + t + place - earlier) * frame_bytes_,
                         frame_bytes_);
}

void LoggedEpisodes::observe(std::size_t episode, std::size_t t,
                             std::span<std::uint8_t> bytes) const {
  for (std::size_t place = 0; place < stack_; ++place) {
    std::ranges::copy(frame(episode, t, place), &bytes[place * frame_bytes_]);
  }
}

void LoggedEpisodes::observe(std::size_t episode, std::size_t t, std::span<float> numbers) const {
  const bool is_image = log_.seat.observation.is_image();
  const std::size_t size = is_image ? frame_bytes_ : frame_bytes_ / sizeof(float);
  for (std::size_t place = 0; place < stack_; ++place) {
    const ByteView bytes = frame(episode, t, place);
    if (is_image) {
      scale_bytes(bytes, &numbers[place * size]);
    } else {
      std::memcpy(&numbers[place * size], bytes.data(), bytes.size());
    }
  }
}

}  // namespace rollq
