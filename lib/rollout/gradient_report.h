// The worker's half of A3C (Mnih et al. 2016): the gradient of the loss over one task's rows.
#pragma once

#include <string_view>

#include "lib/model/policy.h"
#include "lib/model/trainer.h"
#include "schema/rollout_generated.h"

namespace rollq {

/// The columns that a worker sends in place of rows.
namespace report {
/// Starts the name of each weight's gradient.
constexpr std::string_view kGradient = "gradient.";
/// Starts the Moments of the observations, unfiltered. They have no width for images.
constexpr std::string_view kObservations = "observations.";
/// f64[1] each. The last is NaN if all targets are equal.
constexpr std::string_view kPolicyLoss = "policy_loss";
constexpr std::string_view kValueLoss = "value_loss";
constexpr std::string_view kEntropy = "entropy";
constexpr std::string_view kExplainedVariance = "explained_variance";
}  // namespace report

/// `rows` are `policy`'s own, and `trainer` is of its model. Throws Error, saying what to change,
/// if the gradient is not finite.
Columns gradient_report(const Columns& rows, const Policy& policy, const wire::LearningT& learning,
                        Trainer& trainer);

/// For a report from another process. Throws FormatError unless it fits `model` and is finite.
void check_gradient_report(const Columns& sent, const ModelSpec& model);

}  // namespace rollq
