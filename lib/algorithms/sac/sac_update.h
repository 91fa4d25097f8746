// SAC's gradient step. It is written on trainers for the fused back end, and in tensors for
// LibTorch.
//
// With a' drawn from the actor at s', and α the temperature:
//   1. Each critic moves towards r + discount * (min Q_target(s', a') - α log p(a' | s')).
//   2. The actor minimises α log p(a | s) - min Q(s, a), through its drawn action a.
//   3. The temperature is tuned, and the target critics move by tau.
#pragma once

#include <memory>

#include "lib/algorithms/actor_critic_update.h"
#include "lib/algorithms/sac/temperature.h"

namespace rollq {

/// `temperature` outlives the update, takes a step with the actor, and is up to date after
/// take_metrics.
using SacUpdateMaker = std::unique_ptr<ActorCriticUpdate> (*)(const ActorCriticParts& parts,
                                                              Temperature& temperature);

std::unique_ptr<ActorCriticUpdate> sac_on_trainers(const ActorCriticParts& parts,
                                                   Temperature& temperature);

/// The name of the SacUpdateMaker that the LibTorch module exports.
constexpr const char* kSacInTensorsSymbol = "kRollqSacInTensors";

}  // namespace rollq
