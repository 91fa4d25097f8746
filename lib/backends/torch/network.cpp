#include "lib/backends/torch/network.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/flatten_dense_tensors.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

[[noreturn]] void refuse_script_weights(const ModelSpec& spec) {
  throw FormatError("the weights are not those of " + spec.script.name);
}

}  // namespace

at::Tensor zero_weights(const ModelSpec& spec, at::Device device) {
  std::int64_t size = 0;
  for (const auto& [name, shape] : weight_layout(spec)) size += c10::multiply_integers(shape);
  return at::zeros({size}, at::TensorOptions(at::kFloat).device(device));
}

Network::Network(const ModelSpec& spec, at::Tensor flat, Precision precision)
    : spec_(spec),
      type_(precision == Precision::bfloat16 ? at::kBFloat16 : at::kFloat),
      layout_(weight_layout(spec)),
      flat_(std::move(flat)) {
  NamedTensors named;
  if (!spec.script.empty()) {
    script_ = std::make_unique<ScriptModel>(spec_, flat_.device());
    for (const auto& [name, tensor] : script_->parameters()) named[name] = tensor;
  }
  if (named.size() != spec.script_weights.size()) refuse_script_weights(spec);
  std::int64_t start = 0;
  for (const auto& [name, shape] : layout_) {
    const at::Tensor part = flat_.narrow(0, start, c10::multiply_integers(shape));
    at::Tensor& leaf = named[name];
    if (!name.starts_with("actor.file.")) {
      leaf = part.view(shape).detach().requires_grad_();
    } else if (leaf.defined() && leaf.numel() == part.numel()) {
      leaf.set_data(part.view(leaf.sizes()));
    } else {
      refuse_script_weights(spec);
    }
    parameters_.push_back(leaf);
    start += part.numel();
  }
  actor_ = Tower(spec_, named, "actor", type_);
  critic_ = Tower(spec_, named, "critic", type_);
  log_std_ = named["actor.log_std"];
}

Outputs Network::forward(const Inputs& in, Wanted wanted) const {
  const bool shared = wanted.values && spec_.critic && spec_.shared_critic;
  const bool separate = wanted.values && spec_.critic && !spec_.shared_critic;
  const at::Tensor x =
      script_ && !separate ? at::Tensor() : tower_input(spec_, in.observations, type_);
  std::vector<at::Tensor> states(2);
  if (in.memory.defined()) states = in.memory.split(spec_.state_size(), 1);

  Outputs out;
  if ((wanted.actor || shared) && script_) {
    ScriptModel::Result result = script_->forward(in.observations);
    out.actor = std::move(result.outputs);
    if (spec_.head() == Head::dueling) {
      out.actor = at::cat({out.actor, result.values.unsqueeze(1)}, 1);
    }
    if (shared) out.values = std::move(result.values);
  } else if (wanted.actor || shared) {
    const at::Tensor features = actor_.features(x, in.steps, states[0]);
    out.actor = actor_.head(features);
    if (shared) out.values = critic_.head(features).squeeze(1);
  }
  if (separate) out.values = critic_.head(critic_.features(x, in.steps, states[1])).squeeze(1);
  if (in.memory.defined()) out.memory = at::cat(states, 1);
  return out;
}

at::Tensor Network::gradient_of(const at::Tensor& loss) const {
  std::vector<at::Tensor> parts =
      torch::autograd::grad({loss}, parameters_, {}, /*retain_graph=*/false, /*create_graph=*/false,
                            /*allow_unused=*/true);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].defined()) parts[i] = flat_.new_zeros({parameters_[i].numel()});
  }
  return at::flatten_dense_tensors(parts);
}

at::Tensor Network::flatten(const Columns& columns, const std::string& prefix) const {
  const at::Tensor buffer = host_buffer(flat_.sizes(), at::kFloat, flat_.device());
  auto* next = buffer.data_ptr<float>();
  for (const auto& [name, shape] : layout_) {
    next = std::ranges::copy(columns.get<float>(prefix + name, shape), next).out;
  }
  return send(buffer, flat_.device());
}

Columns Network::unflatten(const at::Tensor& flat) const {
  const at::Tensor host = flat.cpu();
  const auto* next = host.data_ptr<float>();
  Columns columns;
  for (const auto& [name, shape] : layout_) {
    const std::span<float> values = columns.add<float>(name, shape);
    next = std::ranges::copy_n(next, std::ssize(values), values.begin()).in;
  }
  return columns;
}

}  // namespace rollq::nn
