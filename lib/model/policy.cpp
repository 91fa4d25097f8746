#include "lib/model/policy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "lib/core/error.h"
#include "lib/core/wire.h"
#include "lib/model/finite.h"
#include "schema/policy_generated.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxPolicyLayers = 256;

bool is_too_wide(int width) { return width > 1 << 20; }

[[noreturn]] void refuse_policy(std::string_view why) {
  throw FormatError(fmt::format("the policy is damaged: {}", why));
}

void check_sizes(const wire::PolicyT& message) {
  const auto positive = [](const auto& sizes) {
    return std::ranges::all_of(sizes, [](std::int64_t size) { return size >= 1; });
  };
  if (std::max(message.hidden.size(), message.critic_hidden.size()) > kMaxPolicyLayers) {
    refuse_policy(fmt::format("it has more than {} hidden layers", kMaxPolicyLayers));
  }
  if (message.inputs < 1 || message.outputs < 1 || !positive(message.hidden)) {
    refuse_policy(fmt::format("it has {} inputs, hidden layers [{}] and {} outputs", message.inputs,
                              fmt::join(message.hidden, ", "), message.outputs));
  }
  if (!positive(message.critic_hidden)) refuse_policy("a layer of its critic has no width");
  const auto logits = std::accumulate(message.parts.begin(), message.parts.end(), std::int64_t{0});
  if (!positive(message.parts) || logits > message.outputs ||
      (message.head != wire::Head::composite && logits > 0)) {
    refuse_policy("its parts do not fit its head");
  }
  const double elements = std::accumulate(message.frame.begin(), message.frame.end(),
                                          static_cast<double>(message.frames), std::multiplies());
  if (message.frames < 1 || message.inputs % message.frames != 0 || !positive(message.frame) ||
      (!message.frame.empty() && elements != message.inputs)) {
    refuse_policy("its frames do not fit its inputs");
  }
  if (message.memory != wire::Memory::none &&
      (message.memory_width < 1 || is_too_wide(message.memory_width) || message.sequence < 1)) {
    refuse_policy("its memory has no width or no sequence");
  }
  const bool is_python = !message.script_call.empty();
  if (is_python ? message.script.empty() : message.memory == wire::Memory::of_module) {
    refuse_policy("it lacks its module");
  }
  if (is_python) return;
  if (!message.script.empty() &&
      (message.memory != wire::Memory::none || (message.critic && !message.with_critic))) {
    refuse_policy("it has a script and a memory");
  }
  if (!message.script.empty() && message.head >= wire::Head::squashed) {
    refuse_policy("it has a script and a squashed head");
  }
}

/// The kind of a lone head, in the order of wire::Head.
constexpr std::array kWireHeads{Head::categorical,   Head::gaussian, Head::categorical,
                                Head::action_values, Head::dueling,  Head::squashed,
                                Head::deterministic};

std::vector<HeadSpec> read_heads(const wire::PolicyT& message) {
  const Head kind = kWireHeads.at(static_cast<std::size_t>(message.head));
  if (!distribution_of(kind).has_log_probs && is_too_wide(message.outputs)) {
    refuse_policy(fmt::format("it has {} outputs", message.outputs));
  }
  if (message.head != wire::Head::composite) return {{kind, message.outputs}};
  const int logits = std::reduce(message.parts.begin(), message.parts.end());
  std::vector<HeadSpec> heads = heads_for(message.parts, message.outputs - logits);
  if (heads.size() == 1) refuse_policy("its parts do not fit its head");
  return heads;
}

std::vector<Convolution> convolutions_from(const std::vector<int>& numbers) {
  const auto is_unfit = [](int number) { return number < 1 || is_too_wide(number); };
  if (numbers.size() % 3 != 0 || numbers.size() > 3 * kMaxPolicyLayers ||
      std::ranges::any_of(numbers, is_unfit)) {
    refuse_policy("its convolutions are not threes of filters, size and stride");
  }
  std::vector<Convolution> convolutions;
  for (std::size_t i = 0; i < numbers.size(); i += 3) {
    convolutions.push_back({numbers[i], numbers[i + 1], numbers[i + 2]});
  }
  return convolutions;
}

