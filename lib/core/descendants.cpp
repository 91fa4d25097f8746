#include "lib/core/descendants.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

namespace rollq {
namespace {

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry("/proc", gone); entry != end(entry);
       entry.increment(gone)) {
    const pid_t id = std::atoi(entry->path().filename().c_str());
    if (id <= 0) continue;
    // "ID (NAME) STATE PARENT ...", where the name may hold anything.
    std::string status;
    std::getline(std::ifstream(entry->path() / "stat"), status, '\0');
    char state = 0;
    pid_t parent = 0;
    std::istringstream(status.substr(status.rfind(')') + 1)) >> state >> parent;
    children.emplace(parent, id);
  }
  std::vector<pid_t> found = {getpid()};
  for (std::size_t index = 0; index < found.size(); ++index) {
    while (const auto child = children.extract(found[index])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

/// The sum of one line of a file that each has, such as "Pss: 12 kB".
std::int64_t bytes_in(const std::vector<pid_t>& processes, std::string_view file,
                      std::string_view label) {
  std::int64_t kibibytes = 0;
  for (const pid_t id : processes) {
    std::ifstream lines(fmt::format("/proc/{}/{}", id, file));
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(label)) kibibytes += std::atoll(line.c_str() + label.size());
    }
  }
  return kibibytes * 1024;
}

}  // namespace

void signal_descendants(int signal) {
  for (const pid_t id : descendants()) kill(id, signal);
}

bool has_descendant_named(std::string_view name) {
  return std::ranges::any_of(descendants(), [name](pid_t id) {
    std::string own;
    std::getline(std::ifstream(fmt::format("/proc/{}/comm", id)), own);
    return own == name;
  });
}

bool descendants_hold_over(std::int64_t bytes) {
  const std::vector<pid_t> processes = descendants();
  // The first is quick to read, and never less than the second.
  return bytes_in(processes, "status", "VmRSS:") > bytes &&
         bytes_in(processes, "smaps_rollup", "Pss:") > bytes;
}

}  // namespace rollq
