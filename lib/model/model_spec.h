// The shape of a model, and the names of its weights on every back end.
//
// An observation passes through the convolutions, the hidden layers, the memory and a last layer.
//
//   actor.conv.<i>.weight      f32[filters, channels, size, size]; the result is flattened by rows,
//   actor.conv.<i>.bias        f32[filters]                        columns and then filters
//   actor.encoder.<k>.conv.<i>.*, actor.encoder.<k>.<i>.*   the layers of the k-th member's encoder
//   actor.<i>.weight           f32[out, in]    layers count from 0; the last has no activation
//   actor.<i>.bias             f32[out]
//   actor.memory.input.weight, .input.bias, .state.weight, .state.bias   as in torch.nn.LSTM or GRU
//   actor.file.<name>          a user's parameters, in place of all the above; in Python, buffers
//   too actor.log_std              f32[gaussians]  the same in every state; a squashed head has
//   none critic.*                   a network like the actor's with one output, or its last layer
//   alone
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/core/columns.h"
#include "lib/model/distribution.h"

namespace rollq {

enum class Activation : std::uint8_t { tanh, relu, elu };

/// `module` is whatever state a user's module passes on.
enum class Memory : std::uint8_t { none, lstm, gru, module };

/// The networks whose hidden layers' sums get mean 0 and variance 1 in each row, before the
/// activation (Ba et al. 2016). It has no gains or offsets, and so no weights.
enum class LayerNorm : std::uint8_t { none, critic, all };

/// It is added to the variance, as in torch.nn.LayerNorm.
constexpr float kLayerNormEpsilon = 1e-5F;

/// How weights are drawn. `automatic` is `gaussian` for a stochastic policy, and else `uniform`.
enum class Initialization : std::uint8_t { automatic, gaussian, orthogonal, uniform };

/// Square, and without padding.
struct Convolution {
  int filters = 0;
  int size = 0;
  int stride = 0;

  bool operator==(const Convolution&) const = default;
};

struct WeightLayout {
  std::string name;
  Shape shape;

  bool operator==(const WeightLayout&) const = default;
};

/// A user's code: a file of TorchScript, as an archive or as text, or a sealed bundle of Python.
struct Script {
  /// What errors call it. For Python it is "file.py:name", from where the bundle starts.
  std::string name;
  Column content;
  /// Only for Python: a JSON object with its `params`, the observation `space`, a `seed`, and the
  /// most `threads` that may train it.
  std::string call;

  bool is_python() const { return !call.empty(); }
  bool empty() const { return content.size() == 0; }
  bool operator==(const Script&) const = default;
};

/// Frames as a convolution sees them, stacked along their channels.
struct Image {
  std::int64_t channels = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
};

/// Neighbouring elements of each frame of a row: a member of a Dict or Tuple, or several plain
/// ones.
struct MemberSpec {
  /// Its path, such as "sensors.camera".
  std::string name;
  /// As it was declared, and as it lies in the row.
  Shape shape;
  bool channels_last = false;
  /// True for an image: the network sees it divided by 255, and a filter leaves it alone.
  bool pixels = false;
  bool critic_only = false;
  /// Its encoder.
  std::vector<Convolution> convolutions;
  std::vector<int> hidden;

  std::int64_t size() const;
  /// Needs a shape of two or three dimensions.
  Image image(int frames) const;
  bool has_encoder() const { return !convolutions.empty() || !hidden.empty(); }
  /// True if the first hidden layer takes its numbers as they are.
  bool is_plain() const { return !pixels && !has_encoder(); }
  /// `network` is "actor" or "critic".
  bool is_seen_by(std::string_view network) const { return !critic_only || network == "critic"; }

  bool operator==(const MemberSpec&) const = default;
};

/// An observation as one row, and the encoders that it passes through.
struct InputSpec {
  /// The number of its elements, with all its frames.
  int size = 0;
  /// It is this many frames, the oldest first.
  int frames = 1;
  /// True if it is u8, which the network sees divided by 255.
  bool bytes = false;
  /// The shape of one frame, where convolutions or a script need it.
  Shape frame;
  std::vector<Convolution> convolutions;
  /// Before the convolutions, each channel of each frame gets mean 0 and standard deviation 1.
  bool standardize_frames = false;
  /// They fill a frame of floats, in place of `convolutions`. The first hidden layer takes the
  /// plain ones frame after frame, then what each of the others gives, and then the appended
  /// elements.
  std::vector<MemberSpec> members;
  /// With members: the last elements of a row, which are in no frame, such as a critic's action.
  int appended = 0;
  /// The member of a Dict that only the critic sees.
  std::string critic_input;

  bool has_convolutions() const;

  /// Needs a frame of [height, width] or [channels, height, width].
  Image image() const;

