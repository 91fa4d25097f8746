#include "producer/studies/study_pool.h"

#include "lib/broker/placement.h"

namespace rollq {

int slots_among(std::span<const wire::PresenceT> fleet, wire::Role role,
                const wire::RequirementsT& requirements, std::span<const std::string> set_aside) {
  int slots = 0;
  for (const wire::PresenceT* host : place(requirements, role, fleet, set_aside).able) {
    slots += slots_for(requirements.demand, *host);
  }
  return slots;
}

RunFolder trial_run_folder(const std::filesystem::path& path, const std::string& job) {
  if (RunFolder::holds_run(path)) {
    RunFolder folder = RunFolder::open(path);
    if (folder.job() == job) return folder;
  }
  std::filesystem::remove_all(path);
  return RunFolder::create(path);
}

}  // namespace rollq
