// What all the commands on one worker share.
#pragma once

#include <memory>
#include <mutex>

#include "consumer/commands/file_cache.h"
#include "consumer/commands/supervisor.h"
#include "lib/core/swept_folder.h"
#include "schema/presence_generated.h"

namespace rollq {

/// What one worker's commands share. Any thread may call it.
class CommandHost {
 public:
  struct Settings {
    /// The worker's GPUs, as CUDA_VISIBLE_DEVICES names them.
    std::vector<std::string> devices;
    /// Whether a command is confined to the cores that it reserves.
    bool pins = true;
    std::int64_t cache_limit = 0;
  };

  explicit CommandHost(Settings settings);

  const Settings& settings() const { return settings_; }

  /// Empty for -1.
  std::string device(int gpu) const;

  /// One that nothing has had, not yet made. Throws Error.
  std::filesystem::path new_attempt_folder();
  /// Call it after that.
  FileCache& cache() { return cache_.value(); }

  std::unique_ptr<Supervisor> borrow_supervisor();
  /// It must be idle.
  void return_supervisor(std::unique_ptr<Supervisor> supervisor);

  /// Ends the idle supervisors.
  void rest();

 private:
  Settings settings_;
  std::mutex mutex_;
  /// Made for the first command, so that a worker which only samples touches no disk.
  std::optional<SweptFolder> folder_;
  std::optional<FileCache> cache_;
  std::int64_t attempts_ = 0;
  std::vector<std::unique_ptr<Supervisor>> idle_supervisors_;
};

}  // namespace rollq
