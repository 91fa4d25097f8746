// TD3's gradient step (Fujimoto et al. 2018, algorithm 1). It is written on trainers for the fused
// back end, and in tensors for LibTorch.
//   1. a' is the target actor's action at s' plus clipped noise, kept within [-1, 1].
//   2. Each critic moves towards r + discount * min Q_target(s', a').
//   3. Every policy_delay steps, the actor climbs the first critic and all targets move by tau.
#pragma once

#include <algorithm>
#include <memory>

#include "lib/algorithms/actor_critic_update.h"

namespace rollq {

/// The noises are standard deviations, for actions between -1 and 1.
struct Td3Settings {
  int policy_delay = 2;
  double exploration_noise = 0.1;
  double target_noise = 0.2;
  double target_noise_clip = 0.5;

  double draw_target_noise(RandomStream& random) const {
    return std::clamp(target_noise * random.normal(), -target_noise_clip, target_noise_clip);
  }
};

using Td3UpdateMaker = std::unique_ptr<ActorCriticUpdate> (*)(const ActorCriticParts& parts,
                                                              const Td3Settings& td3);

std::unique_ptr<ActorCriticUpdate> td3_on_trainers(const ActorCriticParts& parts,
                                                   const Td3Settings& td3);

/// The name of the Td3UpdateMaker that the LibTorch module exports.
constexpr const char* kTd3InTensorsSymbol = "kRollqTd3InTensors";

}  // namespace rollq
