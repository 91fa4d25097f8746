#include "lib/datasets/logged_actions.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "lib/core/error.h"
#include "lib/core/portable_math.h"
#include "lib/core/text.h"

namespace rollq::logs {
namespace {

bool is_whole(float number) { return number == std::trunc(number); }

[[noreturn]] void refuse_action(const StagedLog& log, std::size_t row, std::string_view why) {
  throw InputError(fmt::format("{}: {}", log.place_of(row, log.action_column), why));
}

Space stated_box(const StagedLog& log, const DataSettings& settings) {
  const std::size_t bounds = settings.action_low.size();
  if (bounds > 1 && bounds != log.action_size) {
    refuse_action(
        log, 0,
        fmt::format("it has {}, and data.action_low has {}",
                    counted(static_cast<std::int64_t>(log.action_size), "number"), bounds));
  }
  Space space = log.action;
  for (std::size_t at = 0; Space * leaf : space.leaves()) {
    leaf->low.clear();
    leaf->high.clear();
    for (std::size_t i = 0; i < leaf->size(); ++i, ++at) {
      leaf->low.push_back(settings.action_low[at % bounds]);
      leaf->high.push_back(settings.action_high[at % bounds]);
    }
  }
  return space;
}

/// Makes room in an inferred element for what the log took there. Choices count from 0 if they can.
void take_in_choices(const StagedLog& log, std::size_t column, Space& leaf, std::size_t element) {
  const std::span<const float> actions = log.actions.as<float>();
  std::int64_t end = leaf.start[element] + leaf.choices[element];
  for (std::size_t row = 0; row < log.rows(); ++row) {
    const float action = actions[row * log.action_size + column];
    if (std::abs(action) >= kMaxLoggedChoices) {
      refuse_action(log, row,
                    fmt::format("{} is too large for a choice; if actions are continuous, set "
                                "data.action_low and data.action_high",
                                action));
    }
    leaf.low[element] = std::min<double>(leaf.low[element], action);
    leaf.start[element] = std::min(leaf.start[element], static_cast<std::int64_t>(action));
    end = std::max(end, static_cast<std::int64_t>(action) + 1);
  }
  leaf.choices[element] = end - leaf.start[element];
}

/// The first row in which these elements are not whole, and how many of them are.
struct Wholeness {
  std::size_t first_real = SIZE_MAX;
  std::size_t wholes = 0;
  bool has_real_list = false;

