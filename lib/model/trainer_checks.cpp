#include "lib/model/trainer_checks.h"

#include <fmt/format.h>

#include "lib/core/error.h"

namespace rollq {
namespace {

void require_model(bool suits, std::string_view what, const ModelSpec& spec) {
  if (suits) return;
  throw FormatError(fmt::format("{} cannot be had of a model with {}{}", what, describe_actor(spec),
                                spec.critic ? " and a critic" : ""));
}

void require_room(std::size_t room, std::size_t needed, std::string_view what) {
  if (room == needed) return;
  throw FormatError(fmt::format("there are {} {}, and room for {}", needed, what, room));
}

/// One network, whose rows do not depend on one another.
bool is_lone_network(const ModelSpec& spec) { return spec.memory == Memory::none && !spec.critic; }

}  // namespace

std::string target_prefix_in(const Columns& state) {
  return std::string(state.under(kTargetPrefix).empty() ? "" : kTargetPrefix);
}

bool has_input_gradient(const ModelSpec& spec) {
  return spec.last_width() == 1 && !spec.input().bytes &&
         (!spec.needs_torch() || !spec.input().members.empty());
}

void check_target(const ModelSpec& spec) {
  require_model(spec.distribution().has_target, "target weights", spec);
}

void check_predictions(const ModelSpec& spec, const Predictions& out) {
  if (!out.values.empty() && !spec.critic) {
    throw FormatError("values were asked of a model that has no critic");
  }
  require_model(out.log_probs.empty() || spec.distribution().has_log_probs, "log-probabilities",
                spec);
  if (out.weights == WeightSet::target) check_target(spec);
  require_room(out.scores.size(), out.scores.size() / spec.score_size() * spec.score_size(),
               "scores");
}

void check_input_gradient(const ModelSpec& spec, std::span<const float> outputs,
                          std::span<const float> grads) {
  require_model(has_input_gradient(spec), "derivatives by the inputs", spec);
  require_room(grads.size(), outputs.size() * spec.input().size, "derivatives");
}

void check_loss(const ModelSpec& spec, const RowLoss& loss, std::span<const std::uint32_t> rows) {
  if (rows.empty()) throw FormatError("a gradient needs at least one row");
  if (std::holds_alternative<PolicyGradientLoss>(loss)) {
    require_model(spec.distribution().has_log_probs, "a policy gradient", spec);
  } else if (const auto* difference = std::get_if<TemporalDifferenceLoss>(&loss)) {
    require_model(spec.has_action_values() && is_lone_network(spec), "temporal differences", spec);
    if (!difference->errors.empty()) require_room(difference->errors.size(), rows.size(), "errors");
  } else {
    require_model(is_lone_network(spec), "a backward pass", spec);
  }
}

}  // namespace rollq
