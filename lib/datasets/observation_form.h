// How a logged observation becomes a row's.
#pragma once

#include "lib/core/space_map.h"
#include "lib/datasets/cell.h"
#include "lib/env/env_group.h"

namespace rollq::logs {

/// In each call, `logged` is how the numbers of the cell lie, and `written` is what the log says of
/// itself, or null. Each throws BadCell.
class ObservationForm {
 public:
  /// From a log's first observation, and the seat that it must fit, if any.
  ObservationForm(const Space& logged, const Cell& first, const DataSettings& settings,
                  const Seat* seat, const Seat* written);

  /// The space of one frame, without a mask.
  const Space& space() const { return space_; }
  int frames() const { return frames_; }
  std::size_t frame_bytes() const { return row_.size() * size_of(row_.dtype); }

  /// For all observations that lie as this one does.
  ObservationMap map_from(const Space& logged, const Cell& cell, const Seat* written) const;

  /// Replaces `frames` with all of the observation's, oldest first.
  void write(const Cell& cell, const ObservationMap& map, Bytes& frames) const;

  /// Compares the bytes of two frames: whether they differ by no more than rounding.
  bool is_same(ByteView one, ByteView other) const;

 private:
  Space as_stated(const Space& logged, const Cell& cell) const;
  Space inferred(Space logged, const Cell& first, const Seat* seat) const;
  ObservationMap map_from_rows(const Seat& written, const Cell& cell) const;

  const DataSettings& settings_;
  int frames_ = 1;
  Space space_;
  FlatSpace row_;
  /// Only the seat's rows are known, so a log's members are taken in the order of their columns.
  bool is_undeclared_ = false;
  bool may_be_ragged_ = false;
};

}  // namespace rollq::logs
