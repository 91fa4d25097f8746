#include "lib/logs/logged_actions.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq::logs {
namespace {

bool is_whole(float number) { return number == std::trunc(number); }

[[noreturn]] void refuse_action(const StagedLog& log, std::size_t row, std::string_view why) {
  throw InputError(fmt::format("{}: {}", log.place_of(row, log.action_column), why));
}

FlatSpace stated_box(const DataSettings& settings, std::size_t size) {
  if (settings.action_low.size() > 1)
    return FlatSpace::box(settings.action_low, settings.action_high);
  return FlatSpace::box(std::vector(size, settings.action_low.front()),
                        std::vector(size, settings.action_high.front()));
}

FlatSpace inferred_choices(StagedLog& log) {
  const std::span<const float> actions = log.actions.as<float>();
  std::vector<std::int32_t> parts(log.action_size, 1);
  for (std::size_t i = 0; i < actions.size(); ++i) {
    if (actions[i] < 0 || actions[i] >= kMostLoggedChoices) {
      refuse_action(log, i / log.action_size,
                    fmt::format("{} is no choice from 0 to {}; if actions are continuous, set "
                                "data.action_low and data.action_high",
                                actions[i], with_commas(kMostLoggedChoices - 1)));
    }
    std::int32_t& choices = parts[i % log.action_size];
    choices = std::max(choices, static_cast<std::int32_t>(actions[i]) + 1);
  }
  if (parts.size() > 1) return FlatSpace::composite(std::move(parts));
  if (log.mask_size == 0 && std::ranges::min(actions) > 0) {
    log.notes.emplace_back(
        "choices count from 0, and no step takes 0; if the log counts from 1, subtract 1, or a "
        "policy may learn to take an action that does not exist");
  }
  return FlatSpace::discrete(log.mask_size > 1 ? static_cast<std::int32_t>(log.mask_size)
                                               : parts.front());
}

void fit_choices(StagedLog& log, const FlatSpace& space) {
  const bool is_discrete = space.kind == FlatSpace::Kind::discrete;
  const std::vector<std::int32_t> parts = is_discrete ? std::vector{space.choices} : space.parts;
  const ByteView masks = log.masks.as<std::uint8_t>();
  const std::span<float> actions = log.actions.as<float>();
  for (std::size_t row = 0; row < log.rows(); ++row) {
    std::size_t first = row * log.mask_size;
    for (std::size_t part = 0; part < parts.size(); first += parts[part++]) {
      float& action = actions[row * log.action_size + part];
      if (action < 0 || action >= static_cast<float>(parts[part]) || !is_whole(action)) {
        refuse_action(
            log, row,
            fmt::format("{} is not in {}, which counts from 0", action, space.describe()));
      }
      const auto choice = static_cast<std::int32_t>(action);
      if (!masks.empty() && masks[first + choice] == 0) {
        refuse_action(log, row, fmt::format("the step's mask forbids {}", choice));
      }
      if (is_discrete) action = std::bit_cast<float>(choice);
    }
  }
}

/// The inverse of scale_action.
void normalize(StagedLog& log, const FlatSpace& space) {
  const std::span<float> actions = log.actions.as<float>();
  std::size_t first_outside = log.rows();
  for (std::size_t i = 0; i < space.low.size(); ++i) {
    const double half = (double{space.high[i]} - space.low[i]) / 2;
    if (!std::isfinite(half) || half == 0) continue;
    const auto stretch = static_cast<float>(std::log(half));
    for (std::size_t row = 0; row < log.rows(); ++row) {
      float& action = actions[row * log.action_size + space.parts.size() + i];
      action = static_cast<float>((action - (space.low[i] + half)) / half);
      if (std::abs(action) > 1.001F) first_outside = std::min(first_outside, row);
      float& log_prob = log.log_probs.as<float>()[row];
      if (log_prob != 0 || log.probability_fault.empty()) log_prob += stretch;
    }
  }
  if (first_outside == log.rows()) return;
  log.notes.push_back(
      fmt::format("{}: the action is outside its bounds; if -1 and 1 stand for those, set "
                  "data.actions_normalized = true",
                  log.place_of(first_outside, log.action_column)));
}

void cap_probabilities(StagedLog& log) {
  if (log.probability_fault.empty()) log.probability_fault = log.first_density;
  const std::span<float> log_probs = log.log_probs.as<float>();
  for (float& log_prob : log_probs) log_prob = std::min(log_prob, 0.0F);
  if (!log.probability_fault.empty() || std::ranges::min(log_probs) < 0) return;
  log.notes.emplace_back(
      "every logged probability is 1. That is true of a greedy policy, but RLlib also logs it when "
      "it explores epsilon-greedily; estimates from such a log are wrong");
}

}  // namespace

FlatSpace action_space_of(StagedLog& log, const DataSettings& settings) {
  if (settings.actions > 0) return FlatSpace::discrete(settings.actions);
  if (!settings.action_low.empty()) return stated_box(settings, log.action_size);
  if (log.written_seat) return log.written_seat->action;
  const std::span<const float> actions = log.actions.as<float>();
  const auto wholes = static_cast<std::size_t>(std::ranges::count_if(actions, is_whole));
  if (wholes == actions.size() && !log.has_real_lists) return inferred_choices(log);
  if (wholes < actions.size() && 2 * wholes > actions.size()) {
    const auto odd = std::ranges::find_if_not(actions, is_whole);
    const std::size_t row = (odd - actions.begin()) / log.action_size;
    log.notes.push_back(
        fmt::format("{}: {} makes the actions continuous, though most are whole numbers",
                    log.place_of(row, log.action_column), *odd));
  }
  return FlatSpace::box(std::vector(log.action_size, -INFINITY),
                        std::vector(log.action_size, INFINITY));
}

FlatSpace widened(FlatSpace space, const FlatSpace& other) {
  if (space.kind != other.kind || space.parts.size() != other.parts.size()) return space;
  space.choices = std::max(space.choices, other.choices);
  for (std::size_t part = 0; part < space.parts.size(); ++part) {
    space.parts[part] = std::max(space.parts[part], other.parts[part]);
  }
  return space;
}

void fit_actions(StagedLog& log, const FlatSpace& space, const DataSettings& settings) {
  if (space.size() != log.action_size) {
    refuse_action(log, 0,
                  fmt::format("it has {}, which does not fit {}",
                              counted(static_cast<std::int64_t>(log.action_size), "number"),
                              space.describe()));
  }
  if (log.mask_size > 0 && log.mask_size != space.mask_size()) {
    refuse_action(log, 0,
                  fmt::format(R"(its mask of {} does not fit {}; if that column is no mask of )"
                              R"(actions, set data.columns.mask = "none")",
                              log.mask_size, space.describe()));
  }
  fit_choices(log, space);
  if (space.low.empty()) return cap_probabilities(log);
  if (!settings.actions_normalized && !log.has_drawn_actions) normalize(log, space);
}

}  // namespace rollq::logs
