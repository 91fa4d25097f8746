// Actors and trainers whose networks run in a Python child. lib/backends/backend.h chooses them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/model/actor.h"
#include "lib/model/backend_choice.h"
#include "lib/model/postprocessor.h"
#include "lib/model/state_dict.h"
#include "lib/model/trainer.h"

namespace rollq::python {

/// For a user's module.
std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const BackendChoice& choice);

/// The model or the loss is a user's Python.
std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                      const Script& loss);

/// For a trainer that was made with `loss`, and that outlives the result. Each episode must come
/// with the column "row", which holds its rows' places in the staged batch.
std::unique_ptr<Postprocessor> make_postprocessor(const Script& loss, Trainer& trainer);

std::string arithmetic_of(const BackendChoice& choice, const Script& code);

/// Tries the module on the spaces, fills in what follows from it, and returns its weights.
Columns read_module(ModelSpec& spec);

StateDict module_state_dict(const ModelSpec& spec, const Columns& weights);

/// Where a module goes in an ONNX graph.
struct OnnxPlace {
  /// The filtered rows as floats, and any state.
  std::vector<std::string> inputs;
  /// The last layer, and any next state.
  std::vector<std::string> outputs;
  std::int64_t operator_set = 0;
};

/// A GraphProto that holds only nodes and constants.
std::string module_onnx(const ModelSpec& spec, const Columns& weights, const OnnxPlace& place);

}  // namespace rollq::python
