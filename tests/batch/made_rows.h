// Batches written by hand, for one-number observations and two actions.
#pragma once

#include <cmath>
#include <vector>

#include "lib/batch/recorder.h"

namespace rollq {

inline Seat small_seat() {
  return {"agent", FlatSpace::box({-100}, {100}), FlatSpace::discrete(2)};
}

struct MadeStep {
  float observation = 0;
  float reward = 0;
  std::int32_t action = 0;
  /// Of the action, under the policy that took it.
  float probability = 0.5F;
};

struct MadeSegment {
  std::int64_t episode = 0;
  std::vector<MadeStep> steps;
  SegmentEnd ending = SegmentEnd::terminated;
  float final_observation = 0;
};

inline Columns made_rows(const std::vector<MadeSegment>& segments) {
  const std::uint32_t env = 0;
  Recorder recorder(small_seat(), 1, 0);
  for (const MadeSegment& segment : segments) {
    for (const MadeStep& step : segment.steps) {
      const float log_prob = std::log(step.probability);
      recorder.add_decisions(
          {{&env, 1}, {&step.observation, 1}, {&step.action, 1}, {}, {&log_prob, 1}});
      recorder.add_rewards({&step.reward, 1});
    }
    recorder.end_segment(env, segment.episode, segment.ending, {&segment.final_observation, 1});
  }
  return recorder.rows();
}

}  // namespace rollq
