#include "lib/datasets/column_map.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "lib/core/text.h"
#include "lib/datasets/cell.h"

namespace rollq::logs {
namespace {

struct PartNames {
  std::string_view key;
  DataColumns::Names DataColumns::* stated;
  /// The first that a log has is taken.
  std::vector<std::string> usual;
};

/// In the order of Part, so that a mask inside an observation is taken out of it first.
const std::array<PartNames, kParts>& part_names() {
  static const std::array<PartNames, kParts> kNames = {{
      {"mask",
       &DataColumns::mask,
       {"action_mask", "mask", "obs.action_mask", "observation.action_mask",
        "observations.action_mask", "state.action_mask"}},
      {"next_mask",
       &DataColumns::next_mask,
       {"next_action_mask", "next_mask", "new_obs.action_mask", "next_obs.action_mask",
        "obs_next.action_mask", "next_observation.action_mask", "next_observations.action_mask",
        "next_state.action_mask"}},
      {"next_observation",
       &DataColumns::next_observation,
       {"new_obs", "next_obs", "obs_next", "next_observation", "next_observations", "next_state"}},
      {"observation", &DataColumns::observation, {"obs", "observation", "observations", "state"}},
      {"action", &DataColumns::action, {std::string(kDrawnActions), "actions", "action", "act"}},
      {"reward", &DataColumns::reward, {"rewards", "reward", "rew"}},
      {"terminated",
       &DataColumns::terminated,
       {"terminateds", "terminated", "terminations", "termination", "terminals", "terminal",
        "is_terminal", "dones", "done"}},
      // Beside a column for termination, a done flag adds the truncations.
      {"truncated",
       &DataColumns::truncated,
       {"truncateds", "truncated", "truncations", "truncation", "is_truncated", "timeouts",
        "timeout", "dones", "done", "episode_terminals"}},
      {"episode", &DataColumns::episode, {"eps_id", "episode_id", "episode"}},
      {"step", &DataColumns::step, {"t", "step", "timestep"}},
      {"agent", &DataColumns::agent, {"agent_index", "agent_id", "agent"}},
      {"probability",
       &DataColumns::probability,
       {"action_prob", "probability", "prob", "propensity"}},
      {"log_probability",
       &DataColumns::log_probability,
       {"action_logp", "log_probability", "log_prob", "logp"}},
  }};
  return kNames;
}

constexpr std::array<const char*, 4> kRllibColumns = {"eps_id", "unroll_id", "new_obs",
                                                      "action_dist_inputs"};

std::string plain_name(std::string_view name) {
  std::string plain;
  for (char letter : trimmed(name)) {
    if (letter == ' ' || letter == '-' || letter == '\n') letter = '_';
    if (letter == '_' && plain.ends_with('_')) continue;
    plain += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return plain;
}

}  // namespace

ColumnMap::ColumnMap(std::vector<std::string> names, const DataSettings& settings)
    : names_(std::move(names)) {
  for (const std::string& name : names_) plain_.push_back(plain_name(name));
  is_rllibs_ = holds(plain_, "actions") &&
               std::ranges::any_of(kRllibColumns, [&](auto name) { return holds(plain_, name); });
  // Tianshou puts an observation with a mask into an object that holds both.
  for (const std::string outer : {"obs", "obs_next"}) {
    if (!holds(plain_, outer + ".obs") || !holds(plain_, outer + ".mask")) continue;
    *std::ranges::find(plain_, outer + ".mask") = outer + ".action_mask";
  }
  // What the job names goes first, since it may have another part's usual name.
  for (std::size_t part = 0; part < kParts; ++part) {
    take_stated(part, settings.columns.*part_names()[part].stated);
  }
  for (std::size_t part = 0; part < kParts; ++part) {
    if (!(settings.columns.*part_names()[part].stated).empty()) continue;
    for (const std::string& name : part_names()[part].usual) take_usual(part, name);
  }
  for (const Part part : {Part::observation, Part::action, Part::reward}) {
    const std::string_view key = part_names()[static_cast<std::size_t>(part)].key;
    if (!has(part)) note_lack(fmt::format("for the {}", key), key);
  }
  if (!has_ends() && settings.time_limit != 1) {
    note_lack("that says where an episode ends",
              "episode or data.columns.terminated, or data.time_limit = 1 if each row is a "
              "decision of its own");
  }
  has_done_flag_ = plain_name(name_of(Part::terminated)).find("done") != std::string::npos;
  has_drawn_actions_ = name_of(Part::action) == kDrawnActions;
}

void ColumnMap::take(std::size_t part, const std::vector<std::size_t>& found, Form form) {
  if (columns_[part].empty()) forms_[part] = form;
  columns_[part].insert(columns_[part].end(), found.begin(), found.end());
  for (const std::size_t column : found) plain_[column].clear();
}

void ColumnMap::take_members(std::size_t part, const std::string& name) {
  take(part, starting_with(name + "."), Form::members);
  depths_[part] = std::ranges::count(name, '.') + 1;
}

void ColumnMap::take_usual(std::size_t part, const std::string& name) {
  if (columns_[part].empty()) take(part, named(name));
  if (static_cast<Part>(part) > Part::action) return;
  // An object may have members with numbers for names beside others.
  const std::vector<std::size_t> found = columns_[part].empty() ? numbered(name) : columns_[part];
  const bool has_others = std::ranges::any_of(
      starting_with(name + "."), [&](std::size_t column) { return !holds(found, column); });
  if (columns_[part].empty() && !has_others) take(part, found, Form::numbered);
  if (columns_[part].empty()) take_members(part, name);
}

void ColumnMap::take_stated(std::size_t part, const DataColumns::Names& stated) {
  for (const std::string& name : stated) {
    if (name == "none") continue;
    const std::size_t before = columns_[part].size();
    const std::string plain = plain_name(name);
    take(part,
         plain.ends_with('*') ? starting_with(plain.substr(0, plain.size() - 1)) : named(plain));
    if (columns_[part].size() == before && static_cast<Part>(part) <= Part::action) {
      take_members(part, plain);
    }
    if (columns_[part].size() == before) note_lack(in_quotes(name), part_names()[part].key);
  }
  if (stated.size() > 1) forms_[part] = Form::listed;
}

std::string ColumnMap::name_of(Part part) const {
  if (!has(part)) return "";
  std::string first = printable(shortened(names_[of(part).front()], 60));
  if (of(part).size() == 1) return first;
  return fmt::format("{}' to '{}", first, printable(shortened(names_[of(part).back()], 60)));
}

std::string ColumnMap::unread() const {
  constexpr std::size_t kMaxListed = 10;
  // RLlib's, Tianshou's, Minari's, D4RL's, the writer's, and the index of pandas.
  constexpr std::array<std::string_view, 23> kExpected = {"type",
                                                          "count",
                                                          "infos",
                                                          "prev_actions",
                                                          "prev_rewards",
                                                          "unroll_id",
                                                          "weights",
                                                          "q_values",
                                                          "vf_preds",
                                                          "advantages",
                                                          "value_targets",
                                                          "action_dist_inputs",
                                                          "values_bootstrapped",
                                                          "info",
                                                          "policy",
                                                          "done",
                                                          "seed",
                                                          "total_steps",
                                                          "metadata",
                                                          "_index_level_0_",
                                                          "actions",
                                                          "index",
                                                          "unnamed:_0"};
  std::vector<std::string> listed;
  for (std::size_t column = 0; column < plain_.size() && listed.size() <= kMaxListed; ++column) {
    const std::string& name = plain_[column];
    if (name.empty() || holds(kExpected, name.substr(0, name.find('.')))) continue;
    listed.push_back(listed.size() < kMaxListed ? in_quotes(names_[column]) : "...");
  }
  return fmt::format("{}", fmt::join(listed, ", "));
}

std::string ColumnMap::layout() const {
  std::string text = fmt::format("{} episode, {} step", has(Part::episode) ? "an" : "no",
                                 has(Part::step) ? "a" : "no");
  if (of(Part::observation).size() == 1) return text + " and an observation of one column";
  text += " and an observation of";
  for (const std::size_t column : of(Part::observation)) text += " " + in_quotes(names_[column]);
  return text;
}

int ColumnMap::parts_found() const {
  return static_cast<int>(
      std::ranges::count_if(columns_, [](const auto& columns) { return !columns.empty(); }));
}

std::vector<std::size_t> ColumnMap::named(const std::string& name) {
  const auto found = std::ranges::find(plain_, name);
  if (found == plain_.end() || name.empty()) return {};
  if (problem_.empty() && std::find(found + 1, plain_.end(), name) != plain_.end()) {
    problem_ = fmt::format("two columns are called {}; remove or rename one", in_quotes(name));
  }
  return {static_cast<std::size_t>(found - plain_.begin())};
}

std::vector<std::size_t> ColumnMap::starting_with(const std::string& start) const {
  std::vector<std::size_t> found;
  for (std::size_t column = 0; column < plain_.size(); ++column) {
    if (!plain_[column].empty() && plain_[column].starts_with(start)) found.push_back(column);
  }
  // By name, so that files may differ in the order of their columns.
  std::ranges::stable_sort(found, [&](std::size_t one, std::size_t other) {
    return strverscmp(plain_[one].c_str(), plain_[other].c_str()) < 0;
  });
  return found;
}

std::vector<std::size_t> ColumnMap::numbered(const std::string& stem) const {
  std::vector<std::size_t> found = starting_with(stem);
  std::erase_if(found, [&](std::size_t column) {
    const std::string_view rest = std::string_view(plain_[column]).substr(stem.size());
    // In obs2_0, the 2 belongs to the name.
    const bool is_index = rest.find_first_of("_.[") == 0;
    return rest.find_first_not_of(is_index ? "_.[]0123456789" : "0123456789") != std::string::npos;
  });
  return found;
}

void ColumnMap::note_lack(const std::string& what, std::string_view key) {
  constexpr std::size_t kMaxListed = 40;
  if (!problem_.empty()) return;
  std::vector<std::string> listed;
  for (const std::string& name : names_) {
    if (listed.size() < kMaxListed) listed.push_back(in_quotes(name));
  }
  problem_ = fmt::format("there is no column {}; set data.columns.{}. The columns are: {}{}", what,
                         key, fmt::join(listed, ", "), names_.size() > kMaxListed ? ", ..." : "");
}

}  // namespace rollq::logs
