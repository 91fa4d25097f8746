#include "lib/backends/torch/user_loss.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>
#include <c10/util/StringUtil.h>

#include "lib/backends/torch/device.h"
#include "lib/backends/torch/models.h"
#include "lib/backends/torch/script_text.h"

namespace rollq::nn {
namespace {

/// Empty unless `value` is a dictionary of tensors.
NamedTensors tensors_in(const c10::IValue& value) {
  NamedTensors tensors;
  if (!value.isGenericDict()) return tensors;
  for (const auto& entry : value.toGenericDict()) {
    if (!entry.key().isString() || !entry.value().isTensor()) return {};
    tensors[entry.key().toStringRef()] = entry.value().toTensor();
  }
  return tensors;
}

std::string names_in(const NamedTensors& tensors) {
  std::string names;
  for (const auto& [name, tensor] : tensors) names += (names.empty() ? "" : ", ") + name;
  return names;
}

class TorchPostprocessor final : public Postprocessor {
 public:
  explicit TorchPostprocessor(UserLoss functions) : functions_(std::move(functions)) {}

  const std::string& name() const override { return functions_.script().name; }

  bool has_loss() const override { return functions_.has_loss(); }

  Columns run(const Columns& episode, std::uint64_t seed) override {
    return guarded([&] {
      const c10::NoGradGuard no_gradient;
      NamedTensors given;
      std::map<const void*, std::int64_t> versions;
      for (const auto& [name, column] : episode) {
        const at::Tensor tensor = view_of(column);
        given[name] = column.dtype() == DType::i32 ? tensor.to(at::kLong) : tensor.clone();
        versions[given[name].unsafeGetTensorImpl()] = given[name]._version();
      }
      Columns returned;
      for (const auto& [name, tensor] : functions_.postprocess(given, seed)) {
        const bool is_given = given.contains(name) && given.at(name).is_same(tensor);
        if (is_given && versions.at(tensor.unsafeGetTensorImpl()) == tensor._version()) continue;
        const Shape shape = tensor.dim() == 0 ? Shape{1} : tensor.sizes().vec();
        const Column column(tensor.is_floating_point() ? DType::f32 : DType::i64, shape);
        view_of(returned.set(name, column)).copy_(tensor);
      }
      return returned;
    });
  }

 private:
  UserLoss functions_;
};

}  // namespace

UserLoss::UserLoss(Script script) : script_(std::move(script)), unit_(compile_text(script_)) {
  if (!has_loss() && !has_postprocess()) {
    throw InputError(script_.name +
                     ": it defines neither loss(batch, out) nor postprocess(episode)");
  }
}

bool UserLoss::has_loss() const { return unit_->find_function("loss") != nullptr; }

bool UserLoss::has_postprocess() const { return unit_->find_function("postprocess") != nullptr; }

c10::IValue UserLoss::call(const char* function,
                           std::initializer_list<const NamedTensors*> arguments,
                           std::uint64_t seed) const {
  std::vector<c10::IValue> stack;
  for (const NamedTensors* tensors : arguments) {
    c10::Dict<std::string, at::Tensor> dictionary;
    for (const auto& [name, tensor] : *tensors) dictionary.insert(name, tensor);
    stack.emplace_back(dictionary);
  }
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(seed);
  return in_script(
      script_, [&] { return unit_->get_function(function)(std::move(stack)); },
      [&] {
        std::string given;
        for (const NamedTensors* tensors : arguments) {
          given += (given.empty() ? "{" : ", {") + names_in(*tensors) + "}";
        }
        return c10::str(function, "(", given, ") failed: ");
      });
}

NamedTensors UserLoss::loss(const NamedTensors& batch, const NamedTensors& out,
                            std::uint64_t seed) const {
  const c10::IValue returned = call("loss", {&batch, &out}, seed);
  NamedTensors numbers =
      returned.isTensor() ? NamedTensors{{"loss", returned.toTensor()}} : tensors_in(returned);
  if (!numbers.contains("loss")) {
    throw InputError(script_.name +
                     ": loss must return a tensor, or a dictionary of tensors with the key 'loss'");
  }
  for (auto& [name, tensor] : numbers) {
    if (tensor.numel() != 1) {
      throw InputError(c10::str(script_.name, ": loss returned a '", name, "' shaped ",
                                tensor.sizes(), "; make it one number, as with .mean()"));
    }
    tensor = tensor.reshape({});
  }
  if (!numbers.at("loss").requires_grad()) {
    throw InputError(script_.name +
                     ": the loss does not depend on the model; compute it from `out`, such as "
                     "out[\"log_prob\"], without .detach()");
  }
  return numbers;
}

NamedTensors UserLoss::postprocess(const NamedTensors& episode, std::uint64_t seed) const {
  NamedTensors returned = tensors_in(call("postprocess", {&episode}, seed));
  if (returned.empty()) {
    throw InputError(script_.name + ": postprocess must return a dictionary of tensors");
  }
  return returned;
}

std::unique_ptr<Postprocessor> make_postprocessor(const Script& script) {
  return guarded([&]() -> std::unique_ptr<Postprocessor> {
    UserLoss functions(script);
    if (!functions.has_postprocess()) return nullptr;
    return std::make_unique<TorchPostprocessor>(std::move(functions));
  });
}

}  // namespace rollq::nn
