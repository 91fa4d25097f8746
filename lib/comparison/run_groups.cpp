#include "lib/comparison/run_groups.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestGroupName = 60;

std::vector<RunCell> cells_of(std::vector<ScoredRun>& runs) {
  std::vector<RunCell> cells;
  for (ScoredRun& run : runs) {
    const auto own = std::ranges::find_if(cells, [&](const RunCell& cell) {
      return cell.environment() == run.environment && cell.settings() == run.settings;
    });
    (own == cells.end() ? cells.emplace_back() : *own).runs.push_back(&run);
  }
  return cells;
}

bool is_one_suite(const std::vector<RunCell>& cells, std::size_t argument) {
  std::set<std::string> environments;
  std::set<std::string> algorithms;
  for (const RunCell& cell : cells) {
    if (cell.runs.front()->argument != argument) continue;
    if (!environments.insert(cell.environment()).second) return false;
    algorithms.insert(cell.settings().at("algorithm"));
  }
  return algorithms.size() == 1;
}

/// Each value once, in the order of its environments.
RunSettings settings_of_group(const RunGroup& group) {
  std::map<std::string, std::vector<std::string>> values;
  std::set<std::string> environments;
  for (const RunCell& cell : group.cells) environments.insert(cell.environment());
  for (const std::string& environment : environments) {
    values["env"].push_back(environment);
    for (const auto& [key, value] : group.cell_in(environment)->settings()) {
      if (!holds(values[key], value)) values[key].push_back(value);
    }
  }
  RunSettings settings;
  for (const auto& [key, all] : values) settings[key] = fmt::format("{}", fmt::join(all, " | "));
  return settings;
}

void find_differences(std::vector<RunGroup>& groups) {
  std::vector<RunSettings> all(groups.size());
  std::ranges::transform(groups, all.begin(), settings_of_group);
  for (std::size_t index = 0; index < groups.size(); ++index) {
    for (const auto& setting : all[index]) {
      const auto agrees = [&](const RunSettings& other) {
        const auto found = other.find(setting.first);
        return found != other.end() && found->second == setting.second;
      };
      if (!std::ranges::all_of(all, agrees)) groups[index].differences.insert(setting);
    }
  }
}

bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

/// The innermost folder with all its runs, if that has no other's. Otherwise what sets it apart.
std::string name_of_group(const RunGroup& group, const std::vector<ScoredRun>& runs) {
  std::filesystem::path folder = group.cells.front().runs.front()->folder;
  std::ptrdiff_t own = 0;
  for (const RunCell& cell : group.cells) {
    for (const ScoredRun* run : cell.runs) {
      while (!is_within(run->folder, folder)) {
        folder = folder.has_relative_path() ? folder.parent_path() : "";
      }
      ++own;
    }
  }
  const auto is_inside = [&](const ScoredRun& run) { return is_within(run.folder, folder); };
  if (!folder.empty() && std::ranges::count_if(runs, is_inside) == own) return folder.string();
  std::vector<std::string> parts;
  for (const auto& [key, value] : group.differences)
    parts.push_back(fmt::format("{}={}", key, value));
  return parts.empty() ? "runs"
                       : shortened(fmt::format("{}", fmt::join(parts, ", ")), kLongestGroupName);
}

}  // namespace

std::vector<double> RunCell::scores() const {
  std::vector<double> all;
  for (const ScoredRun* run : runs) {
    if (run->score) all.push_back(*run->score);
  }
  return all;
}

const RunCell* RunGroup::cell_in(const std::string& environment) const {
  const auto found = std::ranges::find(cells, environment, &RunCell::environment);
  return found == cells.end() ? nullptr : &*found;
}

std::vector<RunGroup> group_runs(std::vector<ScoredRun>& runs) {
  const std::vector<RunCell> cells = cells_of(runs);
  std::vector<RunGroup> groups;
  for (const RunCell& cell : cells) {
    const std::size_t argument = cell.runs.front()->argument;
    const bool is_of_suite = is_one_suite(cells, argument);
    const auto joined_by = [&](const auto& goes_with) {
      return std::ranges::find_if(groups, [&](const RunGroup& group) {
        return group.cell_in(cell.environment()) == nullptr &&
               std::ranges::any_of(group.cells, goes_with);
      });
    };
    auto own = joined_by([&](const RunCell& other) {
      return is_of_suite && other.runs.front()->argument == argument;
    });
    if (own == groups.end()) {
      own = joined_by([&](const RunCell& other) { return other.settings() == cell.settings(); });
    }
    (own == groups.end() ? groups.emplace_back() : *own).cells.push_back(cell);
  }
  find_differences(groups);
  std::set<std::string> names;
  for (RunGroup& group : groups) {
    group.name = name_of_group(group, runs);
    if (!names.insert(group.name).second)
      group.name += fmt::format(" ({})", &group - groups.data() + 1);
  }
  return groups;
}

}  // namespace rollq
