#include "lib/backends/backend.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sstream>
#include <string>

#include "lib/backends/fused/fused.h"
#include "lib/backends/python/models.h"
#include "lib/backends/torch/module.h"
#include "lib/core/error.h"
#include "lib/core/files.h"

namespace rollq {
namespace {

std::filesystem::path module_path() {
  return program_folder().parent_path() / "lib/librollq_torch.so";
}

std::atomic<const TorchModule*> loaded_module = nullptr;

/// The wheel's launcher lists here the libraries of pip's torch, with colons between them. The list
/// is empty if the torch that fits the module is not installed. Other installations set none.
std::optional<std::string> wheel_torch_libraries() {
  const char* libraries = std::getenv("ROLLQ_TORCH_LIBRARIES");
  return libraries == nullptr ? std::nullopt : std::optional<std::string>(libraries);
}

void* open_torch_module() {
  if (wheel_torch_libraries() == "") {
    throw Error(
        "this job needs LibTorch; run `pip install 'rollq[torch]'` for the version of torch that "
        "rollq's wheel was built with");
  }
  if (!torch_installed()) {
    throw Error(fmt::format(
        "this job needs LibTorch, and {} is missing. Build it with scripts/setup and "
        "scripts/build. Only a plain MLP with the built-in loss and no GPU does without",
        module_path().string()));
  }
  std::istringstream libraries(wheel_torch_libraries().value_or(""));
  for (std::string library; std::getline(libraries, library, ':');) {
    if (dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) return nullptr;
  }
  // It is never closed, since LibTorch cannot be unloaded safely.
  return dlopen(module_path().c_str(), RTLD_NOW | RTLD_LOCAL);
}

const TorchModule& torch_module() {
  if (loaded_module == nullptr)
    loaded_module = static_cast<const TorchModule*>(torch_symbol(kTorchModuleSymbol));
  return *loaded_module;
}

}  // namespace

const void* torch_symbol(const char* name) {
  void* library = open_torch_module();
  if (const void* symbol = library == nullptr ? nullptr : dlsym(library, name)) return symbol;
  throw Error(fmt::format(
      "cannot load LibTorch: {}. If it was moved or upgraded, run scripts/build again. For an "
      "installed rollq, link the LibTorch that it was built with as {}",
      dlerror(), (program_folder().parent_path() / "lib/libtorch").string()));
}

bool uses_torch(const BackendChoice& choice, const ModelSpec& spec) {
  if (spec.script.is_python()) return false;
  if (choice.backend == Backend::fused && choice.gpu >= 0) {
    throw InputError(
        "the fused back end runs only on a CPU; set train.backend = \"torch\" to use a GPU");
  }
  if (choice.backend == Backend::fused && spec.needs_torch()) {
    throw InputError(
        "the fused back end runs only plain MLPs, and this model needs LibTorch; set "
        "train.backend = \"auto\"");
  }
  return choice.backend == Backend::torch || choice.gpu >= 0 || spec.needs_torch();
}

bool steps_in_tensors(const BackendChoice& choice, const ModelSpec& spec) {
  return uses_torch(choice, spec) && choice.replicas == 1 && spec.script.empty() &&
         (choice.is_like_a_gpu() || !spec.input().has_convolutions());
}

bool records_graphs(int gpu) {
  const char* wanted = std::getenv("ROLLQ_GRAPHS");
  return wanted == nullptr ? gpu >= 0 : std::string_view(wanted) != "0";
}

std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const BackendChoice& choice) {
  if (spec.script.is_python()) return python::make_actor(spec, choice);
  return uses_torch(choice, acting_model(spec)) ? torch_module().make_actor(spec, choice)
                                                : fused::make_actor(spec);
}

std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                      const Script& loss) {
  if (spec.script.is_python() || loss.is_python()) return python::make_trainer(spec, choice, loss);
  return uses_torch(choice, spec) || !loss.empty() ? torch_module().make_trainer(spec, choice, loss)
                                                   : fused::make_trainer(spec, choice.threads);
}

std::string arithmetic_of(const BackendChoice& choice, const ModelSpec& spec, ModelRole role,
                          const Script& loss, std::size_t most_rows) {
  if (spec.script.is_python()) return python::arithmetic_of(choice, spec.script);
  if (loss.is_python()) return python::arithmetic_of(choice, loss);
  if (role == ModelRole::acting) {
    return uses_torch(choice, acting_model(spec)) ? torch_module().arithmetic_of(choice)
                                                  : fused::actor_arithmetic();
  }
  return uses_torch(choice, spec) || !loss.empty() ? torch_module().arithmetic_of(choice)
                                                   : fused::trainer_arithmetic(spec, most_rows);
}

std::unique_ptr<Postprocessor> make_postprocessor(const Script& loss, Trainer* trainer) {
  if (loss.is_python()) return python::make_postprocessor(loss, *trainer);
  return loss.empty() ? nullptr : torch_module().make_postprocessor(loss);
}

Columns starting_weights(ModelSpec& spec, std::uint64_t seed, float log_std,
                         Initialization initialization) {
  Columns of_script;
  if (spec.script.is_python()) {
    of_script = python::read_module(spec);
  } else if (!spec.script.empty()) {
    of_script = torch_module().read_script_model(spec);
  }
  Columns weights = initial_weights(spec, seed, log_std, initialization);
  weights.merge(of_script);
  return weights;
}

StateDict script_state_dict(const ModelSpec& spec, const Columns& weights) {
  if (spec.script.is_python()) return python::module_state_dict(spec, weights);
  return torch_module().script_state_dict(spec, weights);
}

DeviceUse device_use() {
  const TorchModule* module = loaded_module;
  return module == nullptr ? DeviceUse() : module->device_use();
}

bool torch_installed() {
  return wheel_torch_libraries() != "" && std::filesystem::exists(module_path());
}

}  // namespace rollq
