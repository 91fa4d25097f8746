#include "lib/model/model_spec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <numeric>

namespace rollq {
namespace {

std::string describe_inputs(const ModelSpec& spec) {
  std::string text = fmt::format("{} inputs", spec.inputs);
  if (spec.bytes) text += " of bytes";
  if (spec.frames > 1) text += fmt::format(" in {} frames", spec.frames);
  if (spec.frame.size() > 1) text += fmt::format(" shaped [{}]", fmt::join(spec.frame, ", "));
  return text;
}

std::string describe_layers(const ModelSpec& spec) {
  if (!spec.script.name.empty()) return "a TorchScript network";
  std::string text = spec.standardize_frames ? "standardised frames, " : "";
  for (const auto& [filters, size, stride] : spec.convolutions) {
    text += fmt::format("convolution [{}, {}, {}], ", filters, size, stride);
  }
  text += fmt::format("{} layers [{}]", name_of(spec.activation), fmt::join(spec.hidden, ", "));
  if (spec.memory == Memory::none) return text;
  return fmt::format("{}, {} of {}", text, spec.memory == Memory::lstm ? "an LSTM" : "a GRU",
                     spec.memory_width);
}

std::string describe_outputs(const ModelSpec& spec) {
  if (spec.head == Head::categorical) return fmt::format("{} discrete actions", spec.outputs);
  if (spec.head == Head::gaussian) return fmt::format("{} continuous actions", spec.outputs);
  return fmt::format("choices of [{}] with {} continuous actions", fmt::join(spec.parts, ", "),
                     spec.gaussians());
}

/// Whether a script is dueling is known only once LibTorch has tried it.
Readout stated_readout(const ModelSpec& spec) {
  const bool is_open = !spec.script.name.empty() && spec.readout == Readout::dueling;
  return is_open ? Readout::action_values : spec.readout;
}

std::string_view describe_readout(const ModelSpec& spec) {
  constexpr std::array<std::string_view, 4> kTexts{"", " by their values",
                                                   " by their dueling values", ", squashed"};
  return kTexts.at(static_cast<std::size_t>(stated_readout(spec)));
}

}  // namespace

int ModelSpec::mask_size() const {
  return head == Head::categorical ? outputs : std::accumulate(parts.begin(), parts.end(), 0);
}

int ModelSpec::state_size() const {
  if (memory == Memory::none) return 0;
  return memory == Memory::lstm ? 2 * memory_width : memory_width;
}

Image ModelSpec::image() const {
  if (frame.size() == 2) return {frames, frame[0], frame[1]};
  return {frames * frame.at(0), frame.at(1), frame.at(2)};
}

bool ModelSpec::needs_torch() const {
  return !convolutions.empty() || memory != Memory::none || shared_critic || !script.empty();
}

std::string_view name_of(Activation activation) {
  constexpr std::array<std::string_view, 3> kNames{"tanh", "relu", "elu"};
  return kNames.at(static_cast<std::size_t>(activation));
}

ModelSpec acting_model(ModelSpec spec) {
  spec.critic = spec.critic && !spec.shared_critic && spec.memory != Memory::none;
  spec.shared_critic = false;
  return spec;
}

bool same_ends(const ModelSpec& one, const ModelSpec& other) {
  const auto ends = [](const ModelSpec& spec) {
    return std::tuple(spec.inputs, spec.bytes, spec.frames,
                      spec.frame.size() > 1 ? spec.frame : Shape(), spec.head, spec.outputs,
                      spec.parts);
  };
  return ends(one) == ends(other);
}

bool same_actor(const ModelSpec& one, const ModelSpec& other) {
  if (!same_ends(one, other) || stated_readout(one) != stated_readout(other)) return false;
  if (one.script.name.empty() != other.script.name.empty()) return false;
  const auto layers = [](const ModelSpec& spec) {
    return std::tie(spec.standardize_frames, spec.convolutions, spec.activation, spec.hidden,
                    spec.memory, spec.memory_width);
  };
  return !one.script.name.empty() || layers(one) == layers(other);
}

std::string describe_spaces(const ModelSpec& spec) {
  return fmt::format("{} and {}", describe_inputs(spec), describe_outputs(spec));
}

std::string describe_actor(const ModelSpec& spec) {
  return fmt::format("{}, {} and {}{}", describe_inputs(spec), describe_layers(spec),
                     describe_outputs(spec), describe_readout(spec));
}

}  // namespace rollq
