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

  /// Its version is the number of updates so far.
  virtual Policy policy() const = 0;

  /// Of the actor and the critic.
  virtual Columns weights() const = 0;

  /// All that load needs to go on exactly. Shares no elements with the algorithm.
  virtual Columns save() const = 0;

  /// Throws FormatError for the state of another model.
  virtual void load(const Columns& state) = 0;

  /// Takes the weights and observation filter of another job's saved state, of any algorithm, and
  /// nothing else. Throws InputError, naming both shapes, if the actor does not fit.
  virtual void start_from(const Columns& state) = 0;

  /// Whether its replay has yet to earn it a gradient step.
  virtual bool awaits_first_step() const { return false; }

  /// Null if it keeps none. A replay is saved and loaded on its own, and is no part of the state.
  virtual Replay* replay() { return nullptr; }
};

/// For the policy that plays `seat`, with weights drawn from the job's seed.
std::unique_ptr<Algorithm> make_algorithm(const JobSettings& settings, const Seat& seat,
                                          const BackendChoice& backend);

/// What make_algorithm chooses from. Each is in the file of its name.
using AlgorithmMaker = std::unique_ptr<Algorithm>(const JobSettings& settings, const Seat& seat,
                                                  const BackendChoice& backend);
AlgorithmMaker make_ppo;
AlgorithmMaker make_pg;
AlgorithmMaker make_impala;
AlgorithmMaker make_a3c;
AlgorithmMaker make_dqn;
AlgorithmMaker make_sac;
AlgorithmMaker make_bc;
AlgorithmMaker make_cql;
/// In cql.cpp.
AlgorithmMaker make_offline_dqn;

}  // namespace rollq
