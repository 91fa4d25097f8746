// A job's policies: an algorithm for each that trains, and the weights of those that are frozen or
// in a pool.
#pragma once

#include "lib/algorithms/algorithm.h"
#include "lib/datasets/logged_data.h"
#include "lib/job/checkpoint.h"
#include "producer/drivers/batch.h"
#include "producer/drivers/sampling_plan.h"

namespace rollq {

/// Readies each policy in what starting_weights gave for the seat that it is to play.
void fit_starting_policies(Checkpoint& start, const JobSettings& settings, const EnvSpec& spec);

/// Throws FormatError if one is missing.
PolicySet policies_saved_in(const Checkpoint& checkpoint, const JobSettings& settings);

class JobPolicies {
 public:
  /// With first weights, or those of `start`, which starting_weights made. Throws InputError if the
  /// policies do not fit the environment's agents. `prefill` is null or has passed check_prefill.
  JobPolicies(const JobSettings& settings, const EnvSpec& spec, const BackendChoice& backend,
              const Checkpoint* start, const Log* prefill = nullptr);

  /// As `save_into` left them. Throws FormatError.
  JobPolicies(const JobSettings& settings, const EnvSpec& spec, const BackendChoice& backend,
              const Checkpoint& from);

  /// `rows` has a set for each policy that trains. If several do, each metric's name starts with
  /// its policy's. `moments` join the normalizers, which each new version carries.
  Metrics update(std::span<const Columns> rows, std::int64_t steps, const Normalizers& moments);

  PolicySet published() const;
  std::vector<RowForm> row_forms() const;

  /// A line for each policy that is still waiting for its replay to fill.
  std::vector<std::string> warnings_at_end() const;

  /// The kind of arithmetic that each policy's update uses on that back end.
  Platform platform(const BackendChoice& backend) const;

  /// The hash of the weights of the policies that train.
  std::string weights_hash() const;
  void save_into(Checkpoint& checkpoint) const;

 private:
  struct Trained {
    std::string name;
    Seat seat;
    std::unique_ptr<Algorithm> algorithm;
  };

  void add_algorithms(const EnvSpec& spec, const BackendChoice& backend);
  void start_normalizers(const EnvSpec& spec, const Checkpoint* start);
  void add_frozen(const EnvSpec& spec, const BackendChoice& backend, const Checkpoint* start);
  void publish(const std::string& name, const Algorithm& algorithm);
  void fill_pools();

  JobSettings settings_;
  std::vector<Trained> trained_;
  /// By section.
  std::map<std::string, SharedBlob> blobs_;
  Normalizers normalizers_;
  std::int64_t updates_ = 0;
};

}  // namespace rollq
