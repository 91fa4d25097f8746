// A log's episodes, as estimators read them.
#pragma once

#include "lib/datasets/logged_data.h"
#include "lib/ope/estimators.h"

namespace rollq {

/// The episodes that ended, by their rules or a time limit; or if none did, all. The log must
/// outlive it.
class LoggedEpisodes {
 public:
  explicit LoggedEpisodes(const Log& log);

  const Log& log() const { return log_; }
  std::span<const EpisodeSpan> spans() const { return spans_; }

  /// The steps of the longest.
  std::size_t horizon() const { return horizon_; }

  /// The number of episodes that the log ends in the middle of.
  std::size_t unfinished() const { return unfinished_; }
  std::size_t unfinished_steps() const { return unfinished_steps_; }
  bool any_ended() const { return any_ended_; }

  /// Elements in an observation, with all its frames.
  std::size_t inputs() const;

  /// Writes what a policy saw at step `t` of an episode, in the log's own type.
  void observe(std::size_t episode, std::size_t t, std::span<std::uint8_t> bytes) const;

  /// Writes an observation as floats, with an image's bytes divided by 255.
  void observe(std::size_t episode, std::size_t t, std::span<float> numbers) const;

 private:
  ByteView frame(std::size_t episode, std::size_t t, std::size_t place) const;

  const Log& log_;
  ByteView frames_;
  ByteView earlier_frames_;
  std::size_t frame_bytes_;
  std::size_t stack_;
  std::vector<EpisodeSpan> spans_;
  /// Each one's place among the log's.
  std::vector<std::size_t> segments_;
  std::size_t horizon_ = 0;
  std::size_t unfinished_ = 0;
  std::size_t unfinished_steps_ = 0;
  bool any_ended_ = false;
};

}  // namespace rollq
