// The newest rows that a policy sampled, from which minibatches of transitions are drawn: uniformly
// at random, or by priority (Schaul et al. 2016, the proportional variant).
//
// An update is:
//     for (std::int64_t left = replay.add(rows); left > 0; --left) {
//       const Transitions& drawn = replay.draw(filter, steps);
//       ... a gradient step, and then perhaps replay.prioritize(errors)
//     }
#pragma once

#include <optional>

#include "lib/batch/replay_copy.h"
#include "lib/batch/replay_settings.h"
#include "lib/batch/sum_tree.h"
#include "lib/batch/transition_store.h"
#include "lib/core/metrics.h"
#include "lib/core/random.h"
#include "lib/job/saved_replay.h"

namespace rollq {

/// The gradient steps that so many rows have earned in all.
std::int64_t gradient_steps_for(std::int64_t rows, const ReplaySettings& settings);

/// (|error| + a little) ^ exponent, so that no transition is left out for good.
float priority_of(float error, double exponent);

/// Replaces a minibatch's priorities by its weights: (1 / priority) ^ correction, scaled so that
/// the largest is 1.
void to_importance_weights(std::span<float> priorities, double correction);

/// A device keeps a copy unless draws need priorities, or the copy would take too much of its
/// memory.
ReplayForm replay_form(const ReplaySettings& settings, const Seat& seat, bool on_device);

class Replay {
 public:
  Replay(const JobSettings& job, const ReplaySettings& settings, const Seat& seat);

  /// Takes the next batch, dropping the oldest ones to stay within both limits, and returns the
  /// gradient steps that it earns. Throws InputError if it alone is past a limit.
  std::int64_t add(const Columns& rows);

  /// Takes logged episodes, none of which goes on in a later batch. Their rows count towards
  /// train.learning_starts, and earn no gradient steps.
  void prefill(Columns rows);

  /// train.minibatch transitions, valid until the next call. Only after add has returned more than
  /// 0. `steps` is for the schedule of train.priority_correction.
  const Transitions& draw(const ObservationFilter& filter, std::int64_t steps);

  ReplayForm form(bool on_device) const { return replay_form(settings_, seat_, on_device); }

  /// From now on `copy`, unless it is null, is kept up to date and draws the minibatches. What
  /// `draw` gives is then empty. The copy must have the form that replay_form gave.
  void draw_in(ReplayCopy* copy) { copy_ = copy; }

  bool is_prioritized() const { return settings_.priority_exponent > 0; }

  /// One error for each transition last drawn. Without priorities it reads none.
  void prioritize(std::span<const float> errors);

  /// replay_rows and replay_megabytes.
  Metrics metrics() const;

  /// Between two updates. It shares the batches, which never change.
  SavedReplay save() const;

  /// Keeps as much as the limits now allow. Throws FormatError for the replay of another job.
  void load(const SavedReplay& saved);

 private:
  std::size_t place_of(std::int64_t number) const;
  std::int64_t number_at(std::size_t place) const;
  bool has_room(std::int64_t entries, std::size_t bytes) const;
  void make_room_for(const Columns& batch);
  void weigh(std::span<const std::int64_t> changed);
  void update_copy();
  void plan_in_copy(const ObservationFilter& filter);

  JobSettings job_;
  ReplaySettings settings_;
  Seat seat_;
  TransitionStore store_;
  /// A ring of train.replay_rows places. An entry that is not ready has no mass.
  SumTree priorities_;
  /// What an entry starts with: the highest so far.
  float top_priority_ = 1;
  std::int64_t batches_added_ = 0;
  std::int64_t rows_added_ = 0;

  RandomStream random_;
  std::vector<std::int64_t> drawn_;
  Transitions transitions_;

  ReplayCopy* copy_ = nullptr;
  /// The copy has the entries before this one. Empty if it holds nothing of use.
  std::optional<std::int64_t> copied_end_;
  /// The entries that have become ready, or ceased to be, since the copy was written.
  std::vector<std::int64_t> uncopied_;
  /// Of the draws that the latest batch has earned: those still to plan, and those planned but not
  /// made.
  std::int64_t unplanned_ = 0;
  std::int64_t planned_ = 0;
};

}  // namespace rollq
