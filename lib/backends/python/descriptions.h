// What a Python child is told of models, users' code and steps.
#pragma once

#include "lib/backends/python/shared_memory.h"
#include "lib/model/backend_choice.h"
#include "lib/model/model_spec.h"
#include "lib/model/trainer.h"

namespace rollq::python {

/// Null unless the script is Python.
Json code_json(const Script& script);

/// `code` is any Python of the model's job, which knows its observation space. Throws InputError
/// for a built-in model that Python cannot make.
Json model_json(const ModelSpec& spec, const Script& code);

/// What every kind of RemoteObject is opened with.
Json opening(const char* kind, const ModelSpec& spec, const BackendChoice& choice,
             const Script& code);

Json adam_json(const AdamStep& step);

/// Those that `arrays` hold, one number each.
Metrics metrics_in(const Columns& arrays);

}  // namespace rollq::python
