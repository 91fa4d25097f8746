// What a trainer asks of its arguments on every back end. Each check throws FormatError.
#pragma once

#include <string>

#include "lib/model/trainer.h"

namespace rollq {

/// Starts the names of the target weights in a saved state.
constexpr std::string_view kTargetPrefix = "target.";

/// kTargetPrefix if `state` has target weights, and else none, so that they start as a copy.
std::string target_prefix_in(const Columns& state);

/// Whether Trainer::input_gradient is for this model.
bool has_input_gradient(const ModelSpec& spec);

void check_target(const ModelSpec& spec);
void check_predictions(const ModelSpec& spec, const Predictions& out);
void check_input_gradient(const ModelSpec& spec, std::span<const float> outputs,
                          std::span<const float> grads);
void check_loss(const ModelSpec& spec, const RowLoss& loss, std::span<const std::uint32_t> rows);

}  // namespace rollq
