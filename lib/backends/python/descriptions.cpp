#include "lib/backends/python/descriptions.h"

#include <array>

#include "lib/core/error.h"

namespace rollq::python {
namespace {

/// In the order of their enumerators.
constexpr std::array kHeadNames{"categorical", "gaussian", "action_values",
                                "dueling",     "squashed", "deterministic"};
constexpr std::array kMemoryNames{"none", "lstm", "gru", "module"};

/// python/rollq_modules/built_in.py makes networks from these members, and would ignore any other.
ModelSpec as_python_knows_it(const ModelSpec& spec) {
  const InputSpec& input = spec.input();
  return {.inputs = {{.size = input.size,
                      .frames = input.frames,
                      .bytes = input.bytes,
                      .frame = input.frame,
                      .convolutions = input.convolutions,
                      .standardize_frames = input.standardize_frames,
                      .members = input.members,
                      .appended = input.appended,
                      .critic_input = input.critic_input}},
          .hidden = spec.hidden,
          .heads = spec.heads,
          .activation = spec.activation,
          .critic = spec.critic,
          .shared_critic = spec.shared_critic,
          .memory = spec.memory,
          .memory_width = spec.memory_width,
          .sequence = spec.sequence,
          .script = spec.script,
          .script_weights = spec.script_weights,
          .critic_hidden = spec.critic_hidden,
          .layer_norm = spec.layer_norm};
}

/// `image` is what they take, if there are any.
Json convolutions_json(const std::vector<Convolution>& convolutions, const Image& image) {
  Json strides = Json::array();
  for (const Convolution& one : convolutions) strides.push_back(one.stride);
  return {{"strides", strides}, {"image", Shape{image.channels, image.height, image.width}}};
}

Json member_json(const MemberSpec& member, int frames) {
  Json json = convolutions_json(member.convolutions,
                                member.convolutions.empty() ? Image() : member.image(frames));
  json.update({{"size", member.size()},
               {"channels_last", member.channels_last},
               {"pixels", member.pixels},
               {"critic_only", member.critic_only},
               {"is_plain", member.is_plain()},
               {"depth", member.hidden.size()}});
  return json;
}

Json layers_json(const ModelSpec& spec) {
  const bool has_own_layers = spec.script.empty() || (spec.critic && !spec.shared_critic);
  if (has_own_layers && as_python_knows_it(spec) != spec) {
    throw InputError(
        "Python code cannot train a built-in network with these keys of [model]; write the "
        "network as a module");
  }
  const InputSpec& input = spec.input();
  Json layers{{"activation", name_of(spec.activation)},
              {"memory", kMemoryNames.at(static_cast<std::size_t>(spec.memory))},
              {"standardize_frames", input.standardize_frames},
              {"members", Json::array()},
              {"layout", Json::object()}};
  for (const char* network : {"actor", "critic"}) {
    layers["depth"][network] = spec.hidden_of(network).size();
    layers["layer_norm"][network] = spec.has_layer_norm(network);
  }
  layers.update(
      convolutions_json(input.convolutions, input.convolutions.empty() ? Image() : input.image()));
  for (const MemberSpec& member : input.members) {
    layers["members"].push_back(member_json(member, input.frames));
  }
  for (const auto& [name, shape] : weight_layout(spec)) layers["layout"][name] = shape;
  return layers;
}

}  // namespace

Json code_json(const Script& script) {
  if (!script.is_python()) return {};
  Json code = Json::parse(script.call, nullptr, /*allow_exceptions=*/false);
  if (!code.is_object()) throw FormatError("the description of a module is damaged");
  code["target"] = script.name;
  return code;
}

Json model_json(const ModelSpec& spec, const Script& code) {
  Json model{{"module", code_json(spec.script)},
             {"space", code_json(code).at("space")},
             {"size", spec.input().size},
             {"frames", spec.input().frames},
             {"bytes", spec.input().bytes},
             {"head", kHeadNames.at(static_cast<std::size_t>(spec.head()))},
             {"has_target", spec.distribution().has_target},
             {"choices", spec.choice_counts()},
             {"outputs", spec.score_size()},
             {"last_width", spec.last_width()},
             {"log_std_size", spec.log_std_size()},
             {"critic", spec.critic},
             {"shared_critic", spec.shared_critic},
             {"memory_size", spec.memory_size()},
             {"sequence", spec.sequence}};
  model.update(layers_json(spec));
  return model;
}

Json opening(const char* kind, const ModelSpec& spec, const BackendChoice& choice,
             const Script& code) {
  const Json own = code_json(code);
  return {{"kind", kind},
          {"model", model_json(spec, code)},
          {"gpu", choice.gpu},
          {"tf32", choice.precision != Precision::float32},
          {"seed", own.at("seed")},
          {"threads", std::min(choice.threads, own.at("threads").get<int>())}};
}

Json adam_json(const AdamStep& step) {
  return {{"lr", step.lr},
          {"critic_lr", step.of_critic().lr},
          {"max_gradient_norm", step.max_gradient_norm},
          {"beta1", step.beta1},
          {"beta2", step.beta2},
          {"epsilon", step.epsilon},
          {"weight_decay", step.weight_decay}};
}

Metrics metrics_in(const Columns& arrays) {
  Metrics metrics;
  for (const auto& [name, column] : arrays) metrics[name] = column.as<double>().front();
  return metrics;
}

}  // namespace rollq::python
