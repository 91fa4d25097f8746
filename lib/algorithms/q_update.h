// The gradient step of Q-learning. It is written on a trainer, and for DQN also in tensors.
#pragma once

#include <memory>

#include "lib/batch/replay_copy.h"
#include "lib/batch/transitions.h"
#include "lib/model/backend_choice.h"
#include "lib/model/trainer.h"

namespace rollq {

struct QParts {
  ModelSpec model;
  /// It has no `errors`.
  TemporalDifferenceLoss loss;
  /// See QTargets.
  WeightSet choosing = WeightSet::current;
  BackendChoice backend;
};

/// Owns a network with its target weights, which is loaded before the first step.
class QUpdate {
 public:
  virtual ~QUpdate() = default;

  virtual Checkpointable& network() = 0;

  /// Null unless it draws its own minibatches, and then `drawn` below is empty.
  virtual ReplayCopy* replay_copy() { return nullptr; }

  /// `errors` gets Q - target for each transition. If it is empty, no device is waited for.
  virtual void step(const Transitions& drawn, const AdamStep& adam, std::span<float> errors) = 0;

  virtual void copy_to_target() = 0;
  virtual TrainerMetrics take_metrics() = 0;
};

/// `loss` is any user's loss.
std::unique_ptr<QUpdate> q_on_trainer(const QParts& parts, const Script& loss);

/// The LibTorch module exports one under this name.
using DqnUpdateMaker = std::unique_ptr<QUpdate> (*)(const QParts& parts, const ReplayForm& replay);
constexpr const char* kDqnInTensorsSymbol = "kRollqDqnInTensors";

}  // namespace rollq
