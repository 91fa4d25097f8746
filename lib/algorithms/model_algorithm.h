// What any algorithm around one model has: its trainer, its observation filter, the policy that it
// publishes, and the state of all three.
#pragma once

#include <memory>
#include <string_view>

#include "lib/algorithms/algorithm.h"
#include "lib/core/moments.h"
#include "lib/job/job_fields.h"
#include "lib/job/key_checker.h"
#include "lib/model/trainer.h"

namespace rollq {

/// Published settings for DQN and SAC assume it.
constexpr double kPyTorchAdamEpsilon = 1e-8;

/// A subclass that has more state adds it to what save gives, and takes it in load.
class ModelAlgorithm : public Algorithm {
 public:
  Policy policy() const override;
  Columns weights() const override { return actor_->weights(); }
  Columns save() const override;
  void load(const Columns& state) override;
  void start_from(const Columns& state) override;
  void prefill(const Columns& rows) override;

 protected:
  /// Makes a trainer for the job's model. Both constructors throw InputError if a checkpoint could
  /// not hold that model.
  ModelAlgorithm(JobSettings settings, const Seat& seat, const BackendChoice& backend);

  /// For an algorithm that keeps its actor itself, and `other_floats` of state beside it. It must
  /// call `attach`, and has no `trainer`.
  ModelAlgorithm(JobSettings settings, const Seat& seat, double other_floats);

  /// Gives `actor` its first weights, and keeps the reference.
  void attach(Checkpointable& actor);

  const JobSettings& settings() const { return settings_; }
  const ModelSpec& model() const { return model_; }
  std::int64_t updates() const { return updates_; }
  Trainer& trainer() { return *trainer_; }

  /// If the job has a filter, moves it by these whole rows of the model's inputs, or by the
  /// observations of a batch.
  void add_to_filter(std::span<const float> inputs);
  void add_to_filter(const Columns& rows);
  /// Moves the filter by the saved Moments of inputs that were seen elsewhere.
  void merge_into_filter(const Columns& moments);
  ObservationFilter filter() const;

  /// Adam's settings, with the job's learning rate after so many steps.
  AdamStep adam_step(std::int64_t steps) const;

  /// Adds what a user's loss returned, as `loss` and `loss_NAME`.
  static void add_user_loss(Metrics& metrics, const Metrics& returned);

  /// If not, the weights of the saved critics would mean something else here.
  bool has_same_critic_norm(const Columns& state) const;

  void count_update() { ++updates_; }

  /// The first of the statistics and weights that is not finite, or empty if all are.
  std::string first_non_finite(const LossStatistics& statistics) const;

  /// Unless `what` is empty, throws Error that says it is not finite and what to change.
  void require_finite(std::string_view what, const AdamStep& step) const;

 private:
  void require_same_actor(const Columns& state) const;

  JobSettings settings_;
  ModelSpec model_;
  Columns first_weights_;
  std::unique_ptr<Trainer> trainer_;
  Checkpointable* actor_ = nullptr;
  Moments observations_;
  std::int64_t updates_ = 0;
};

}  // namespace rollq
