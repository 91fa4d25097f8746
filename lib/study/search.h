// Ways to choose a trial's parameters. Each is a pure function of its question, so a resumed study
// needs nothing but its history to go on as it would have.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/study/search_space.h"

namespace rollq {

/// What a search may know of an earlier trial.
struct Observation {
  enum class Outcome : std::uint8_t { running, finished, pruned, failed };

  Point point;
  Outcome outcome = Outcome::running;
  /// Lower is better, whatever the study's mode. Finite if it finished or was pruned; a trial whose
  /// metric is NaN, infinite or missing has failed.
  double loss = 0;
  /// How far a pruned trial got, in the pruner's time. Losses at different times do not compare.
  double time = 0;
};

struct SearchQuestion {
  const SearchSpace& space;
  std::uint64_t seed = 0;
  /// Counts from 0.
  std::int64_t trial = 0;
  /// One for each earlier trial, in order.
  std::span<const Observation> history;

  /// This trial's own stream.
  RandomStream random() const { return RandomStream(derive_key(seed, Purpose::search, trial)); }
};

using Search = Point (*)(const SearchQuestion&);

Point random_search(const SearchQuestion& question);

/// For discrete parameters only. The last one varies fastest.
Point grid_search(const SearchQuestion& question);

/// What study.search takes. The first is its default.
std::vector<std::string> search_names();
Search search_named(const std::string& name);

}  // namespace rollq
