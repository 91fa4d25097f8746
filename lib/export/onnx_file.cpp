// One step of a greedy Actor, with the filter before it and the scaling after it.
#include <fmt/format.h>

#include <limits>

#include "lib/backends/python/models.h"
#include "lib/core/error.h"
#include "lib/export/export.h"
#include "lib/export/onnx_graph.h"
#include "lib/model/policy.h"
#include "lib/model/staged.h"

namespace rollq {
namespace {

class PolicyGraph {
 public:
  explicit PolicyGraph(const SeatedPolicy& seated)
      : seated_(seated), model_(seated.policy.model), space_(seated.seat.action) {}

  Bytes file() && {
    Value x = model_.script.is_python() ? users_module() : built_in_network();
    if (model_.head() == Head::dueling) x = dueling(x);

    add_action(x);
    graph_.output("scores", scores(x), OnnxType::f32, {model_.score_size()});
    if (model_.memory != Memory::none) {
      graph_.output("next_state", next_state_, OnnxType::f32, {model_.state_size()});
    }
    return graph_.model(seated_.notes);
  }

 private:
  using Value = OnnxGraph::Value;

  Value add(const Value& a, const Value& b) { return graph_.node("Add", {a, b}); }
  Value subtract(const Value& a, const Value& b) { return graph_.node("Sub", {a, b}); }
  Value multiply(const Value& a, const Value& b) { return graph_.node("Mul", {a, b}); }
  Value divide(const Value& a, const Value& b) { return graph_.node("Div", {a, b}); }
  Value sigmoid(const Value& x) { return graph_.node("Sigmoid", {x}); }
  Value tanh(const Value& x) { return graph_.node("Tanh", {x}); }
  Value joined(const std::vector<Value>& parts) {
    return graph_.node("Concat", parts, {{"axis", 1}});
  }
  Value floats(const std::vector<float>& values, const std::string& name) {
    return graph_.constant(Column::of(values), name);
  }
  Value weight(const std::string& name) {
    return graph_.constant(seated_.policy.weights.at("actor." + name), "actor." + name);
  }

  Value linear(const std::string& layer, const Value& x) {
    return graph_.node("Gemm", {x, weight(layer + ".weight"), weight(layer + ".bias")},
                       {{"transB", 1}});
  }

  /// The operator's default epsilon is kLayerNormEpsilon.
  Value normalized(const Value& x, int width) {
    return graph_.node("LayerNormalization", {x, floats(std::vector<float>(width, 1), "")});
  }

  Value activated(const Value& x) {
    if (model_.activation == Activation::tanh) return tanh(x);
    return graph_.node(model_.activation == Activation::relu ? "Relu" : "Elu", {x});
  }

  void add_mask() {
    if (seated_.seat.masked) mask_ = graph_.input("mask", OnnxType::boolean, {model_.mask_size()});
  }

  Value built_in_network() {
    Value x = model_.input().members.empty() ? encoded_row() : encoded_members();
    add_mask();
    for (std::size_t i = 0; i < model_.hidden.size(); ++i) {
      x = linear(std::to_string(i), x);
      x = activated(model_.has_layer_norm("actor") ? normalized(x, model_.hidden[i]) : x);
    }
    if (model_.memory != Memory::none) x = remembered(x);
    return linear(std::to_string(model_.hidden.size()), x);
  }

  Value users_module() {
    const ObservationFilter& filter = seated_.policy.filter;
    const Value raw = flat_input("observation", seated_.observation_shape(), model_.input().bytes);
    Value rows = filtered(raw, filter, "filter");
    if (!filter.skipped.empty()) {
      const Value pixels = floats({filter.skipped.begin(), filter.skipped.end()}, "filter.skipped");
      rows = add(rows, multiply(subtract(raw, rows), pixels));
    }
    add_mask();
    python::OnnxPlace place{{rows}, {"module_outputs"}, kOperatorSet};
    if (model_.memory != Memory::none) {
      place.inputs.push_back(graph_.input("state", OnnxType::f32, {model_.state_size()}));
      place.outputs.push_back(next_state_ = "module_state");
    }
    graph_.splice(python::module_onnx(model_, seated_.policy.weights, place));
    return place.outputs.front();
  }

  Value filtered(const Value& raw, const ObservationFilter& filter, const std::string& name) {
    if (filter.mean.empty()) return raw;
    const Value centred = subtract(raw, floats(filter.mean, name + ".mean"));
    return graph_.node("Clip", {multiply(centred, floats(filter.scale, name + ".scale")),
                                graph_.number(-filter.limit), graph_.number(filter.limit)});
  }

