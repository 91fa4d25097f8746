// The names of checkpoint files, and which of them a folder keeps.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rollq {

constexpr std::string_view kCheckpointsFolder = "checkpoints";
constexpr std::string_view kBestCheckpoint = "best.ckpt";

struct StoredCheckpoint {
  std::int64_t update = 0;
  std::filesystem::path path;
};

/// "update-00000120.ckpt", and back.
std::string checkpoint_name(std::int64_t update);
std::optional<std::int64_t> update_in_name(const std::filesystem::path& file);

/// The files so named in `folder`, newest first; none if it cannot be listed.
std::vector<StoredCheckpoint> stored_checkpoints(const std::filesystem::path& folder);

/// Among the checkpoints up to `update`, removes all but the newest `keep`. Later ones do not
/// count, or a job that went back would lose each checkpoint as it saved it.
void remove_old_checkpoints(const std::filesystem::path& folder, std::int64_t update, int keep);

}  // namespace rollq
