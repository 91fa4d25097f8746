#include "lib/core/cgroup.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace rollq {
namespace {

/// Version 1 writes a number near 2^63 for no limit.
constexpr std::int64_t kNoMemoryLimit = std::int64_t{1} << 60;

bool lists_controller(const std::string& list, const std::string& controller) {
  return ("," + list + ",").find("," + controller + ",") != std::string::npos;
}

/// In the hierarchy of `controller`, or if that is empty, in the one of version 2.
std::optional<std::filesystem::path> own_cgroup(const std::filesystem::path& process,
                                                const std::string& controller) {
  std::ifstream groups(process / "cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (lists_controller(controllers, controller)) return path;
  }
  return std::nullopt;
}

/// The folder of the process's own group, and those above it that it can see.
std::vector<std::filesystem::path> cgroup_folders(const std::filesystem::path& process,
                                                  const std::string& controller) {
  const auto group = own_cgroup(process, controller);
  std::ifstream mounts(process / "mountinfo");
  for (std::string line; group && std::getline(mounts, line);) {
    std::string other;
    std::string root;
    std::string place;
    std::string type;
    std::string options;
    std::istringstream(line) >> other >> other >> other >> root >> place;
    std::istringstream(line.substr(line.find(" - ") + 3)) >> type >> other >> options;
    const bool is_wanted = controller.empty()
                               ? type == "cgroup2"
                               : type == "cgroup" && lists_controller(options, controller);
    if (!is_wanted) continue;
    std::vector<std::filesystem::path> folders = {place};
    for (const auto& name : group->lexically_relative(root)) {
      if (name == "." || name == "..") break;
      folders.push_back(folders.back() / name);
    }
    return folders;
  }
  return {};
}

template <class Number>
void tighten(std::optional<Number>& limit, Number candidate) {
  if (candidate > 0) limit = std::min(limit.value_or(candidate), candidate);
}

/// 0 for a file that is missing, or that says "max".
std::int64_t number_in_file(const std::filesystem::path& file) {
  std::int64_t number = 0;
  std::ifstream(file) >> number;
  return number < kNoMemoryLimit ? number : 0;
}

}  // namespace

CgroupLimits cgroup_limits(const std::filesystem::path& process) {
  CgroupLimits limits;
  const auto take_quota = [&](std::int64_t quota, std::int64_t period) {
    if (period > 0) tighten(limits.cpus, static_cast<double>(quota) / static_cast<double>(period));
  };
  for (const std::filesystem::path& folder : cgroup_folders(process, "")) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    std::ifstream(folder / "cpu.max") >> quota >> period;
    take_quota(quota, period);
    tighten(limits.memory, number_in_file(folder / "memory.max"));
  }
  for (const std::filesystem::path& folder : cgroup_folders(process, "cpu")) {
    take_quota(number_in_file(folder / "cpu.cfs_quota_us"),
               number_in_file(folder / "cpu.cfs_period_us"));
  }
  for (const std::filesystem::path& folder : cgroup_folders(process, "memory")) {
    tighten(limits.memory, number_in_file(folder / "memory.limit_in_bytes"));
  }
  return limits;
}

}  // namespace rollq
