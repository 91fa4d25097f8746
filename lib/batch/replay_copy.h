// A copy of replay on a device, which then draws minibatches with no help from the host.
#pragma once

#include <string_view>

#include "lib/core/columns.h"
#include "lib/core/random.h"
#include "lib/model/policy.h"

namespace rollq {

/// The columns of ReplayCopy::write. A place is an entry's number modulo ReplayForm::places.
namespace replay_copy {
/// i64[n], with row::kObservation, kAction and, if there are masks, kMask for each of them.
constexpr std::string_view kAdded = "added";
/// i64[m], none twice, with the next three for each of them.
constexpr std::string_view kChanged = "changed";
/// i32[m]: 1 if the entry may be drawn, and else 0.
constexpr std::string_view kReady = "ready";
/// i32[m, 2, frames]: the places of the frames of its observation, and of its later one.
constexpr std::string_view kStacks = "stacks";
/// f32[m, 2]: its reward and discount, as Transitions has them.
constexpr std::string_view kOutcomes = "outcomes";
}  // namespace replay_copy

struct ReplayForm {
  std::int64_t minibatch = 0;
  /// 0 if the host is to draw the minibatches.
  std::int64_t places = 0;
  bool masked = false;
};

class ReplayCopy {
 public:
  /// Planning takes about a hundred kernels, which so many steps share.
  static constexpr std::int64_t kMostPlanned = 64;

  virtual ~ReplayCopy() = default;

  /// Makes every place empty.
  virtual void clear() = 0;

  /// Takes either of the two groups of columns of replay_copy.
  virtual void write(const Columns& changes) = 0;

  /// Draws the next so many minibatches as Replay::draw would from `random`.
  virtual void plan(std::int64_t minibatches, const RandomStream& random,
                    const ObservationFilter& filter) = 0;
};

}  // namespace rollq
