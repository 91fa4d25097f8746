// A model that chooses actions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "lib/core/columns.h"
#include "lib/core/random.h"
#include "lib/model/model_spec.h"

namespace rollq {

struct ActorInput {
  /// [rows, inputs], already filtered.
  std::span<const float> observations;
  /// One stream for each row, which is advanced. Empty to take the most likely action.
  std::span<RandomStream> random;
  /// [rows, inputs], in place of `observations` if the model takes bytes.
  ByteView bytes;
  /// [rows, mask_size], with 0 for a choice that is not allowed. Empty if all are.
  ByteView masks;
  /// [rows, memory_size]: zeros in an episode's first step, and then what the last step gave.
  std::span<const float> memory;
  /// For a head that has no log-probabilities to learn from: the share of actions that are drawn
  /// uniformly at random from those allowed. It counts only where there are random streams.
  float exploration = 0;
};

struct ActorOutput {
  /// [rows], for a categorical head.
  std::span<std::int32_t> choices;
  /// [rows, action_size], for other heads: each part's choice, then the Gaussians as drawn, neither
  /// clipped nor scaled. Those of a squashed head are in [-1, 1].
  std::span<float> values;
  /// [rows], of the action given. With exploration it is that of the whole mixture, and for the
  /// best of action values without random streams it is 0.
  std::span<float> log_probs;
  /// [rows, memory_size]. It may be the input's.
  std::span<float> memory;
  /// [rows, score_size], as scores.h has them. Empty if they are not wanted.
  std::span<float> scores;
};

/// A network's pass over some rows, which its device may still be working on.
class StartedPass {
 public:
  virtual ~StartedPass() = default;

  /// Waits for it, and does the rest of Actor::act. `in` is what it was started with.
  virtual void finish(const ActorInput& in, const ActorOutput& out) = 0;
};

/// One thread uses an actor at a time, and it starts none of its own.
class Actor {
 public:
  virtual ~Actor() = default;

  /// Copies the actor's weights and ignores others. Throws FormatError if one is missing or of
  /// another shape.
  virtual void load(const Columns& weights) = 0;

  /// Any number of rows. The same call always gives the same bits. Throws Error if a mask allows
  /// nothing.
  virtual void act(const ActorInput& in, const ActorOutput& out) = 0;

  /// Begins act for at least one row, and changes nothing. Several passes may be under way, and one
  /// may be dropped. Null if this actor can only act.
  virtual std::unique_ptr<StartedPass> start(const ActorInput& /*in*/, std::size_t /*rows*/) {
    return nullptr;
  }
};

/// The last step of act on every back end. `outputs` is the network's, [rows, last_width], and
/// is overwritten; `log_std` is the weight of that name.
void choose_actions(const ModelSpec& spec, std::span<float> outputs, std::span<const float> log_std,
                    const ActorInput& in, const ActorOutput& out);

}  // namespace rollq
