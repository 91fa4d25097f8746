// The shape of a model, and the names of its weights on every back end.
//
// An observation passes through the convolutions, the hidden layers, the memory and a last layer.
//
//   actor.conv.<i>.weight      f32[filters, channels, size, size]; the result is flattened by rows,
//   actor.conv.<i>.bias        f32[filters]                        columns and then filters
//   actor.<i>.weight           f32[out, in]    layers count from 0; the last has no activation
//   actor.<i>.bias             f32[out]
//   actor.memory.input.weight, .input.bias, .state.weight, .state.bias   as in torch.nn.LSTM or GRU
//   actor.file.<name>          a TorchScript model's parameters, in place of all the above
//   actor.log_std              f32[gaussians]  the same in every state; a squashed head has none
//   critic.*                   a network like the actor's with one output, or its last layer alone
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/core/columns.h"

namespace rollq {

enum class Activation : std::uint8_t { tanh, relu, elu };

/// The actor's outputs are the logits of a choice, the means of independent Gaussians, or the
/// logits of several choices followed by such means.
enum class Head : std::uint8_t { categorical, gaussian, composite };

/// How the last layer's numbers become an action.
enum class Readout : std::uint8_t {
  /// As Head says.
  distribution,
  /// For a categorical head: the value of each choice.
  action_values,
  /// The same from each choice's advantage A and then one more output V, as V + A - the mean of A
  /// over the allowed choices (Wang et al. 2016).
  dueling,
  /// For a Gaussian head: the means and then their log deviations. See squashed.h.
  squashed,
};

enum class Memory : std::uint8_t { none, lstm, gru };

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

/// A user's file of TorchScript, as an archive or as text.
struct Script {
  /// What errors call it.
  std::string name;
  Column content;

  bool empty() const { return content.size() == 0; }
  bool operator==(const Script&) const = default;
};

/// Frames as a convolution sees them, stacked along their channels.
struct Image {
  std::int64_t channels = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
};

struct ModelSpec {
  /// Elements in an observation, with all its frames.
  int inputs = 0;
  /// Empty for a linear model.
  std::vector<int> hidden;
  int outputs = 0;
  Activation activation = Activation::tanh;
  Head head = Head::categorical;
  bool critic = false;
  /// The critic is one more output of the actor's network.
  bool shared_critic = false;
  /// A composite head's number of choices in each discrete part.
  std::vector<int> parts;

  /// An observation is this many frames, the oldest first.
  int frames = 1;
  /// Observations are u8, and the network sees them divided by 255.
  bool bytes = false;
  /// The shape of one frame, where convolutions or a script need it.
  Shape frame;
  std::vector<Convolution> convolutions;
  /// Before them, each channel of each frame is brought to mean 0 and standard deviation 1.
  bool standardize_frames = false;

  Memory memory = Memory::none;
  int memory_width = 0;
  /// A model with memory learns from runs of up to this many rows of a segment.
  int sequence = 0;

  /// The actor, if it is a user's. Its weights are known once LibTorch has read it.
  Script script;
  std::vector<WeightLayout> script_weights;

  Readout readout = Readout::distribution;

  bool has_action_values() const {
    return readout == Readout::action_values || readout == Readout::dueling;
  }
  /// The numbers that the actor's last layer gives.
  int last_width() const { return readout == Readout::dueling ? outputs + 1 : score_size(); }
  /// The numbers in one row of scores: see scores.h.
  int score_size() const { return readout == Readout::squashed ? 2 * outputs : outputs; }
  /// The elements of actor.log_std.
  int log_std_size() const { return readout == Readout::squashed ? 0 : gaussians(); }

  /// The outputs that are logits, and so the elements of a mask.
  int mask_size() const;
  /// The outputs that are means.
  int gaussians() const { return outputs - mask_size(); }
  /// Floats in an action; 0 for a categorical head, whose action is one i32.
  int action_size() const { return static_cast<int>(parts.size()) + gaussians(); }

  /// Floats of state that one network carries from step to step.
  int state_size() const;
  /// The actor's state, then that of a separate critic.
  int memory_size() const { return state_size() * (critic && !shared_critic ? 2 : 1); }

  /// Needs a frame of [height, width] or [channels, height, width].
  Image image() const;

  /// Whether it is more than the fused back end can run.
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
Columns initial_weights(const ModelSpec& spec, std::uint64_t seed, float log_std = 0);

}  // namespace rollq