std::vector<int> numbers_of(const std::vector<Convolution>& convolutions) {
  std::vector<int> numbers;
  for (const auto& [filters, size, stride] : convolutions) {
    numbers.insert(numbers.end(), {filters, size, stride});
  }
  return numbers;
}

std::vector<MemberSpec> read_members(const wire::PolicyT& message) {
  std::vector<MemberSpec> members;
  double elements = 0;
  const auto is_none = [](std::int64_t size) { return size < 1; };
  for (const auto& sent : message.members) {
    if (std::ranges::any_of(sent->shape, is_none) || std::ranges::any_of(sent->hidden, is_none) ||
        sent->hidden.size() > kMaxPolicyLayers) {
      refuse_policy("a member of its observation has no elements, or a layer without width");
    }
    elements += std::accumulate(sent->shape.begin(), sent->shape.end(),
                                static_cast<double>(message.frames), std::multiplies());
    members.push_back({sent->name, sent->shape, sent->channels_last, sent->pixels,
                       sent->critic_only, convolutions_from(sent->convolutions), sent->hidden});
  }
  const bool fits = elements == message.inputs && !message.bytes &&
                    (message.script.empty() || !message.script_call.empty()) &&
                    message.convolutions.empty() &&
                    !std::ranges::all_of(members, &MemberSpec::critic_only);
  if (!members.empty() && !fits) refuse_policy("its members do not fit its inputs");
  return members;
}

void write_members(const InputSpec& input, wire::PolicyT& message) {
  for (const MemberSpec& member : input.members) {
    wire::MemberT& sent = *message.members.emplace_back(std::make_unique<wire::MemberT>());
    sent.name = member.name;
    sent.shape = member.shape;
    sent.channels_last = member.channels_last;
    sent.pixels = member.pixels;
    sent.critic_only = member.critic_only;
    sent.convolutions = numbers_of(member.convolutions);
    sent.hidden = member.hidden;
  }
  message.critic_input = input.critic_input;
}

ModelSpec read_model(const wire::PolicyT& message, const Columns& weights) {
  if (message.activation > wire::Activation::MAX) refuse_policy("its activation is unknown");
  if (message.head > wire::Head::MAX) refuse_policy("its head is unknown");
  if (message.memory > wire::Memory::MAX) refuse_policy("its memory is unknown");
  if (message.layer_norm > wire::LayerNorm::MAX) refuse_policy("its layer norm is unknown");
  check_sizes(message);
  ModelSpec model{.inputs = {{.size = message.inputs,
                              .frames = message.frames,
                              .bytes = message.bytes,
                              .frame = message.frame,
                              .convolutions = convolutions_from(message.convolutions),
                              .standardize_frames = message.standardize_frames,
                              .members = read_members(message),
                              .critic_input = message.critic_input}},
                  .hidden = message.hidden,
                  .heads = read_heads(message),
                  .activation = static_cast<Activation>(message.activation),
                  .critic = message.critic,
                  .shared_critic = message.critic && message.shared_critic,
                  .memory = static_cast<Memory>(message.memory),
                  .memory_width = message.memory_width,
                  .sequence = message.sequence};
  if (message.has_critic_hidden) model.critic_hidden = message.critic_hidden;
  model.layer_norm = static_cast<LayerNorm>(message.layer_norm);
  if (message.script.empty()) return model;
  model.script = {message.script_name, Column::of(message.script), message.script_call};
  for (const auto& [name, column] : weights) {
    if (name.starts_with("actor.file.")) model.script_weights.push_back({name, column.shape()});
  }
  return model;
}

