// What a program and the LibTorch module, lib/backends/torch, agree on.
#pragma once

#include <memory>
#include <string>

#include "lib/model/actor.h"
#include "lib/model/backend_choice.h"
#include "lib/model/postprocessor.h"
#include "lib/model/state_dict.h"
#include "lib/model/trainer.h"

namespace rollq {

/// The module's entry points. They throw the errors of lib/core/error.h and no others.
struct TorchModule {
  std::unique_ptr<Actor> (*make_actor)(const ModelSpec& spec, const BackendChoice& choice);
  std::unique_ptr<Trainer> (*make_trainer)(const ModelSpec& spec, const BackendChoice& choice,
                                           const Script& loss);
  /// Tries `spec.script` on the spaces, fills in what follows from it, and returns its weights.
  Columns (*read_script_model)(ModelSpec& spec);
  StateDict (*script_state_dict)(const ModelSpec& spec, const Columns& weights);
  /// Null if the text defines no postprocess.
  std::unique_ptr<Postprocessor> (*make_postprocessor)(const Script& script);
  DeviceUse (*device_use)();
  std::string (*arithmetic_of)(const BackendChoice& choice);
};

/// The name of the TorchModule that the module exports.
constexpr const char* kTorchModuleSymbol = "kRollqTorchModule";

}  // namespace rollq
