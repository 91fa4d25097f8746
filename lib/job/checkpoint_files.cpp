#include "lib/job/checkpoint_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "lib/core/folders.h"

namespace rollq {

std::string checkpoint_name(std::int64_t update) {
  return fmt::format("update-{:08}.ckpt", update);
}

std::optional<std::int64_t> update_in_name(const std::filesystem::path& file) {
  const std::string name = file.filename();
  std::int64_t update = 0;
  std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), update);
  if (name != checkpoint_name(update)) return std::nullopt;
  return update;
}

std::vector<StoredCheckpoint> stored_checkpoints(const std::filesystem::path& folder) {
  std::vector<StoredCheckpoint> stored;
  for (const std::filesystem::path& file : entries_of(folder)) {
    if (const auto update = update_in_name(file)) stored.push_back({*update, file});
  }
  std::ranges::sort(stored, std::greater{}, &StoredCheckpoint::update);
  return stored;
}

void remove_old_checkpoints(const std::filesystem::path& folder, std::int64_t update, int keep) {
  std::error_code tried_again_next_time;
  for (const StoredCheckpoint& stored : stored_checkpoints(folder)) {
    if (stored.update <= update && keep-- <= 0) {
      std::filesystem::remove(stored.path, tried_again_next_time);
    }
  }
  // What write_file leaves when its process is killed.
  for (const std::filesystem::path& file : entries_of(folder)) {
    const std::string name = file.filename();
    if (name.starts_with('.') && name.ends_with(".ckpt.partial")) {
      std::filesystem::remove(file, tried_again_next_time);
    }
  }
}

}  // namespace rollq