void write_model(const ModelSpec& model, wire::PolicyT& message) {
  message.inputs = model.input().size;
  message.hidden = model.hidden;
  message.outputs = model.outputs();
  message.activation = static_cast<wire::Activation>(model.activation);
  message.head =
      static_cast<wire::Head>(std::ranges::find(kWireHeads, model.head()) - kWireHeads.begin());
  if (model.heads.size() > 1) {
    message.head = wire::Head::composite;
    message.parts = model.choice_counts();
  }
  message.frames = model.input().frames;
  message.bytes = model.input().bytes;
  message.frame = model.input().frame;
  message.convolutions = numbers_of(model.input().convolutions);
  write_members(model.input(), message);
  message.standardize_frames = model.input().standardize_frames;
  message.memory = static_cast<wire::Memory>(model.memory);
  message.memory_width = model.memory_width;
  message.sequence = model.sequence;
  message.critic = model.critic;
  message.shared_critic = model.shared_critic;
  message.has_critic_hidden = model.critic_hidden.has_value();
  message.critic_hidden = model.critic_hidden.value_or(std::vector<int>());
  message.layer_norm = static_cast<wire::LayerNorm>(model.layer_norm);
  message.script_name = model.script.name;
  message.script_call = model.script.call;
  const ByteView script = model.script.content.bytes();
  message.script.assign(script.begin(), script.end());
}

// Before GCC 13, C++ on Arm knows it only by the other name.
#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif
constexpr float kLargestHalf = 65'504;

/// As u8 with one more dimension, which holds each number's two bytes. Numbers that are too large
/// for that keep their column as it is.
Column to_halves(const Column& floats) {
  const auto is_too_large = [](float weight) { return std::abs(weight) > kLargestHalf; };
  if (std::ranges::any_of(floats.as<float>(), is_too_large)) return floats;
  Shape shape = floats.shape();
  shape.push_back(sizeof(Half));
  Column halves(DType::u8, shape);
  std::uint8_t* out = halves.bytes().data();
  for (const float weight : floats.as<float>()) {
    const auto half = static_cast<Half>(weight);
    std::memcpy(std::exchange(out, out + sizeof half), &half, sizeof half);
  }
  return halves;
}

Columns with_floats(const Columns& weights) {
  Columns all = weights;
  for (const auto& [name, column] : weights) {
    const Shape& shape = column.shape();
    if (column.dtype() != DType::u8 || shape.size() < 2 || shape.back() != sizeof(Half)) continue;
    const std::uint8_t* in = column.bytes().data();
    for (float& weight : all.add<float>(name, {shape.begin(), shape.end() - 1})) {
      Half half;
      std::memcpy(&half, std::exchange(in, in + sizeof half), sizeof half);
      weight = static_cast<float>(half);
    }
  }
  return all;
}

void check_weights(const Policy& policy) {
  const std::vector<WeightLayout> layout = weight_layout(policy.model);
  for (const auto& [name, shape] : layout) policy.weights.require(name, DType::f32, shape);
  if (policy.weights.size() != layout.size()) {
    refuse_policy(fmt::format("it has {} arrays of weights where its model has {}",
                              policy.weights.size(), layout.size()));
  }
}

void check_filter(const ObservationFilter& filter, int inputs) {
  if (filter.mean.empty() && filter.scale.empty()) return;
  if (std::ssize(filter.mean) != inputs || std::ssize(filter.scale) != inputs) {
    refuse_policy(fmt::format("its filter has {} means and {} scales for {} inputs",
                              filter.mean.size(), filter.scale.size(), inputs));
  }
  if (!all_finite(filter.mean) || !all_finite(filter.scale)) {
    refuse_policy("its filter is not finite");
  }
}

}  // namespace

void ObservationFilter::skip_pixels(const InputSpec& input) {
  if (mean.empty() || std::ranges::none_of(input.members, &MemberSpec::pixels)) return;
  skipped.clear();
  for (int frame = 0; frame < input.frames; ++frame) {
    for (const MemberSpec& member : input.members) {
      skipped.insert(skipped.end(), member.size(), member.pixels ? 1 : 0);
    }
  }
  for (std::size_t i = 0; i < skipped.size(); ++i) {
    if (skipped[i] == 0) continue;
    mean[i] = 0;
    scale[i] = 1;
  }
}

