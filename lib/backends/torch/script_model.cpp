#include "lib/backends/torch/script_model.h"

#include <ATen/ops/arange.h>
#include <c10/core/GradMode.h>
#include <c10/util/StringUtil.h>
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/serialization/import.h>

#include <map>
#include <set>
#include <sstream>

#include "lib/backends/torch/device.h"
#include "lib/backends/torch/models.h"
#include "lib/model/staged.h"

namespace rollq::nn {
namespace {

/// In evaluation mode cuDNN keeps nothing for a recurrent layer's backward pass, and refuses one.
/// So each such call is told to train, with no dropout. A traced file has its mode as a constant.
void train_recurrent_layers(torch::jit::Block& block) {
  static const std::set<std::string> kLayers{"aten::lstm", "aten::gru", "aten::rnn_tanh",
                                             "aten::rnn_relu"};
  for (torch::jit::Node* node : block.nodes()) {
    for (torch::jit::Block* inner : node->blocks()) train_recurrent_layers(*inner);
    if (!kLayers.contains(node->kind().toQualString())) continue;
    const torch::jit::WithInsertPoint before(node);
    const std::vector<c10::Argument>& arguments = node->schema().arguments();
    const auto set = [&](const std::string& name, const c10::IValue& value) {
      node->replaceInput(
          std::ranges::find(arguments, name, &c10::Argument::name) - arguments.begin(),
          block.owningGraph()->insertConstant(value));
    };
    set("dropout", 0.0);
    set("train", true);
  }
}

torch::jit::Module load_module(const Script& script, at::Device device) {
  std::istringstream stream{std::string(text_of(script.content.bytes()))};
  try {
    torch::jit::Module module = torch::jit::load(stream, device);
    // Dropout and running statistics would make an action's probability depend on its batch.
    module.eval();
    for (const torch::jit::Module& part : module.modules()) {
      for (const torch::jit::Method& method : part.get_methods()) {
        train_recurrent_layers(*method.graph()->block());
      }
    }
    return module;
  } catch (const std::exception& error) {
    throw InputError(script.name +
                     ": this is not a TorchScript archive that this LibTorch can read. Make it "
                     "with torch.jit.script(model).save(path), and not with torch.save. LibTorch "
                     "says: " +
                     message_of(error));
  }
}

/// Rows that differ, of the model's type.
at::Tensor made_up_observations(const ModelSpec& spec, std::int64_t rows) {
  const at::Tensor numbers = at::arange(rows * spec.input().size).view({rows, -1}).remainder(251);
  return spec.input().bytes ? numbers.to(at::kByte) : numbers.to(at::kFloat).mul_(kByteScale);
}

StateTensor state_tensor(const Script& script, const std::string& name, const at::Tensor& tensor) {
  static const std::map<at::ScalarType, const char*> kTypes{
      {at::kDouble, "F64"}, {at::kFloat, "F32"}, {at::kHalf, "F16"},        {at::kBFloat16, "BF16"},
      {at::kLong, "I64"},   {at::kInt, "I32"},   {at::kShort, "I16"},       {at::kChar, "I8"},
      {at::kByte, "U8"},    {at::kBool, "BOOL"}, {at::kComplexFloat, "C64"}};
  const auto type = kTypes.find(tensor.scalar_type());
  if (type == kTypes.end() || tensor.layout() != at::kStrided) {
    throw InputError(c10::str(script.name, ": safetensors cannot hold ", name, ", which is a ",
                              tensor.toString()));
  }
  const at::Tensor dense = tensor.contiguous();
  const auto* start = static_cast<const std::uint8_t*>(dense.data_ptr());
  return {name, type->second, dense.sizes().vec(), Bytes(start, start + dense.nbytes())};
}

}  // namespace

at::Tensor shaped_observations(const ModelSpec& spec, const at::Tensor& observations) {
  Shape shape = spec.input().frame.empty() ? Shape{spec.input().size / spec.input().frames}
                                           : spec.input().frame;
  shape.front() *= spec.input().frames;
  shape.insert(shape.begin(), observations.size(0));
  const at::Tensor shaped = observations.view(shape);
  return spec.input().bytes ? shaped.to(at::kFloat).mul_(kByteScale) : shaped;
}

ScriptModel::ScriptModel(const ModelSpec& spec, at::Device device)
    : spec_(spec), module_(load_module(spec.script, device)) {}

std::vector<std::pair<std::string, at::Tensor>> ScriptModel::parameters() const {
  std::vector<std::pair<std::string, at::Tensor>> learning;
  std::set<const void*> seen;
  for (const auto& [name, tensor] : module_.named_parameters()) {
    if (!tensor.requires_grad() || !seen.insert(tensor.unsafeGetTensorImpl()).second) continue;
    if (tensor.scalar_type() != at::kFloat) {
      throw InputError(c10::str(spec_.script.name, ": the parameter ", name, " is of type ",
                                tensor.scalar_type(), "; save model.float()"));
    }
    learning.emplace_back("actor.file." + name, tensor);
  }
  return learning;
}

StateDict ScriptModel::state_dict() const {
  StateDict state;
  for (const auto& [name, tensor] : module_.named_parameters()) {
    state.push_back(state_tensor(spec_.script, name, tensor));
  }
  for (const auto& [name, tensor] : module_.named_buffers()) {
    state.push_back(state_tensor(spec_.script, name, tensor));
  }
  return state;
}

ScriptModel::Result ScriptModel::forward(const at::Tensor& observations) const {
  // A copy, since the module may change it in place.
  at::Tensor input = shaped_observations(spec_, observations);
  if (!spec_.input().bytes) input = input.clone();
  const c10::IValue returned = in_script(
      spec_.script, [&] { return module_.get_method("forward")({input}); },
      [&] { return c10::str("forward failed on observations shaped ", input.sizes(), ": "); });

  std::vector<c10::IValue> parts{returned};
  if (returned.isTuple()) parts = returned.toTupleRef().elements().vec();
  const auto is_floats = [](const c10::IValue& part) {
    return part.isTensor() && part.toTensor().scalar_type() == at::kFloat;
  };
  if (parts.empty() || parts.size() > 2 || !std::ranges::all_of(parts, is_floats)) {
    throw InputError(spec_.script.name +
                     ": forward must return outputs, or (outputs, value), as float32 tensors");
  }
  const std::int64_t rows = input.size(0);
  Result result{parts[0].toTensor()};
  if (result.outputs.sizes() != at::IntArrayRef{rows, spec_.outputs()}) {
    throw InputError(c10::str(spec_.script.name, ": for observations shaped ", input.sizes(),
                              " forward returned outputs shaped ", result.outputs.sizes(),
                              ", and the action space needs [", rows, ", ", spec_.outputs(), "]"));
  }
  if (parts.size() == 1) return result;
  const at::Tensor values = parts[1].toTensor();
  if (values.numel() != rows) {
    throw InputError(c10::str(spec_.script.name, ": for ", rows,
                              " observations forward returned a value shaped ", values.sizes(),
                              "; it must have one number for each"));
  }
  result.values = values.reshape({rows});
  return result;
}

StateDict script_state_dict(const ModelSpec& spec, const Columns& weights) {
  return guarded([&] {
    const c10::NoGradGuard no_gradient;
    const ScriptModel model(spec, at::kCPU);
    for (const auto& [name, tensor] : model.parameters()) {
      tensor.copy_(view_of(weights.at(name)).view(tensor.sizes()));
    }
    return model.state_dict();
  });
}

Columns read_script_model(ModelSpec& spec) {
  return guarded([&] {
    const c10::NoGradGuard no_gradient;
    const ScriptModel model(spec, at::kCPU);
    Columns weights;
    spec.script_weights.clear();
    for (const auto& [name, tensor] : model.parameters()) {
      // A column has at least one dimension.
      const Shape shape = tensor.dim() == 0 ? Shape{1} : tensor.sizes().vec();
      fetch(tensor, weights.add<float>(name, shape));
      spec.script_weights.push_back({name, shape});
    }
    if (weights.empty()) throw InputError(spec.script.name + ": the model has nothing to learn");

    // Two sizes, since a traced model may have kept the size of its example.
    model.forward(made_up_observations(spec, 1));
    const at::Tensor observations = made_up_observations(spec, 3);
    const ScriptModel::Result first = model.forward(observations);
    const at::Tensor outputs = first.outputs.nan_to_num();
    if (!outputs.equal(model.forward(observations).outputs.nan_to_num())) {
      throw InputError(spec.script.name +
                       ": forward gives different outputs for the same observations. Let it draw "
                       "no random numbers and keep no state, and call model.eval() before tracing");
    }
    spec.shared_critic = spec.critic && first.values.defined();
    if (spec.head() == Head::dueling && !first.values.defined()) {
      spec.head() = Head::action_values;
    }
    return weights;
  });
}

}  // namespace rollq::nn
