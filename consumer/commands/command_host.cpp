#include "consumer/commands/command_host.h"

#include <fmt/format.h>
#include <sys/resource.h>

namespace rollq {

CommandHost::CommandHost(Settings settings) : settings_(std::move(settings)) {
  // Each command holds a few files open, and the usual limit is 1,024.
  constexpr rlim_t kFilesWanted = 8192;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min(files.rlim_max, kFilesWanted));
  setrlimit(RLIMIT_NOFILE, &files);
}

std::string CommandHost::device(int gpu) const {
  return gpu < 0 ? "" : settings_.devices.at(static_cast<std::size_t>(gpu));
}

std::filesystem::path CommandHost::new_attempt_folder() {
  const std::lock_guard lock(mutex_);
  // No pause: a supervisor removes whatever its command still writes.
  if (!folder_) cache_.emplace(folder_.emplace(0).path() / "cache", settings_.cache_limit);
  return folder_->path() / fmt::format("attempt-{}", ++attempts_);
}

std::unique_ptr<Supervisor> CommandHost::borrow_supervisor() {
  {
    const std::lock_guard lock(mutex_);
    while (!idle_supervisors_.empty()) {
      std::unique_ptr<Supervisor> supervisor = std::move(idle_supervisors_.back());
      idle_supervisors_.pop_back();
      if (supervisor->is_alive()) return supervisor;
    }
  }
  return std::make_unique<Supervisor>();
}

void CommandHost::return_supervisor(std::unique_ptr<Supervisor> supervisor) {
  const std::lock_guard lock(mutex_);
  idle_supervisors_.push_back(std::move(supervisor));
}

void CommandHost::rest() {
  const std::lock_guard lock(mutex_);
  idle_supervisors_.clear();
}

}  // namespace rollq
