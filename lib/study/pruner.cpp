#include "lib/study/pruner.h"

#include <cmath>
#include <numeric>

namespace rollq {

std::int64_t Pruner::rung_at(std::int64_t time) const {
  if (kind_ == PrunerKind::none || time < settings_.grace) return -1;
  if (kind_ == PrunerKind::median) return (time - settings_.grace) / settings_.every;
  std::int64_t rung = 0;
  for (time /= settings_.grace; time >= settings_.reduction; time /= settings_.reduction) ++rung;
  return rung;
}

bool Pruner::passes(std::int64_t rung, const Standing& standing) const {
  const auto found = rungs_.find(rung);
  if (found == rungs_.end()) return true;
  const Rung& earlier = found->second;
  if (kind_ == PrunerKind::asha) return standing.score <= earlier.leaders.top();
  if (std::cmp_less(earlier.size(), settings_.min_trials)) return true;
  const double lower = earlier.leaders.top();
  const bool is_odd = earlier.size() % 2 == 1;
  return standing.best <= (is_odd ? lower : std::midpoint(lower, earlier.others.top()));
}

void Pruner::enter(std::int64_t rung, double entry) {
  if (!std::isfinite(entry)) return;
  Rung& entries = rungs_[rung];
  entries.leaders.push(entry);
  entries.others.push(entries.leaders.top());
  entries.leaders.pop();
  // The next trial counts among those of which one in `share` passes.
  const std::size_t share = kind_ == PrunerKind::median ? 2 : settings_.reduction;
  while (entries.leaders.size() < std::max<std::size_t>(1, (entries.size() + 1) / share)) {
    entries.leaders.push(entries.others.top());
    entries.others.pop();
  }
}

}  // namespace rollq
