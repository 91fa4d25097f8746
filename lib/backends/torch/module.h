// What a program and the LibTorch module, lib/backends/torch, agree on.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lib/model/actor.h"
#include "lib/model/backend_choice.h"
#include "lib/model/postprocessor.h"
#include "lib/model/state_dict.h"
#include "lib/model/trainer.h"

namespace rollq {

/// What some work has asked of LibTorch, on a CPU that goes through a GPU's motions.
struct WorkCounts {
  /// Calls of operators, without those that operators make themselves.
  std::int64_t operators = 0;
  /// Those of them that are in graphs, which a GPU repeats without the host.
  std::int64_t recorded = 0;
  std::int64_t graph_launches = 0;
  /// From the host to the device.
  std::int64_t copies = 0;
};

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
  /// Counts what `work` does on the calling thread.
  WorkCounts (*count_work)(const std::function<void()>& work);
};

/// The name of the TorchModule that the module exports.
constexpr const char* kTorchModuleSymbol = "kRollqTorchModule";

}  // namespace rollq
