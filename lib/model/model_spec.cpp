#include "lib/model/model_spec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "lib/core/text.h"

namespace rollq {
namespace {

std::string describe_inputs(const ModelSpec& spec) {
  const InputSpec& input = spec.input();
  std::string text = fmt::format("{} inputs", input.size);
  if (input.bytes) text += " of bytes";
  if (input.frames > 1) text += fmt::format(" in {} frames", input.frames);
  if (input.frame.size() > 1) text += fmt::format(" shaped [{}]", fmt::join(input.frame, ", "));
  return text;
}

std::string describe_convolutions(const std::vector<Convolution>& convolutions) {
  std::string text;
  for (const auto& [filters, size, stride] : convolutions) {
    text += fmt::format("convolution [{}, {}, {}], ", filters, size, stride);
  }
  return text;
}

std::string describe_member(const MemberSpec& member) {
  if (member.is_plain() && !member.critic_only) return "";
  const std::string name = printable(member.name);
  if (member.critic_only) return fmt::format("'{}' for the critic alone, ", name);
  return fmt::format("an encoder of '{}' shaped [{}] ({}layers [{}]), ", name,
                     fmt::join(member.shape, ", "), describe_convolutions(member.convolutions),
                     fmt::join(member.hidden, ", "));
}

std::string describe_layers(const ModelSpec& spec) {
  if (spec.script.is_python()) return "a PyTorch module";
  if (!spec.script.name.empty()) return "a TorchScript network";
  std::string text = spec.input().standardize_frames ? "standardised frames, " : "";
  text += describe_convolutions(spec.input().convolutions);
  for (const MemberSpec& member : spec.input().members) text += describe_member(member);
  text += fmt::format("{} layers [{}]", name_of(spec.activation), fmt::join(spec.hidden, ", "));
  if (spec.has_layer_norm("actor")) text += " with layer normalisation";
  if (spec.memory == Memory::none) return text;
  return fmt::format("{}, {} of {}", text, spec.memory == Memory::lstm ? "an LSTM" : "a GRU",
                     spec.memory_width);
}

std::string describe_outputs(const ModelSpec& spec) {
  if (spec.heads.size() == 1) {
    return fmt::format("{} {} actions", spec.outputs(),
                       spec.has_one_choice() ? "discrete" : "continuous");
  }
  return fmt::format("choices of [{}] with {} continuous actions",
                     fmt::join(spec.choice_counts(), ", "), spec.gaussians());
}

/// Whether a script is dueling is known only once it has been tried.
Head stated_head(const ModelSpec& spec) {
  const bool is_open = !spec.script.name.empty() && spec.head() == Head::dueling;
  return is_open ? Head::action_values : spec.head();
}

}  // namespace

std::vector<HeadSpec> heads_for(std::span<const int> choices, int continuous) {
  std::vector<HeadSpec> heads;
  for (const int count : choices) heads.push_back({Head::categorical, count});
  if (continuous > 0 || heads.empty()) heads.push_back({Head::gaussian, continuous});
  return heads;
}

std::vector<int> ModelSpec::choice_counts() const {
  std::vector<int> counts;
  for (const auto& [kind, size] : heads) {
    if (distribution_of(kind).is_discrete) counts.push_back(size);
  }
  return counts;
}

int ModelSpec::outputs() const {
  int total = 0;
  for (const HeadSpec& one : heads) total += one.size;
  return total;
}

int ModelSpec::state_size() const {
  if (memory == Memory::none) return 0;
  return memory == Memory::lstm ? 2 * memory_width : memory_width;
}

std::int64_t MemberSpec::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Image MemberSpec::image(int frames) const {
  if (shape.size() == 2) return {frames, shape[0], shape[1]};
  if (channels_last) return {frames * shape.at(2), shape[0], shape[1]};
  return {frames * shape.at(0), shape.at(1), shape.at(2)};
}

bool InputSpec::has_convolutions() const {
  const auto has_any = [](const MemberSpec& member) { return !member.convolutions.empty(); };
  return !convolutions.empty() || std::ranges::any_of(members, has_any);
}

Image InputSpec::image() const {
  if (frame.size() == 2) return {frames, frame[0], frame[1]};
  return {frames * frame.at(0), frame.at(1), frame.at(2)};
}

bool ModelSpec::needs_torch() const {
  if (script.is_python()) return false;
  return !input().convolutions.empty() || !input().members.empty() || memory != Memory::none ||
         shared_critic || !script.empty();
}

std::string_view name_of(Activation activation) {
  constexpr std::array<std::string_view, 3> kNames{"tanh", "relu", "elu"};
  return kNames.at(static_cast<std::size_t>(activation));
}

ModelSpec acting_model(ModelSpec spec) {
  spec.critic = spec.critic && !spec.shared_critic && spec.memory != Memory::none;
  spec.shared_critic = false;
  if (!spec.critic) spec.critic_hidden.reset();
  return spec;
}

bool same_ends(const ModelSpec& one, const ModelSpec& other) {
  const auto ends = [](const ModelSpec& spec) {
    const InputSpec& input = spec.input();
    return std::tuple(input.size, input.bytes, input.frames,
                      input.frame.size() > 1 ? input.frame : Shape(), spec.choice_counts(),
                      spec.gaussians());
  };
  return ends(one) == ends(other);
}

bool same_actor(const ModelSpec& one, const ModelSpec& other) {
  if (!same_ends(one, other) || stated_head(one) != stated_head(other)) return false;
  if (one.script.name.empty() != other.script.name.empty()) return false;
  if (one.has_layer_norm("actor") != other.has_layer_norm("actor")) return false;
  if (one.script.is_python() != other.script.is_python()) return false;
  const auto layers = [](const ModelSpec& spec) {
    return std::tie(spec.input().standardize_frames, spec.input().convolutions,
                    spec.input().members, spec.activation, spec.hidden, spec.memory,
                    spec.memory_width);
  };
  return !one.script.name.empty() || layers(one) == layers(other);
}

std::string describe_spaces(const ModelSpec& spec) {
  return fmt::format("{} and {}", describe_inputs(spec), describe_outputs(spec));
}

std::string describe_actor(const ModelSpec& spec) {
  return fmt::format("{}, {} and {}{}", describe_inputs(spec), describe_layers(spec),
                     describe_outputs(spec), distribution_of(stated_head(spec)).description);
}

}  // namespace rollq