  Wholeness(const StagedLog& log, std::size_t first, std::size_t count) {
    const std::span<const float> actions = log.actions.as<float>();
    for (std::size_t column = first; column < first + count; ++column) {
      has_real_list |= log.has_real_lists[column];
      for (std::size_t at = column; at < actions.size(); at += log.action_size) {
        wholes += is_whole(actions[at]) ? 1 : 0;
        if (!is_whole(actions[at])) first_real = std::min(first_real, at);
      }
    }
  }
};

void infer_leaf(StagedLog& log, Space& leaf, std::size_t first) {
  const Wholeness seen(log, first, leaf.size());
  if (seen.first_real != SIZE_MAX && 2 * seen.wholes > leaf.size() * log.rows()) {
    log.notes.push_back(
        fmt::format("{}: {} makes the actions continuous, though most are whole numbers",
                    log.place_of(seen.first_real / log.action_size, log.action_column),
                    log.actions.as<float>()[seen.first_real]));
  }
  if (seen.first_real != SIZE_MAX || seen.has_real_list || leaf.size() == 0) return;
  leaf.kind = leaf.shape.empty() ? Space::Kind::discrete : Space::Kind::multi_discrete;
  leaf.dtype = "int64";
  leaf.choices.assign(leaf.size(), 1);
  leaf.start.assign(leaf.size(), 0);
  leaf.low.assign(leaf.size(), INFINITY);
  leaf.high.clear();
  for (std::size_t i = 0; i < leaf.size(); ++i) take_in_choices(log, first + i, leaf, i);
}

Space inferred_actions(StagedLog& log) {
  Space space = log.action;
  for (std::size_t first = 0; Space * leaf : space.leaves()) {
    infer_leaf(log, *leaf, first);
    first += leaf->size();
  }
  Space& leaf = *space.leaves().front();
  if (log.action_size > 1 || leaf.choices.empty()) return space;
  if (log.mask_size > 1) {
    leaf.choices = {static_cast<std::int64_t>(log.mask_size)};
    leaf.start = {0};
    leaf.inferred = false;
    leaf.low.clear();
  } else if (leaf.low.front() > 0) {
    log.notes.emplace_back(
        "choices count from 0, and no step takes 0; if there is no such action, name the "
        "environment under [env], so that the policy never takes it");
  }
  return space;
}

/// Where one element of a row is in the staged actions, and what that number means.
struct ActionSource {
  std::size_t column = 0;
  /// The first value of a choice: the value of the row's first one, and what makes the staged
  /// number a value.
  std::int64_t start = 0;
  std::int64_t shift = 0;
  /// The bounds of a continuous action: the bounds that -1 and 1 stand for in the log, if any do.
  double low = -INFINITY;
  double high = INFINITY;
};

/// Where the log holds what a policy drew, or the environment declares only its rows.
std::vector<ActionSource> sources_in_rows(const StagedLog& log, const Seat& seat) {
  if (seat.action.size() != log.action_size) {
    throw SpaceMismatch(fmt::format("it has {}, which does not fit {}",
                                    counted(static_cast<std::int64_t>(log.action_size), "number"),
                                    seat.action.describe()));
  }
  std::vector<ActionSource> sources(log.action_size);
  for (std::size_t column = 0; column < sources.size(); ++column) sources[column].column = column;
  const std::optional<Seat>& written = log.written_seat;
  if (!written || !written->declared || !seat.declared) return sources;
  for (const auto& [from, to] : pair_actions(written->declared->action, seat.declared->action)) {
    sources[to.in_row] = {from.in_row, to.start(), from.start()};
  }
  return sources;
}

std::vector<ActionSource> sources_of(const StagedLog& log, const Seat& seat,
                                     const DataSettings& settings) {
  const std::optional<Seat>& written = log.written_seat;
  std::vector<ActionSource> sources;
  if (log.has_drawn_actions || (written ? !written->declared : !seat.declared)) {
    sources = sources_in_rows(log, seat);
  } else {
    const Space wanted = (seat.declared ? seat : *written).spaces().action;
    for (const auto& [from, to] : pair_actions(log.action, wanted)) {
      sources.push_back({from.in_row, to.start()});
    }
    if (sources.size() != seat.action.size()) sources = sources_in_rows(log, seat);
  }
  if (!log.has_drawn_actions && !settings.actions_normalized.value_or(false)) return sources;
  const bool has_own_bounds = written && written->action.size() == seat.action.size() &&
                              written->action.low.size() == seat.action.low.size();
  const FlatSpace& bounded = has_own_bounds ? written->action : seat.action;
  const std::size_t choices = sources.size() - bounded.low.size();
  for (std::size_t at = choices; at < sources.size(); ++at) {
    const std::size_t own = has_own_bounds && log.has_drawn_actions ? sources[at].column : at;
    if (own < choices) throw SpaceMismatch("it is a choice, where a Box is expected");
    sources[at].low = bounded.low[own - choices];
    sources[at].high = bounded.high[own - choices];
  }
  return sources;
}

void put_in_row_order(StagedLog& log, std::span<const ActionSource> sources) {
  if (std::ranges::is_sorted(sources, {}, &ActionSource::column)) return;
  std::vector<float> staged;
  for (std::size_t row = 0; row < log.rows(); ++row) {
    const auto action = log.actions.as<float>().subspan(row * sources.size(), sources.size());
    staged.assign(action.begin(), action.end());
    for (std::size_t at = 0; at < sources.size(); ++at) action[at] = staged[sources[at].column];
  }
}

void fit_choices(StagedLog& log, const Seat& seat, std::span<const ActionSource> sources) {
  const std::vector<std::int32_t> parts = seat.action.choice_counts();
  const ByteView masks = log.masks.as<std::uint8_t>();
  const std::span<float> actions = log.actions.as<float>();
  for (std::size_t row = 0; row < log.rows(); ++row) {
    std::size_t first = row * log.mask_size;
    for (std::size_t part = 0; part < parts.size(); first += parts[part++]) {
      float& action = actions[row * log.action_size + part];
      const double value = action + static_cast<double>(sources[part].shift);
      const double choice = value - static_cast<double>(sources[part].start);
      if (choice < 0 || choice >= parts[part] || !is_whole(action)) {
        refuse_action(log, row,
                      fmt::format("{} is not in {}, which counts from {}", value,
                                  seat.spaces().action.describe(), sources[part].start));
      }
      if (!masks.empty() && masks[first + static_cast<std::size_t>(choice)] == 0) {
        refuse_action(log, row, fmt::format("the step's mask forbids {}", value));
      }
      const bool is_integer = seat.action.kind == FlatSpace::Kind::discrete;
      action = is_integer ? std::bit_cast<float>(static_cast<std::int32_t>(choice))
                          : static_cast<float>(choice);
    }
  }
}

/// The inverse of scale_action.
void normalize(StagedLog& log, const FlatSpace& space, std::span<const ActionSource> sources) {
  const std::span<float> actions = log.actions.as<float>();
  std::size_t first_outside = log.rows();
  for (std::size_t i = 0; i < space.low.size(); ++i) {
    const std::size_t column = space.parts.size() + i;
    const ActionUnits logged(sources[column].low, sources[column].high);
    const ActionUnits own(space.low[i], space.high[i]);
    if (logged == own) continue;
    const auto stretch = static_cast<float>(portable::log(own.reach / logged.reach));
    const bool is_watched = !log.has_drawn_actions && std::isfinite(space.high[i] - space.low[i]);
    for (std::size_t row = 0; row < log.rows(); ++row) {
      float& action = actions[row * log.action_size + column];
      action = static_cast<float>((logged.centre + logged.reach * action - own.centre) / own.reach);
      if (is_watched && std::abs(action) > 1.001F) first_outside = std::min(first_outside, row);
      float& log_prob = log.log_probs.as<float>()[row];
      if (log_prob != 0 || log.probability_fault.empty()) log_prob += stretch;
    }
  }
  if (first_outside == log.rows()) return;
  log.notes.push_back(fmt::format("{}: the action is outside its bounds",
                                  log.place_of(first_outside, log.action_column)));
}

/// RLlib logs what its policy gave, which by default is before that is stretched over the bounds.
void require_known_units(const StagedLog& log, const Seat& seat, const DataSettings& settings) {
  if (log.written_seat || log.has_drawn_actions || !seat.declared) return;
  bool has_bounds = true;
  bool is_stretched = false;
  for (std::size_t i = 0; i < seat.action.low.size(); ++i) {
    has_bounds &= std::isfinite(seat.action.high[i] - seat.action.low[i]);
    is_stretched |= ActionUnits(seat.action.low[i], seat.action.high[i]) != ActionUnits();
  }
  const bool lacks_bounds = seat.declared->action.inferred && !has_bounds;
  constexpr std::string_view kBounds =
      "give the bounds in data.action_low and data.action_high, or name the environment under "
      "[env]";
  if (!settings.actions_normalized && log.is_rllibs && (lacks_bounds || is_stretched)) {
    refuse_action(
        log, 0,
        fmt::format(
            "RLlib logs continuous actions with -1 and 1 at their bounds, unless its "
            "normalize_actions was off. If it was on, set data.actions_normalized = true{}. "
            "If they are in the environment's units, set data.actions_normalized = false",
            lacks_bounds ? fmt::format(", and {}", kBounds) : ""));
  }
  if (settings.actions_normalized.value_or(false) && lacks_bounds) {
    refuse_action(
        log, 0,
        fmt::format("data.actions_normalized says that -1 and 1 stand for bounds; {}", kBounds));
  }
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

Space action_space_of(StagedLog& log, const DataSettings& settings) {
  if (settings.actions > 0) return Space::discrete(settings.actions);
  if (!settings.action_low.empty()) return stated_box(log, settings);
  if (log.written_seat) return log.written_seat->spaces().action;
  if (log.has_drawn_actions) {
    log.notes.emplace_back(
        "drawn_actions have -1 and 1 at their bounds, and the log has lost the description of its "
        "spaces; name the environment under [env], or the policy will act in other units");
  }
  return log.stated_action ? *log.stated_action : inferred_actions(log);
}

void widen_choices(Seat& seat, const StagedLog& other) {
  if (!seat.declared || other.has_drawn_actions) return;
  Space& space = seat.declared->action;
  try {
    const std::vector<Space*> leaves = space.leaves();
    for (const auto& [from, to] : pair_actions(other.action, space)) {
      Space& leaf = **std::ranges::find(leaves, to.leaf);
      if (leaf.inferred && to.choices() > 0) take_in_choices(other, from.in_row, leaf, to.in_leaf);
    }
  } catch (const SpaceMismatch& error) {
    refuse_action(other, 0, error.what());
  }
  seat.action = flat_action(space);
}

void fit_actions(StagedLog& log, const Seat& seat, const DataSettings& settings) {
  const FlatSpace& space = seat.action;
  std::vector<ActionSource> sources;
  try {
    sources = sources_of(log, seat, settings);
  } catch (const UnknownOrder& error) {
    refuse_action(log, 0,
                  fmt::format("{}; give each member a column of its name, or for a Box list the "
                              "columns in their order in data.columns.action",
                              error.what()));
  } catch (const SpaceMismatch& error) {
    refuse_action(log, 0, error.what());
  }
  if (log.mask_size > 0 && log.mask_size != space.mask_size()) {
    refuse_action(log, 0,
                  fmt::format(R"(its mask of {} does not fit {}; if that column is no mask of )"
                              R"(actions, set data.columns.mask = "none")",
                              log.mask_size, space.describe()));
  }
  put_in_row_order(log, sources);
  fit_choices(log, seat, sources);
  if (space.low.empty()) return cap_probabilities(log);
  require_known_units(log, seat, settings);
  normalize(log, space, sources);
}

}  // namespace rollq::logs
