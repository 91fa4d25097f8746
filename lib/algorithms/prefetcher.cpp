#include "lib/algorithms/prefetcher.h"

#include "lib/batch/observations.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/model/staged.h"

namespace rollq {

void Prefetcher::add(const Columns& rows) {
  Columns prepared = staged_decisions(model_, rows, segments_of(rows));
  try {
    upload_(prepared.at(staged::kObservation));
  } catch (const Error&) {
    // Its update tries again, when there may be more room, and else fails the job with the reason.
    return;
  }
  const std::lock_guard lock(mutex_);
  ready_.push_back({rows.at(row::kAction), std::move(prepared)});
}

std::optional<Columns> Prefetcher::take(const Columns& rows) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(ready_, [&](const Ready& one) {
    return one.mark.bytes().data() == rows.at(row::kAction).bytes().data();
  });
  if (found == ready_.end()) return std::nullopt;
  Columns prepared = std::move(found->staged);
  ready_.erase(ready_.begin(), found + 1);
  return prepared;
}

}  // namespace rollq
