// What is asked of a user's module outside training.
#include <fmt/format.h>

#include "lib/backends/python/child.h"
#include "lib/backends/python/descriptions.h"
#include "lib/backends/python/models.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq::python {
namespace {

Message inspect(const ModelSpec& spec, const char* method, Message message = {}) {
  RemoteObject module(Child::idle_or_new(spec.script.content),
                      opening("inspection", acting_model(spec), {}, spec.script));
  return module.call(method, std::move(message));
}

}  // namespace

std::string arithmetic_of(const BackendChoice& choice, const Script& code) {
  const int threads = std::min(choice.threads, code_json(code).at("threads").get<int>());
  return fmt::format("{}, {}", Child::arithmetic(code.content),
                     choice.gpu >= 0 ? "CUDA" : counted(threads, "thread"));
}

Columns read_module(ModelSpec& spec) {
  const auto [found, weights] = inspect(spec, "describe");
  spec.script_weights.clear();
  for (const auto& [name, column] : weights) {
    if (name != "actor.log_std") spec.script_weights.push_back({name, column.shape()});
  }
  const bool has_value = found.at("has_value");
  spec.shared_critic = spec.critic && has_value;
  if (spec.head() == Head::dueling && !has_value) spec.head() = Head::action_values;
  spec.memory_width = found.at("state_size");
  if (spec.memory_width == 0) return weights;
  spec.memory = Memory::module;
  if (spec.critic && !has_value) {
    throw InputError(spec.script.name +
                     ": a recurrent module must be its own critic; let forward return (outputs, "
                     "value, state)");
  }
  return weights;
}

StateDict module_state_dict(const ModelSpec& spec, const Columns& weights) {
  const auto [forms, arrays] = inspect(spec, "state_dict", {.arrays = weights});
  StateDict state;
  for (const auto& [name, column] : arrays) {
    state.push_back({name, forms.at(name).at(0), forms.at(name).at(1).get<Shape>(),
                     Bytes(column.bytes().begin(), column.bytes().end())});
  }
  return state;
}

std::string module_onnx(const ModelSpec& spec, const Columns& weights, const OnnxPlace& place) {
  const Json values{
      {"inputs", place.inputs}, {"outputs", place.outputs}, {"opset", place.operator_set}};
  return std::string(text_of(inspect(spec, "onnx", {values, weights}).arrays.at("graph").bytes()));
}

}  // namespace rollq::python