void ObservationFilter::apply(std::span<const float> raw, std::span<float> filtered) const {
  if (mean.empty()) {
    if (raw.data() != filtered.data()) std::ranges::copy(raw, filtered.begin());
    return;
  }
  for (std::size_t start = 0; start < raw.size(); start += mean.size()) {
    for (std::size_t i = 0; i < mean.size(); ++i) {
      const float scaled = (raw[start + i] - mean[i]) * scale[i];
      const bool is_skipped = !skipped.empty() && skipped[i] != 0;
      filtered[start + i] = is_skipped ? scaled : std::clamp(scaled, -limit, limit);
    }
  }
}

Policy with_normalizer_inside(Policy policy) {
  std::erase_if(policy.normalizers,
                [](const Normalizer& one) { return one.of_rewards || one.moments.count() == 0; });
  if (policy.normalizers.size() != 1) return policy;
  const Normalizer& only = policy.normalizers.front();
  const ObservationFilter& own = policy.filter;
  // A filter clips only once.
  const bool has_filter = !own.mean.empty();
  if (only.input_limit == 0 ||
      std::cmp_not_equal(only.moments.width(), policy.model.input().size) ||
      (has_filter && std::isfinite(only.input_limit))) {
    return policy;
  }
  const Moments applied = only.applied();
  ObservationFilter both{.limit = has_filter ? own.limit : only.input_limit};
  for (std::size_t i = 0; i < applied.width(); ++i) {
    const double deviation = std::sqrt(applied.variance(i) + only.epsilon);
    const double shift = has_filter ? own.mean[i] * deviation : 0;
    both.mean.push_back(static_cast<float>(applied.mean(i) + shift));
    both.scale.push_back(static_cast<float>((has_filter ? own.scale[i] : 1) / deviation));
  }
  policy.filter = std::move(both);
  policy.normalizers.clear();
  return policy;
}

Bytes encode_policy(const Policy& policy) {
  const ModelSpec model = policy.with_critic ? policy.model : acting_model(policy.model);
  Columns weights;
  for (const WeightLayout& weight : weight_layout(model)) {
    weights.set(weight.name, policy.weights.at(weight.name));
  }
  wire::PolicyT message;
  message.name = policy.name;
  message.version = policy.version;
  write_model(model, message);
  message.weights = encode_columns(weights);
  message.filter_mean = policy.filter.mean;
  message.filter_scale = policy.filter.scale;
  message.exploration = policy.exploration;
  message.with_critic = policy.with_critic;
  message.normalizers = wire_normalizers(policy.normalizers);
  return encode(std::move(message));
}

Bytes halved_policy(ByteView bytes) {
  auto message = decode<wire::PolicyT>(bytes);
  Columns halves;
  for (const auto& [name, column] : decode_columns(message.weights))
    halves.set(name, to_halves(column));
  message.weights = encode_columns(halves);
  return encode(std::move(message));
}

Policy decode_policy(ByteView bytes) {
  auto message = decode<wire::PolicyT>(bytes);
  if (message.version < 0) refuse_policy(fmt::format("its version is {}", message.version));
  if (!(message.exploration >= 0 && message.exploration <= 1)) {
    refuse_policy(fmt::format("its exploration is {}", message.exploration));
  }
  const Columns weights = with_floats(decode_columns(message.weights));
  Policy policy{.name = message.name,
                .version = message.version,
                .model = read_model(message, weights),
                .weights = weights,
                .filter = {std::move(message.filter_mean), std::move(message.filter_scale)},
                .exploration = message.exploration,
                .with_critic = message.with_critic,
                .normalizers = normalizers_from(message.normalizers)};
  check_weights(policy);
  check_filter(policy.filter, policy.model.input().size);
  policy.filter.skip_pixels(policy.model.input());
  return policy;
}

}  // namespace rollq
