// TorchScript text as people write it for Python: with imports, comments and constants.
#pragma once

#include <torch/csrc/jit/api/compilation_unit.h>

#include <memory>

#include "lib/model/model_spec.h"

namespace rollq::nn {

/// The file's functions. Parameters of `loss` and `postprocess` without a type are dictionaries of
/// tensors. Throws InputError with the user's file and line.
std::shared_ptr<torch::jit::CompilationUnit> compile_text(const Script& script);

}  // namespace rollq::nn