  Value in_units(const Value& x, bool is_bytes) {
    return is_bytes ? multiply(x, graph_.number(kByteScale)) : x;
  }

  Value reshaped(const Value& x, const Shape& shape) {
    return graph_.node("Reshape", {x, graph_.constant(Column::of(shape))});
  }

  Value flat_input(const std::string& name, const Shape& shape, bool is_bytes) {
    const Value x = graph_.input(name, is_bytes ? OnnxType::u8 : OnnxType::f32, shape);
    return graph_.node("Flatten", {is_bytes ? graph_.to_floats(x) : x});
  }

  Value encoded_row() {
    const InputSpec& input = model_.input();
    const Value x = filtered(flat_input("observation", seated_.observation_shape(), input.bytes),
                             seated_.policy.filter, "filter");
    if (input.convolutions.empty()) return in_units(x, input.bytes);
    return convolved(x, input.image(), input.bytes, input.convolutions, "");
  }

  /// The plain members are one input, and each of the others is an input of its own.
  Value encoded_members() {
    const InputSpec& input = model_.input();
    std::vector<Value> parts;
    if (const std::int64_t size = plain_inputs(input); size > 0) {
      parts.push_back(filtered(flat_input("observation", {size}, /*is_bytes=*/false),
                               filter_of_members(seated_.policy, is_plain_for_actor), "filter"));
    }
    for (std::size_t k = 0; k < input.members.size(); ++k) {
      const MemberSpec& member = input.members[k];
      if (member.critic_only || member.is_plain()) continue;
      parts.push_back(encoded(member, fmt::format("encoder.{}.", k)));
    }
    return joined(parts);
  }

  Value encoded(const MemberSpec& member, const std::string& prefix) {
    const int frames = model_.input().frames;
    Shape shape = member.shape;
    if (frames > 1) shape.insert(shape.begin(), frames);
    Value x = flat_input("observation." + member.name, shape, member.pixels);
    if (!member.pixels) {
      const auto is_own = [&](const MemberSpec& one) { return &one == &member; };
      x = filtered(x, filter_of_members(seated_.policy, is_own), prefix + "filter");
    }
    if (member.convolutions.empty()) {
      x = in_units(x, member.pixels);
    } else {
      if (member.channels_last) {
        x = reshaped(x, {-1, member.shape.at(0) * member.shape.at(1), member.image(1).channels});
        x = graph_.node("Transpose", {x}, {{"perm", Shape{0, 2, 1}}});
      }
      x = convolved(x, member.image(frames), member.pixels, member.convolutions, prefix);
    }
    for (std::size_t i = 0; i < member.hidden.size(); ++i) {
      x = activated(linear(fmt::format("{}{}", prefix, i), x));
    }
    return x;
  }

  /// Bytes are not scaled first: their sums are then exact, and the scale would cancel anyway.
  Value standardized(const Value& frames, bool is_bytes) {
    const auto mean = [&](const Value& x) {
      return graph_.node("ReduceMean", {x}, {{"axes", Shape{2, 3}}});
    };
    const Value centred = subtract(frames, mean(frames));
    const Value variance = mean(multiply(centred, centred));
    const Value least = graph_.number(is_bytes ? 1 : kByteScale * kByteScale);
    return divide(centred, graph_.node("Sqrt", {add(variance, least)}));
  }

  Value convolved(const Value& flat, const Image& image, bool is_bytes,
                  const std::vector<Convolution>& convolutions, const std::string& prefix) {
    Value x = reshaped(flat, {-1, image.channels, image.height, image.width});
    x = model_.input().standardize_frames ? standardized(x, is_bytes) : in_units(x, is_bytes);
    for (std::size_t i = 0; i < convolutions.size(); ++i) {
      const auto [filters, size, stride] = convolutions[i];
      const Value kernels = weight(fmt::format("{}conv.{}.weight", prefix, i));
      const Value biases = weight(fmt::format("{}conv.{}.bias", prefix, i));
      x = activated(
          graph_.node("Conv", {x, kernels, biases},
                      {{"kernel_shape", Shape{size, size}}, {"strides", Shape{stride, stride}}}));
    }
    return graph_.node("Flatten", {graph_.node("Transpose", {x}, {{"perm", Shape{0, 2, 3, 1}}})});
  }

