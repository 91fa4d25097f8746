#pragma once

#include "lib/env/env_group.h"
#include "lib/logs/cell.h"

namespace rollq::logs {

/// How a logged observation becomes a row's. It follows an environment's host: a grid has its
/// channels first, a state is one-hot, and all else is flat.
class ObservationForm {
 public:
  /// From a log's first observation, and the seat that it is known to have, if any. Throws BadCell
  /// if they and the settings do not agree.
  ObservationForm(const Cell& first, const DataSettings& settings, const Seat* seat,
                  bool has_channels_last);

  const FlatSpace& space() const { return space_; }
  int frames() const { return frames_; }
  std::size_t frame_bytes() const { return space_.size() * size_of(space_.dtype); }

  /// Replaces `frames` with all of the observation's, oldest first. Throws BadCell.
  void write(const Cell& cell, Bytes& frames) const;

  /// Of two frames: whether they differ by no more than rounding.
  bool is_same(ByteView one, ByteView other) const;

 private:
  void take_grid(const Shape& shape, bool has_channels_last);

  FlatSpace space_;
  int frames_ = 1;
  int states_ = 0;
  std::size_t logged_size_ = 0;
  /// How many there are, if the log has them last; else 1.
  std::size_t last_channels_ = 1;
};

}  // namespace rollq::logs
