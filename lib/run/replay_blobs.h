// In the broker, a segment of replay is one of its job's blobs.
#pragma once

#include "lib/broker/blobs.h"
#include "lib/core/log.h"
#include "lib/run/replay_segments.h"

namespace rollq {

inline wire::BlobRefT blob_ref(const ReplaySegment& segment) {
  wire::BlobRefT ref;
  ref.hash = segment.hash;
  ref.size = segment.size;
  return ref;
}

/// Says how far a replay has come, if its way takes long.
class ReplayProgress {
 public:
  /// `way` is such as "to the broker".
  ReplayProgress(const Broker& broker, std::string_view way, std::size_t segments)
      : patience_(broker.timing().silence()), way_(way), segments_(segments) {}

  /// Before each segment.
  void next() {
    ++begun_;
    if (Clock::now() - said_ < patience_) return;
    say("replay is on its way {}: segment {} of {}", way_, begun_, segments_);
    said_ = Clock::now();
  }

 private:
  Duration patience_;
  std::string_view way_;
  std::size_t segments_;
  std::size_t begun_ = 0;
  Time said_ = Clock::now();
};

}  // namespace rollq
