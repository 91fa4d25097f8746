// The columns that a trainer reads. n counts decisions, and k the rows after them that have no
// action, of which only the value is asked.
#pragma once

#include <array>
#include <string_view>

#include "lib/model/model_spec.h"

namespace rollq {

namespace staged {
/// f32[n + k, inputs], filtered. For a model of bytes, u8[any, inputs / frames]: single frames.
constexpr std::string_view kObservation = "observation";
/// For a model of bytes, and staged with them: i32[n + k, frames], the frames of each observation.
constexpr std::string_view kFrames = "frames";
/// i32[n] for a categorical head, else f32[n, action_size].
constexpr std::string_view kAction = "action";
/// u8[n or more, mask_size], staged with the actions or the observations if actions are masked.
constexpr std::string_view kMask = "mask";
/// For a model with memory, i32[s, 3]: each sequence's first row, its number of rows, and the row
/// among the k that follows it, or -1. In their order they hold each of the n rows once.
constexpr std::string_view kSequence = "sequence";
/// f32[s, memory_size], before each sequence.
constexpr std::string_view kMemory = "memory";
/// f32[n] each: the terms of PolicyGradientLoss, where the target is needed only with a critic.
/// TemporalDifferenceLoss reads the last two.
constexpr std::string_view kProximalLogProb = "proximal_log_prob";
constexpr std::string_view kAdvantage = "advantage";
constexpr std::string_view kWeight = "weight";
constexpr std::string_view kValueTarget = "value_target";
/// f32[n], for PolicyGradientLoss::value_clip.
constexpr std::string_view kProximalValue = "proximal_value";
/// f32[n, last_width], for BackwardLoss.
constexpr std::string_view kGradOutput = "grad_output";

inline constexpr std::array kNames{kObservation, kFrames,      kAction,          kMask,
                                   kSequence,    kMemory,      kProximalLogProb, kAdvantage,
                                   kWeight,      kValueTarget, kGradOutput,      kProximalValue};

/// Starts the name of any column of n rows that only a user's loss reads.
constexpr std::string_view kUserPrefix = "own.";
}  // namespace staged

/// A row of staged::kSequence.
struct Sequence {
  std::int32_t first = 0;
  std::int32_t rows = 0;
  std::int32_t final_row = -1;
};

/// The logit of a choice that is not allowed. It is finite, so that its probability of 0 times it
/// is 0.
constexpr float kMaskedLogit = -1e9F;

constexpr float kByteScale = 1.0F / 255;

/// Throws FormatError unless each column named above that `batch` has fits the model.
void check_staged(const ModelSpec& spec, const Columns& batch);

std::vector<Sequence> sequences_in(const Column& column);

/// Writes the floats that a network sees of `bytes`.
void scale_bytes(ByteView bytes, float* scaled);

/// f32[rows of `index`, all elements]: the rows of `frames` that each row of `index` names, side by
/// side. Bytes are scaled.
Column stacked_frames(const Column& frames, const Column& index);

}  // namespace rollq
