// What turns batches into policies. An algorithm sees neither NATS nor LibTorch.
#pragma once

#include <functional>
#include <memory>

#include "lib/core/columns.h"
#include "lib/core/metrics.h"
#include "lib/job/job_settings.h"
#include "lib/model/policy.h"

namespace rollq {

class Replay;

/// One thread calls an algorithm at a time. Given the same batches it gives the same bits.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  /// Learns from rows that passed check_rows. `steps` counts those of all earlier batches, for
  /// schedules. Throws Error, saying what to change, if a loss or weight is no longer finite; the
  /// state is then of no further use.
  virtual Metrics update(const Columns& rows, std::int64_t steps) = 0;

  /// Empty, or a function to give each batch's rows as they arrive, from any one thread and even
  /// once the algorithm is gone. It prepares them and sends them to a GPU during earlier updates.
  virtual std::function<void(const Columns& rows)> prefetch() { return {}; }

  /// The policy to act with. Its version is the number of updates so far.
  virtual Policy policy() const = 0;

  /// The weights of the actor and of any critics.
  virtual Columns weights() const = 0;

  /// All that load needs to go on exactly. Shares no elements with the algorithm.
  virtual Columns save() const = 0;

  /// Throws FormatError for the state of another model.
  virtual void load(const Columns& state) = 0;

  /// Takes the weights and observation filter of another job's saved state, of any algorithm, and
  /// nothing else. Throws InputError, naming both shapes, if the actor does not fit.
  virtual void start_from(const Columns& state) = 0;

  /// True until train.learning_starts is reached.
  virtual bool awaits_first_step() const { return false; }

  /// Adds whole logged episodes to its replay, before the first update. Only if it has a replay.
  virtual void prefill(const Columns& /*rows*/) {}

  /// Null if it keeps none. A replay is saved and loaded on its own, and is no part of the state.
  virtual Replay* replay() { return nullptr; }
};

/// Makes the learner of the policy that plays `seat`, with weights drawn from the job's seed.
inline std::unique_ptr<Algorithm> make_algorithm(const JobSettings& settings, const Seat& seat,
                                                 const BackendChoice& backend) {
  return settings.algorithm->make(settings, seat, backend);
}

}  // namespace rollq
