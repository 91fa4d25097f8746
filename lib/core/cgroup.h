// The limits that a container or a scheduler has put on this process, in cgroups of either version.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace rollq {

/// Each is the tightest of the process's own group and those above it, and empty if there is none.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<std::int64_t> memory;
};

/// `process` holds the files `cgroup` and `mountinfo`.
CgroupLimits cgroup_limits(const std::filesystem::path& process = "/proc/self");

}  // namespace rollq
