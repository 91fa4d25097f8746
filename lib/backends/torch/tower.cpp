#include "lib/backends/torch/tower.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/gru.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm.h>
#include <c10/core/GradMode.h>

#include <array>
#include <cmath>

#include "lib/backends/torch/device.h"
#include "lib/core/error.h"
#include "lib/model/staged.h"

namespace rollq::nn {
namespace {

/// Views of one new array. For weights that lie any other way, cuDNN warns at each call.
std::vector<at::Tensor> laid_end_to_end(std::vector<at::Tensor> weights) {
  std::vector<at::Tensor> rows;
  rows.reserve(weights.size());
  for (const at::Tensor& weight : weights) rows.push_back(weight.flatten());
  const at::Tensor all = at::cat(rows);
  std::int64_t start = 0;
  for (at::Tensor& weight : weights) {
    weight = all.narrow(0, start, weight.numel()).view(weight.sizes());
    start += weight.numel();
  }
  return weights;
}

/// Added to a frame's variance, so that a blank one stays blank.
constexpr double kMinVariance = kByteScale * kByteScale;

/// What the network sees of each byte in `plane`.
std::array<float, 256> byte_values(ByteView plane, bool standardize) {
  std::array<float, 256> values{};
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) * kByteScale;
  if (!standardize) return values;
  std::uint64_t sum = 0;
  std::uint64_t squares = 0;
  for (const std::uint64_t byte : plane) {
    sum += byte;
    squares += byte * byte;
  }
  const auto count = static_cast<double>(plane.size());
  const double mean = static_cast<double>(sum) / count * kByteScale;
  const double variance =
      static_cast<double>(squares) / count * kByteScale * kByteScale - mean * mean;
  const double scale = 1 / std::sqrt(variance + kMinVariance);
  for (float& value : values) value = static_cast<float>((value - mean) * scale);
  return values;
}

/// Scales bytes and puts their channels last in one pass, which takes LibTorch several times as
/// long on a CPU.
at::Tensor interleaved(const at::Tensor& bytes, const ModelSpec& spec) {
  const auto [channels, height, width] = spec.input().image();
  const std::int64_t rows = bytes.size(0);
  const std::int64_t pixels = height * width;
  const at::Tensor floats = at::empty({rows, height, width, channels}, at::kFloat);
  const auto* from = bytes.data_ptr<std::uint8_t>();
  for (std::int64_t plane = 0; plane < rows * channels; ++plane, from += pixels) {
    const auto values = byte_values(ByteView(from, pixels), spec.input().standardize_frames);
    float* to = floats.data_ptr<float>() + plane / channels * channels * pixels + plane % channels;
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < pixels; ++i) to[i * channels] = values[from[i]];
  }
  return floats.permute({0, 3, 1, 2});
}

at::Tensor standardized_frames(const at::Tensor& images) {
  const at::Tensor x = images - images.mean({2, 3}, /*keepdim=*/true);
  return x * (x.square().mean({2, 3}, /*keepdim=*/true) + kMinVariance).rsqrt();
}

/// Turns [rows, frames, size] into [rows, frames * channels, height, width].
at::Tensor as_images(const at::Tensor& x, const MemberSpec& member) {
  const auto [channels, height, width] = member.image(1);
  const std::int64_t rows = x.size(0);
  const at::Tensor by_pixel =
      member.channels_last
          ? x.reshape({rows, -1, height, width, channels}).permute({0, 2, 3, 1, 4})
          : x.reshape({rows, -1, channels, height, width}).permute({0, 3, 4, 1, 2});
  return by_pixel.contiguous().view({rows, height, width, -1}).permute({0, 3, 1, 2});
}

}  // namespace

at::Tensor activate(Activation activation, const at::Tensor& x) {
  switch (activation) {
    case Activation::tanh:
      return x.tanh();
    case Activation::relu:
      return x.relu_();
    case Activation::elu:
      return at::elu(x);
  }
  throw Error("the model has an unknown activation");
}

at::Tensor tower_input(const ModelSpec& spec, const at::Tensor& observations, at::ScalarType type) {
  if (spec.input().convolutions.empty()) {
    return spec.input().bytes ? observations.to(at::kFloat).mul_(kByteScale) : observations;
  }
  if (spec.input().bytes && observations.is_cpu() && type == at::kFloat) {
    return interleaved(observations.contiguous(), spec);
  }
  const Image image = spec.input().image();
  at::Tensor x = observations.view({-1, image.channels, image.height, image.width});
  if (spec.input().bytes) {
    x = x.to(spec.input().standardize_frames ? at::kFloat : type, /*non_blocking=*/false,
             /*copy=*/false, at::MemoryFormat::ChannelsLast)
            .mul_(kByteScale);
  }
  if (spec.input().standardize_frames) x = standardized_frames(x);
  // Convolutions are fastest with the channels of a pixel side by side.
  return x.contiguous(at::MemoryFormat::ChannelsLast);
}

