#include "lib/job/saved_spaces.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/env/environment.h"
#include "lib/model/policy.h"

namespace rollq {
namespace {

/// An action in its space's own units is centre + reach * the policy's output.
struct ActionUnits {
  double centre = 0;
  double reach = 1;
};

ActionUnits units_of(const FlatSpace& space, std::size_t element) {
  const double low = space.low[element];
  const double high = space.high[element];
  if (!std::isfinite(high - low) || high == low) return {};
  return {(low + high) / 2, (high - low) / 2};
}

/// In place, through the elements that `weights` shares.
void convert_last_layer(const ModelSpec& model, const Columns& weights, const FlatSpace& from,
                        const FlatSpace& to) {
  Column matrix = weights.at(fmt::format("actor.{}.weight", model.hidden.size()));
  Column biases = weights.at(fmt::format("actor.{}.bias", model.hidden.size()));
  Column log_std = weights.at("actor.log_std");
  for (std::size_t element = 0; element < from.low.size(); ++element) {
    const ActionUnits old = units_of(from, element);
    const ActionUnits now = units_of(to, element);
    const double factor = old.reach / now.reach;
    const std::size_t output = model.mask_size() + element;
    for (float& weight :
         matrix.as<float>().subspan(output * matrix.row_size(), matrix.row_size())) {
      weight = static_cast<float>(weight * factor);
    }
    float& bias = biases.as<float>()[output];
    bias = static_cast<float>(bias * factor + (old.centre - now.centre) / now.reach);
    log_std.as<float>()[element] += static_cast<float>(std::log(factor));
  }
}

}  // namespace

EnvSpec saved_spec(const Checkpoint& checkpoint, const JobSettings& job) {
  return saves_spec(job) ? decode_spec(checkpoint.section(kSpecSection)) : env_spec(job.env);
}

void convert_action_units(Checkpoint& checkpoint, const std::string& policy, const FlatSpace& from,
                          const FlatSpace& to) {
  if (from.low.size() != to.low.size() || (from.low == to.low && from.high == to.high)) return;
  const Policy converted = decode_policy(checkpoint.section(policy_section(policy)));
  if (!converted.model.script.empty()) {
    throw InputError(fmt::format(
        "the policy learnt actions between [{}] and [{}], and a TorchScript model cannot be moved "
        "to other bounds; train it with data.action_low = [{}] and data.action_high = [{}]",
        fmt::join(from.low, ", "), fmt::join(from.high, ", "), fmt::join(to.low, ", "),
        fmt::join(to.high, ", ")));
  }
  convert_last_layer(converted.model, converted.weights, from, to);
  checkpoint.sections[policy_section(policy)] = encode_policy(converted);
  const auto saved = checkpoint.sections.find(algorithm_section(policy));
  if (saved == checkpoint.sections.end()) return;
  const Columns state = decode_columns(saved->second);
  convert_last_layer(converted.model, state.under("trainer."), from, to);
  saved->second = encode_columns(state);
}

}  // namespace rollq
