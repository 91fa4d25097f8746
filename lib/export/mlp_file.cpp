#include <fmt/format.h>

#include <limits>

#include "lib/core/error.h"
#include "lib/export/export.h"
#include "lib/model/staged.h"
#include "sdk/mlp_format.h"

namespace rollq {
namespace {

static_assert(static_cast<int>(Activation::tanh) == MLP_TANH &&
              static_cast<int>(Activation::relu) == MLP_RELU &&
              static_cast<int>(Activation::elu) == MLP_ELU);

template <class Range>
void append_words(Bytes& file, const Range& items) {
  const auto bytes = std::as_bytes(std::span(items));
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  file.insert(file.end(), first, first + bytes.size());
}

/// One that stands for no filter, or for the scaling of bytes, if the policy has none.
ObservationFilter whole_filter(const Policy& policy) {
  if (!policy.filter.mean.empty()) return filter_of_members(policy, is_plain_for_actor);
  const auto inputs = static_cast<std::size_t>(plain_inputs(policy.model.input()));
  return {std::vector<float>(inputs, 0),
          std::vector<float>(inputs, policy.model.input().bytes ? kByteScale : 1),
          std::numeric_limits<float>::infinity()};
}

void require_mlp(const ModelSpec& model) {
  if (model.script.is_python()) {
    throw InputError(
        fmt::format("--mlp takes only a plain MLP, and this model is the module {}; use --onnx",
                    model.script.name));
  }
  if (!model.script.empty()) {
    throw InputError(fmt::format(
        "--mlp takes only a plain MLP, and this model is the TorchScript file {}; --safetensors "
        "writes its weights",
        model.script.name));
  }
  const auto needs_encoder = [](const MemberSpec& one) {
    return !one.critic_only && !one.is_plain();
  };
  if (std::ranges::any_of(model.input().members, needs_encoder)) {
    throw InputError(
        "--mlp takes only a plain MLP, and this model has encoders for members of its "
        "observation; use --onnx");
  }
  if (model.memory == Memory::none && model.input().convolutions.empty()) return;
  throw InputError(fmt::format("--mlp takes only a plain MLP, and this model has {}; use --onnx",
                               model.memory == Memory::none ? "convolutions" : "a memory"));
}

}  // namespace

Bytes mlp_file(const SeatedPolicy& seated) {
  const Policy& policy = seated.policy;
  const ModelSpec& model = policy.model;
  require_mlp(model);
  std::vector<int> widths{static_cast<int>(plain_inputs(model.input()))};
  for (const int width : model.hidden) widths.push_back(width);
  // A dueling state value and a squashed head's deviations come after these, and decide no action.
  widths.push_back(model.outputs());
  const std::vector<int> choices = model.choice_counts();
  const ObservationFilter filter = whole_filter(policy);
  const int layer_norm = model.has_layer_norm("actor") ? MLP_LAYER_NORM : 0;
  // A file names the oldest version that can read it.
  const MlpHeader header{.magic = MLP_MAGIC,
                         .version = layer_norm == 0 ? 1 : MLP_VERSION,
                         .activation = static_cast<int>(model.activation) | layer_norm,
                         .layers = static_cast<int>(widths.size() - 1),
                         .parts = static_cast<int>(choices.size()),
                         .bounds = model.gaussians(),
                         .squashed = model.distribution().is_tanh ? 1 : 0,
                         .limit = filter.limit};

  Bytes file;
  append_words(file, std::span(&header, 1));
  append_words(file, widths);
  append_words(file, choices);
  append_words(file, filter.mean);
  append_words(file, filter.scale);
  for (int layer = 0; layer < header.layers; ++layer) {
    for (const char* kind : {"weight", "bias"}) {
      const Column& column = policy.weights.at(fmt::format("actor.{}.{}", layer, kind));
      append_words(file, column.as<float>().first(widths[layer + 1] * column.row_size()));
    }
  }
  const FlatSpace& space = seated.seat.action;
  const ActionScale scale(space);
  for (const auto* values : {&scale.centre, &scale.reach, &space.low, &space.high}) {
    append_words(file, *values);
  }
  append_words(file, std::vector{mlp_checksum(file.data(), file.size())});
  return file;
}

}  // namespace rollq
