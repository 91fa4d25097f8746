// Has one policy choose actions for a few rows at a time.
#pragma once

#include "lib/batch/rows.h"
#include "lib/env/env_group.h"
#include "lib/model/actor.h"
#include "lib/model/policy.h"

namespace rollq {

/// `actor` has loaded `policy`.
struct LoadedPolicy {
  const Policy* policy = nullptr;
  Actor* actor = nullptr;
};

MemoryForm memory_form_of(const ModelSpec& model);

/// Call add for each row, then act, read the rows' results, and clear.
class InferenceBatch {
 public:
  explicit InferenceBatch(const LoadedPolicy& loaded);

  /// `frames` is the stacked observation, unfiltered. `memory` may be longer than the policy's.
  void add(ByteView frames, ByteView mask, std::span<const float> memory,
           const RandomStream& noise);

  /// May come before act, so that a device works while the caller does something else.
  void start();

  /// Throws Error if the policy gives a number that is not finite.
  void act(bool greedy);

  /// As it was drawn: a row of row::kAction.
  ByteView action(std::size_t row) const;
  float log_prob(std::size_t row) const { return log_probs_[row]; }
  std::span<const float> memory(std::size_t row) const;
  const RandomStream& noise(std::size_t row) const { return noise_[row]; }

  void clear();

 private:
  ActorInput input(bool greedy);

  const Policy& policy_;
  Actor& actor_;
  std::size_t memory_size_;
  std::vector<float> observations_;
  Bytes images_;
  Bytes masks_;
  std::vector<float> memory_;
  std::vector<RandomStream> noise_;
  std::vector<std::int32_t> choices_;
  std::vector<float> values_;
  std::vector<float> log_probs_;
  bool is_filtered_ = false;
  std::unique_ptr<StartedPass> pass_;
};

/// Writes a drawn action into one row of an action column, in the space's own units.
void pass_action(const FlatSpace& space, ByteView drawn, Column& actions, std::size_t row);

/// Passes on an action that is drawn uniformly at random from those that `mask` allows. An empty
/// mask allows all.
void pass_random_action(const FlatSpace& space, ByteView mask, RandomStream& noise, Column& actions,
                        std::size_t row);

/// Whether each discrete part has a legal choice.
bool allows_some_action(const FlatSpace& space, ByteView mask);

}  // namespace rollq