  /// Gate by gate, since a single step gains nothing from the LSTM and GRU operators, which fewer
  /// runtimes have.
  Value remembered(const Value& x) {
    const Value state = graph_.input("state", OnnxType::f32, {model_.state_size()});
    const auto part = [&](const Value& whole, int index) {
      return graph_.slice(whole, index * model_.memory_width, model_.memory_width);
    };
    const Value given = linear("memory.input", x);
    const Value kept = linear("memory.state", part(state, 0));
    const Value gates = add(given, kept);
    if (model_.memory == Memory::gru) {
      const Value reset = sigmoid(part(gates, 0));
      const Value fresh = tanh(add(part(given, 2), multiply(reset, part(kept, 2))));
      next_state_ = add(fresh, multiply(sigmoid(part(gates, 1)), subtract(state, fresh)));
      return next_state_;
    }
    const Value cell = add(multiply(sigmoid(part(gates, 1)), part(state, 1)),
                           multiply(sigmoid(part(gates, 0)), tanh(part(gates, 2))));
    Value hidden = multiply(sigmoid(part(gates, 3)), tanh(cell));
    next_state_ = joined({hidden, cell});
    return hidden;
  }

  Value dueling(const Value& last_layer) {
    const Value advantages = graph_.slice(last_layer, 0, model_.outputs());
    const auto row_mean = [&](const Value& x) {
      return graph_.node("ReduceMean", {x}, {{"axes", Shape{1}}});
    };
    const Value allowed = mask_.empty() ? "" : graph_.to_floats(mask_);
    const Value mean = mask_.empty()
                           ? row_mean(advantages)
                           : divide(row_mean(multiply(advantages, allowed)), row_mean(allowed));
    return add(advantages, subtract(graph_.slice(last_layer, model_.outputs(), 1), mean));
  }

  /// The outputs that are logits, with `forbidden` where the mask says so.
  Value masked_logits(const Value& outputs, float forbidden) {
    Value logits = graph_.slice(outputs, 0, model_.mask_size());
    if (mask_.empty()) return logits;
    return graph_.node("Where", {mask_, logits, graph_.number(forbidden)});
  }

  Value means(const Value& outputs) {
    return graph_.slice(outputs, model_.mask_size(), model_.gaussians());
  }

  Value scores(const Value& outputs) {
    if (mask_.empty()) return outputs;
    const Value logits = masked_logits(outputs, kMaskedLogit);
    return model_.gaussians() == 0 ? logits : joined({logits, means(outputs)});
  }

  Value scaled(const Value& drawn) {
    const ActionScale scale(space_);
    const Value stretched = add(multiply(drawn, floats(scale.reach, "action.reach")),
                                floats(scale.centre, "action.centre"));
    const Value above = graph_.node("Max", {stretched, floats(space_.low, "action.low")});
    return graph_.node("Min", {above, floats(space_.high, "action.high")});
  }

  void add_action(const Value& outputs) {
    constexpr float kNever = -std::numeric_limits<float>::infinity();
    const Value logits = model_.mask_size() == 0 ? "" : masked_logits(outputs, kNever);
    if (model_.has_one_choice()) {
      const Value choice = graph_.node("ArgMax", {logits}, {{"axis", 1}, {"keepdims", 0}});
      graph_.output("action", choice, OnnxType::i64, {});
      return;
    }
    std::vector<Value> parts;
    for (int first = 0; const int choices : model_.choice_counts()) {
      const Value own = graph_.slice(logits, first, choices);
      parts.push_back(graph_.to_floats(graph_.node("ArgMax", {own}, {{"axis", 1}})));
      first += choices;
    }
    if (model_.gaussians() > 0) {
      const Value mean = means(outputs);
      parts.push_back(scaled(model_.distribution().is_tanh ? tanh(mean) : mean));
    }
    graph_.output("action", joined(parts), OnnxType::f32, {model_.action_size()});
  }

  const SeatedPolicy& seated_;
  const ModelSpec& model_;
  const FlatSpace& space_;
  OnnxGraph graph_;
  /// Each is empty if the policy has none.
  Value mask_;
  Value next_state_;
};

}  // namespace

Bytes onnx_file(const SeatedPolicy& seated) {
  if (const Script& script = seated.policy.model.script; !script.empty() && !script.is_python()) {
    throw InputError(fmt::format(
        "--onnx takes only built-in models, and this one is the TorchScript file {}. Write its "
        "weights with --safetensors, load them into your module, and export that with torch.onnx",
        script.name));
  }
  return PolicyGraph(seated).file();
}

}  // namespace rollq
