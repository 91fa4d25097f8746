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

void require_some_rows(std::span<const std::uint32_t> rows) {
  if (rows.empty()) throw FormatError("a gradient needs at least one row");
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
  return spec.last_width() == 1 && !spec.bytes && !spec.needs_torch();
}

void check_target(const ModelSpec& spec) {
  require_model(spec.has_action_values(), "target weights", spec);
}

void check_predictions(const ModelSpec& spec, const Predictions& out) {
  if (!out.values.empty() && !spec.critic) {
    throw FormatError("values were asked of a model that has no critic");
  }
  require_model(out.log_probs.empty() || spec.readout == Readout::distribution, "log-probabilities",
                spec);
}

void check_input_gradient(const ModelSpec& spec, std::span<const float> outputs,
                          std::span<const float> grads) {
  require_model(has_input_gradient(spec), "derivatives by the inputs", spec);
  require_room(grads.size(), outputs.size() * spec.inputs, "derivatives");
}

void check_policy_gradient(const ModelSpec& spec, std::span<const std::uint32_t> rows) {
  require_some_rows(rows);
  require_model(spec.readout == Readout::distribution, "a policy gradient", spec);
}

void check_temporal_difference(const ModelSpec& spec, std::span<const std::uint32_t> rows,
                               std::span<const float> errors) {
  require_some_rows(rows);
  require_model(spec.has_action_values() && is_lone_network(spec), "temporal differences", spec);
  if (!errors.empty()) require_room(errors.size(), rows.size(), "errors");
}

void check_linear_gradient(const ModelSpec& spec, std::span<const std::uint32_t> rows) {
  require_some_rows(rows);
  require_model(is_lone_network(spec), "a gradient from gradients", spec);
}

std::size_t rows_to_score(const ModelSpec& spec, WeightSet weights, std::span<const float> out) {
  if (weights == WeightSet::target) check_target(spec);
  const std::size_t rows = out.size() / spec.score_size();
  require_room(out.size(), rows * spec.score_size(), "scores");
  return rows;
}

}  // namespace rollq