  bool operator==(const InputSpec&) const = default;
};

/// One part of an action.
struct HeadSpec {
  Head kind = Head::categorical;
  /// The number of its choices, or of its continuous elements.
  int size = 0;

  bool operator==(const HeadSpec&) const = default;
};

/// The heads of a stochastic policy over so many choices in each discrete part, and then so many
/// continuous elements.
std::vector<HeadSpec> heads_for(std::span<const int> choices, int continuous);

struct ModelSpec {
  /// Jobs make one input, since an observation's members reach a model as one row.
  std::vector<InputSpec> inputs = std::vector<InputSpec>(1);
  /// Empty for a linear model.
  std::vector<int> hidden;
  /// One head, or several categorical ones of which the last may be Gaussian instead.
  std::vector<HeadSpec> heads = std::vector<HeadSpec>(1);
  Activation activation = Activation::tanh;
  bool critic = false;
  /// The critic is one more output of the actor's network.
  bool shared_critic = false;

  Memory memory = Memory::none;
  int memory_width = 0;
  /// A model with memory learns from runs of up to this many rows of a segment.
  int sequence = 0;

  /// The actor, if it is a user's. Its weights are known once it has been tried.
  Script script;
  std::vector<WeightLayout> script_weights;

  /// The hidden layers of a critic of its own, unless they are those of the actor.
  std::optional<std::vector<int>> critic_hidden;
  LayerNorm layer_norm = LayerNorm::none;

  /// For these two, `network` is "actor" or "critic".
  bool has_layer_norm(std::string_view network) const {
    return layer_norm == LayerNorm::all || (layer_norm == LayerNorm::critic && network == "critic");
  }
  const std::vector<int>& hidden_of(std::string_view network) const {
    return network == "critic" && critic_hidden ? *critic_hidden : hidden;
  }

  InputSpec& input() { return inputs.front(); }
  const InputSpec& input() const { return inputs.front(); }

  /// The kind of the last head, which is the only one unless an action has several parts.
  Head& head() { return heads.back().kind; }
  Head head() const { return heads.back().kind; }
  const Distribution& distribution() const { return distribution_of(head()); }

  /// True if an action is one i32. Any other is action_size floats.
  bool has_one_choice() const { return heads.size() == 1 && distribution().is_discrete; }
  bool has_action_values() const {
    return head() == Head::action_values || head() == Head::dueling;
  }

  /// The discrete heads of an action that has several parts.
  std::span<const HeadSpec> parts() const {
    return std::span(heads).first(heads.size() == 1 || gaussians() > 0 ? heads.size() - 1
                                                                       : heads.size());
  }
  /// The number of choices in each discrete head.
  std::vector<int> choice_counts() const;

  /// All choices, and then the continuous elements.
  int outputs() const;
  int gaussians() const { return distribution().is_discrete ? 0 : heads.back().size; }
  int mask_size() const { return outputs() - gaussians(); }
  /// The floats in an action; 0 if it is one i32.
  int action_size() const { return static_cast<int>(parts().size()) + gaussians(); }
  /// The numbers in one row of scores: see scores.h.
  int score_size() const { return outputs() * distribution().scores_each; }
  /// The numbers that the actor's last layer gives.
  int last_width() const { return score_size() + (head() == Head::dueling ? 1 : 0); }
  /// The elements of actor.log_std.
  int log_std_size() const { return distribution().has_log_std ? gaussians() : 0; }

  /// Floats of state that one network carries from step to step.
  int state_size() const;
  /// The actor's state, then that of a separate critic.
  int memory_size() const { return state_size() * (critic && !shared_critic ? 2 : 1); }

  /// Whether it is for LibTorch: more than the fused back end can run, and no Python module.
  bool needs_torch() const;

  bool operator==(const ModelSpec&) const = default;
};

std::string_view name_of(Activation activation);

/// What a worker needs of a model: no critic, unless that has a memory of its own to carry along.
ModelSpec acting_model(ModelSpec spec);

/// Whether they take the same observations and give the same actions.
bool same_ends(const ModelSpec& one, const ModelSpec& other);

/// Whether two built-in actors can use each other's weights.
bool same_actor(const ModelSpec& one, const ModelSpec& other);

/// For example "4 inputs, tanh layers [64, 64] and 2 discrete actions".
std::string describe_actor(const ModelSpec& spec);

/// For example "4 inputs and 2 discrete actions".
std::string describe_spaces(const ModelSpec& spec);

/// Every weight of the model. Throws InputError if the convolutions do not fit the frames.
std::vector<WeightLayout> weight_layout(const ModelSpec& spec);

/// Weights to start from, a function of the arguments alone. Those of a script are zero.
Columns initial_weights(const ModelSpec& spec, std::uint64_t seed, float log_std = 0,
                        Initialization initialization = Initialization::automatic);

}  // namespace rollq
