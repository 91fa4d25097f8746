// In the broker, a segment of replay is one of its job's blobs.
#pragma once

#include "lib/broker/blobs.h"
#include "lib/job/replay_segments.h"

namespace rollq {

inline wire::BlobRefT blob_ref(const ReplaySegment& segment) {
  wire::BlobRefT ref;
  ref.hash = segment.hash;
  ref.size = segment.size;
  return ref;
}

}  // namespace rollq
