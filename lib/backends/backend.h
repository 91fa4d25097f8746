// Makes models on the back end that suits them. LibTorch is loaded, and Python started, on first
// need.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "lib/model/actor.h"
#include "lib/model/backend_choice.h"
#include "lib/model/postprocessor.h"
#include "lib/model/state_dict.h"
#include "lib/model/trainer.h"

namespace rollq {

/// Each is safe to call from any thread, and throws Error, saying what to do, if LibTorch or the
/// GPU is needed and cannot be used. A GPU is never replaced by the CPU. Call load before use.
std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const BackendChoice& choice);
/// If `loss` defines loss(batch, out), gradients are of that in place of the built-in one.
std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                      const Script& loss = {});

/// True if LibTorch is what runs this model. Throws InputError if the choice cannot run it at all.
bool uses_torch(const BackendChoice& choice, const ModelSpec& spec);

/// True if a replay algorithm's whole step is to be taken in tensors. Trainers are better at
/// splitting a minibatch: over several GPUs, or for convolutions over a CPU's threads.
bool steps_in_tensors(const BackendChoice& choice, const ModelSpec& spec);

/// BackendChoice::graphs for that GPU, or for -1, unless the variable ROLLQ_GRAPHS says otherwise.
bool records_graphs(int gpu);

/// Whether a model runs in an Actor or in a Trainer.
enum class ModelRole : std::uint8_t { acting, learning };

/// Names, for users, the kind of arithmetic that this process uses for a model. CPUs with equal
/// names give equal bits, but a GPU may differ even from itself. A trainer's kind also depends on
/// its `loss` and on the most rows that it is given at a time. Throws as make_actor does.
std::string arithmetic_of(const BackendChoice& choice, const ModelSpec& spec, ModelRole role,
                          const Script& loss = {},
                          std::size_t most_rows = std::numeric_limits<std::size_t>::max());

/// The address of something that the LibTorch module exports.
const void* torch_symbol(const char* name);

/// The pointer to a function that it exports under this name.
template <class Pointer>
Pointer torch_function(const char* name) {
  return *static_cast<const Pointer*>(torch_symbol(name));
}

/// Null unless the file of `loss` defines postprocess(episode). Python needs the `trainer` that was
/// made with it, which must outlive the result.
std::unique_ptr<Postprocessor> make_postprocessor(const Script& loss, Trainer* trainer = nullptr);

/// As initial_weights, but a script has its file's. That is tried on the spaces, and `spec` gets
/// what follows from it. Throws InputError if it does not fit.
Columns starting_weights(ModelSpec& spec, std::uint64_t seed, float log_std,
                         Initialization initialization = Initialization::automatic);

/// Every parameter and buffer of `spec.script`, with those that learn taken from `weights`.
StateDict script_state_dict(const ModelSpec& spec, const Columns& weights);

/// The calling thread's, so far. Does not load LibTorch.
DeviceUse device_use();

/// Whether this installation has the LibTorch module. Does not load it.
bool torch_installed();

}  // namespace rollq