Tower::Tower(const ModelSpec& spec, const NamedTensors& weights, const std::string& network,
             at::ScalarType type)
    : spec_(&spec), type_(type), has_layer_norm_(spec.has_layer_norm(network)) {
  const auto layer = [&](const std::string& name) {
    const auto weight = weights.find(network + "." + name + ".weight");
    if (weight == weights.end()) return Layer();
    return Layer{weight->second, weights.at(network + "." + name + ".bias")};
  };
  const auto layers = [&](const std::string& prefix, std::size_t count) {
    std::vector<Layer> all(count);
    for (std::size_t i = 0; i < count; ++i) all[i] = layer(prefix + std::to_string(i));
    return all;
  };
  convolutions_ = layers("conv.", spec.input().convolutions.size());
  std::int64_t first = 0;
  for (std::size_t k = 0; k < spec.input().members.size(); ++k) {
    const MemberSpec& member = spec.input().members[k];
    const std::string name = "encoder." + std::to_string(k) + ".";
    if (member.is_seen_by(network)) {
      encoders_.push_back({&member, first, layers(name + "conv.", member.convolutions.size()),
                           layers(name, member.hidden.size())});
    }
    first += member.size();
  }
  const std::size_t depth = spec.hidden_of(network).size();
  for (std::size_t i = 0; i < depth; ++i) hidden_.push_back(layer(std::to_string(i)));
  const Layer input = layer("memory.input");
  const Layer state = layer("memory.state");
  memory_ = {input.weight, state.weight, input.bias, state.bias};
  head_ = layer(std::to_string(depth));
}

at::Tensor Tower::convolve(at::Tensor x, const std::vector<Layer>& layers,
                           const std::vector<Convolution>& convolutions) const {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::int64_t stride = convolutions[i].stride;
    x = activate(spec_->activation, at::conv2d(as_type(x, type_), as_type(layers[i].weight, type_),
                                               as_type(layers[i].bias, type_), {stride, stride}));
  }
  return x.permute({0, 2, 3, 1}).flatten(1);
}

at::Tensor Tower::encode(const Encoder& encoder, at::Tensor x) const {
  const MemberSpec& member = *encoder.member;
  if (member.pixels) x = x * kByteScale;
  if (!member.convolutions.empty()) {
    x = as_images(x, member);
    if (spec_->input().standardize_frames) x = standardized_frames(x);
    x = convolve(x, encoder.convolutions, member.convolutions);
  }
  x = x.flatten(1).to(type_);
  for (const Layer& layer : encoder.hidden) {
    x = activate(spec_->activation,
                 at::linear(x, as_type(layer.weight, type_), as_type(layer.bias, type_)));
  }
  return x;
}

at::Tensor Tower::encode_members(const at::Tensor& rows) const {
  const InputSpec& input = spec_->input();
  const std::int64_t seen = input.size - input.appended;
  // Only the gradient by an action is ever wanted, and one through convolutions would be costly.
  const at::Tensor frames = rows.detach().narrow(1, 0, seen).unflatten(1, {input.frames, -1});
  std::vector<at::Tensor> plain;
  std::vector<at::Tensor> parts;
  for (const Encoder& encoder : encoders_) {
    const at::Tensor own = frames.narrow(2, encoder.first, encoder.member->size());
    encoder.member->is_plain() ? plain.push_back(own) : parts.push_back(encode(encoder, own));
  }
  if (!plain.empty()) parts.insert(parts.begin(), at::cat(plain, 2).flatten(1).to(type_));
  if (input.appended > 0) parts.push_back(rows.narrow(1, seen, input.appended).to(type_));
  return at::cat(parts, 1);
}

at::Tensor Tower::features(at::Tensor x, const at::Tensor& steps, at::Tensor& state) const {
  if (!encoders_.empty()) x = encode_members(x);
  if (!convolutions_.empty()) x = convolve(x, convolutions_, spec_->input().convolutions);
  for (const Layer& layer : hidden_) {
    x = at::linear(as_type(x, type_), as_type(layer.weight, type_), as_type(layer.bias, type_));
    if (has_layer_norm_) x = at::layer_norm(x, {x.size(1)}, {}, {}, kLayerNormEpsilon);
    x = activate(spec_->activation, x);
  }
  x = as_type(x, at::kFloat);
  return spec_->memory == Memory::none ? x : remember(x, steps, state);
}

at::Tensor Tower::remember(const at::Tensor& x, const at::Tensor& steps, at::Tensor& state) const {
  // cuDNN keeps what a backward pass needs only if told so.
  const bool train = c10::GradMode::is_enabled();
  const std::vector<at::Tensor> weights = x.is_cuda() ? laid_end_to_end(memory_) : memory_;
  if (spec_->memory == Memory::gru) {
    const auto [outputs, last] =
        at::gru(x, steps, state.unsqueeze(0).contiguous(), weights, /*has_biases=*/true,
                /*num_layers=*/1, /*dropout=*/0, train, /*bidirectional=*/false);
    state = last.squeeze(0);
    return outputs;
  }
  const std::vector<at::Tensor> halves = state.unsqueeze(0).chunk(2, 2);
  const auto [outputs, last, cells] =
      at::lstm(x, steps, {halves[0].contiguous(), halves[1].contiguous()}, weights,
               /*has_biases=*/true, /*num_layers=*/1, /*dropout=*/0, train,
               /*bidirectional=*/false);
  state = at::cat({last, cells}, 2).squeeze(0);
  return outputs;
}

at::Tensor Tower::head(const at::Tensor& features) const {
  return at::linear(features, head_.weight, head_.bias);
}

}  // namespace rollq::nn
