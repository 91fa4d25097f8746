#include "lib/job/policy_ends.h"

#include <fmt/format.h>

#include <numeric>

#include "lib/core/portable_math.h"
#include "lib/model/policy.h"

namespace rollq {
namespace {

/// A choice that the log never took scores this far below the mean of the others, so that it is
/// never the best and is seldom drawn.
constexpr float kUnloggedChoiceGap = 10;

/// One output of the new last layer: `factor` times the mean of some old ones, plus `shift`.
struct NewOutput {
  std::size_t first = 0;
  std::size_t count = 1;
  double factor = 1;
  double shift = 0;
};

void require_known_layer(bool is_known, std::string_view what) {
  if (!is_known)
    throw SpaceMismatch(fmt::format("{} would have to change, and cannot in its model", what));
}

float filtered_input(const ObservationFilter& filter, std::size_t input, float value) {
  if (filter.mean.empty()) return value;
  return std::clamp((value - filter.mean[input]) * filter.scale[input], -kFilterLimit,
                    kFilterLimit);
}

Column moved_first_layer(const Policy& policy, const ObservationMap& map, const Seat& seat) {
  const Column& old = policy.weights.at("actor.0.weight");
  const std::size_t inputs = seat.observation.size();
  Column matrix(DType::f32, {old.shape().front(), static_cast<std::int64_t>(inputs)});
  // A model sees an image divided by 255.
  const float scale =
      (seat.observation.is_image() ? 255.0F : 1) / (policy.model.input().bytes ? 255.0F : 1);
  for (std::size_t unit = 0; unit < old.rows(); ++unit) {
    const auto from = old.as<float>().subspan(unit * old.row_size(), old.row_size());
    const auto to = matrix.as<float>().subspan(unit * inputs, inputs);
    for (std::size_t i = 0; i < from.size(); ++i) {
      if (map.source[i] != ObservationMap::kOfChoice) to[map.source[i]] = from[i] * scale;
    }
    // Each one-hot input adds what its number did.
    for (const ObservationMap::Choice& choice : map.from_one_hot) {
      for (std::int64_t i = 0; i < choice.choices; ++i) {
        const auto number = static_cast<float>(choice.start + i);
        to[choice.from + i] =
            from[choice.to] * scale * filtered_input(policy.filter, choice.to, number);
      }
    }
  }
  return matrix;
}

void add_choices(const ActionPair& pair, std::size_t first, std::vector<NewOutput>& outputs) {
  const auto& [from, to] = pair;
  const std::int64_t offset = from.leaf->inferred ? to.start() - from.start() : 0;
  const bool fits = from.leaf->inferred
                        ? from.leaf->low_at(from.in_leaf) >= static_cast<double>(to.start()) &&
                              from.choices() <= offset + to.choices()
                        : from.choices() == to.choices();
  if (!fits) {
    throw SpaceMismatch(fmt::format("it acts in {}, which has other choices than {}",
                                    from.leaf->describe(), to.leaf->describe()));
  }
  const auto taken = static_cast<std::size_t>(std::max<std::int64_t>(offset, 0));
  for (std::int64_t old = offset; old < offset + to.choices(); ++old) {
    const bool is_logged = old >= 0 && old < from.choices();
    outputs.push_back(
        is_logged ? NewOutput{first + old}
                  : NewOutput{first + taken, from.choices() - taken, 1, -kUnloggedChoiceGap});
  }
}

std::vector<NewOutput> new_outputs(const Seat& learnt, const Seat& seat) {
  const bool by_rows = !learnt.declared;
  const Space ours = by_rows ? plain_action(learnt.action) : learnt.declared->action;
  const Space theirs = by_rows ? plain_action(seat.action) : seat.spaces().action;
  const std::vector<std::int32_t> parts = learnt.action.choice_counts();
  std::vector<NewOutput> outputs;
  for (const ActionPair& pair : pair_actions(ours, theirs)) {
    const auto& [from, to] = pair;
    if ((from.choices() > 0) != (to.choices() > 0)) {
      throw SpaceMismatch(fmt::format("it acts in {}, where a {} is expected",
                                      from.leaf->describe(), to.leaf->describe()));
    }
    if (to.choices() > 0) {
      const auto before = std::span(parts).first(from.in_row);
      add_choices(pair, std::reduce(before.begin(), before.end()), outputs);
      continue;
    }
    const std::size_t number = from.in_row - parts.size();
    const std::size_t own = to.in_row - seat.action.choice_counts().size();
    const ActionUnits old(learnt.action.low[number], learnt.action.high[number]);
    const ActionUnits now(seat.action.low[own], seat.action.high[own]);
    outputs.push_back({learnt.action.mask_size() + number, 1, old.reach / now.reach,
                       (old.centre - now.centre) / now.reach});
  }
  return outputs;
}

Column mixed_rows(const Column& old, std::span<const NewOutput> outputs, bool is_bias) {
  Shape shape = old.shape();
  shape.front() = std::ssize(outputs);
  Column mixed(DType::f32, shape);
  const std::size_t width = old.row_size();
  for (std::size_t at = 0; at < mixed.size(); ++at) {
    const NewOutput& output = outputs[at / width];
    double sum = 0;
    for (std::size_t i = 0; i < output.count; ++i) {
      sum += old.as<float>()[(output.first + i) * width + at % width];
    }
    const double mean = sum / static_cast<double>(output.count);
    mixed.as<float>()[at] = static_cast<float>(mean * output.factor + (is_bias ? output.shift : 0));
  }
  return mixed;
}

}  // namespace

InputChange change_inputs(Policy& policy, const Seat& learnt, const Seat& seat) {
  if (!learnt.declared) return {};
  const ObservationMap map = map_observations(without_mask(seat.spaces().observation),
                                              without_mask(learnt.declared->observation));
  ModelSpec& model = policy.model;
  const bool is_image = seat.observation.is_image();
  if (map.keeps_places() && map.source.size() == seat.observation.size() &&
      model.input().bytes == is_image) {
    return {};
  }
  if (!map.to_one_hot.empty()) throw SpaceMismatch("it sees a choice where this has a number");
  require_known_layer(model.script.empty() && model.input().convolutions.empty() &&
                          model.input().members.empty() && model.input().frames == 1 &&
                          seat.frame_stack == 1 && (policy.filter.mean.empty() || !is_image),
                      "the order or type of its inputs");
  policy.weights.set("actor.0.weight", moved_first_layer(policy, map, seat));
  InputChange change{map.source, seat.observation.size()};
  model.input().size = static_cast<int>(change.inputs);
  model.input().bytes = is_image;
  if (policy.filter.mean.empty()) return change;
  policy.filter = {change.moved<float>(policy.filter.mean, 0),
                   change.moved<float>(policy.filter.scale, 1)};
  return change;
}

void change_outputs(Policy& policy, const Seat& learnt, const Seat& seat) {
  ModelSpec& model = policy.model;
  std::vector<NewOutput> outputs = new_outputs(learnt, seat);
  bool is_same = std::ssize(outputs) == model.outputs();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    is_same &= outputs[i].first == i && outputs[i].factor == 1 && outputs[i].shift == 0;
  }
  if (is_same) return;
  require_known_layer(model.script.empty() && !model.distribution().is_tanh,
                      "the choices or bounds of its actions");
  if (model.log_std_size() > 0) {
    const Column old = policy.weights.at("actor.log_std");
    const std::span<float> log_std = policy.weights.add<float>("actor.log_std", old.shape());
    for (std::size_t i = 0; const NewOutput& output : std::span(outputs).last(log_std.size())) {
      log_std[i++] = old.as<float>()[output.first - model.mask_size()] +
                     static_cast<float>(portable::log(output.factor));
    }
  }
  const auto state_value = static_cast<std::size_t>(model.outputs());
  const Head head = model.head();
  model.heads = heads_for(seat.action.choice_counts(), static_cast<int>(seat.action.low.size()));
  if (!distribution_of(head).has_log_probs) model.head() = head;
  if (model.head() == Head::dueling) outputs.push_back({state_value});
  for (const bool is_bias : {false, true}) {
    const std::string name =
        fmt::format("actor.{}.{}", model.hidden.size(), is_bias ? "bias" : "weight");
    policy.weights.set(name, mixed_rows(policy.weights.at(name), outputs, is_bias));
  }
}

}  // namespace rollq
