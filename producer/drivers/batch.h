// What a learner gets from its workers, checked.
#pragma once

#include <functional>

#include "lib/batch/rows.h"
#include "lib/model/model_spec.h"
#include "lib/rollout/lane_history.h"
#include "lib/rollout/metric_sums.h"
#include "lib/rollout/usage.h"

namespace rollq {

struct Episodes {
  std::vector<double> returns;
  std::vector<std::int32_t> lengths;
  MetricSums metric_sums;
  /// The episodes that were truncated and have no return: by a lane's move, or by a crash or hang.
  std::int64_t moved = 0;
  std::int64_t interrupted = 0;

  void add(const Episodes& more);
};

/// Seconds in the life of a batch's average task.
struct SamplingTimes {
  double environment = 0;
  double inference = 0;
  double queue = 0;
  double transfer = 0;
};

/// Where some work was done, as far as that decides whether a run can be repeated.
struct Provenance {
  /// Such as "worker NAME".
  std::string machine;
  Platform platform;
  /// What happened there that another run need not repeat.
  std::string irreproducible;
};

/// One lane's fragment, or those of all lanes in their order.
struct Batch {
  std::int64_t number = 0;
  /// For each policy that trains; empty where it made no decision.
  std::vector<Columns> rows;
  std::int64_t steps = 0;
  Episodes episodes;
  std::vector<LaneState> lane_states;
  SamplingTimes times;
  Usage usage;
  /// The gradients of A3C, for each policy that trains: what gradient_report gave, or nothing.
  /// `rows` are then empty, unless they are to be recorded.
  std::vector<Columns> gradients;
  /// What the driver has to say of it.
  Metrics metrics;
  /// The moments of what its environments' normalising wrappers saw, merged in the order of the
  /// lanes.
  Normalizers moments;
  /// One for each fragment.
  std::vector<Provenance> provenances;

  /// What the algorithms learn from.
  std::span<const Columns> lessons() const { return gradients.empty() ? rows : gradients; }
};

struct Evaluated {
  std::int64_t update = 0;
  Episodes episodes;
};

/// What the rows of a policy that trains must look like.
struct RowForm {
  Seat seat;
  MemoryForm memory;
  /// Needed only where gradients come in their place.
  ModelSpec model;
  /// What Algorithm::prefetch gave.
  std::function<void(const Columns& rows)> prefetch;
};

/// Each throws FormatError for a fragment that is damaged.
Episodes episodes_in(wire::FragmentT& fragment);
std::vector<Columns> gradients_in(const wire::FragmentT& fragment, std::span<const RowForm> forms);
/// `history` is that of its lane before it.
Batch batch_of(wire::FragmentT fragment, std::span<const RowForm> forms, LaneHistory history = {});

Batch join_lanes(std::int64_t number, std::vector<Batch> lanes);

}  // namespace rollq
