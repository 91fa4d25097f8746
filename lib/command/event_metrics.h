#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "lib/command/readings.h"
#include "lib/core/clock.h"

namespace rollq {

/// Follows the scalars of the TensorBoard event files in and under a folder, as they are written.
///
/// A scalar in a subfolder is named SUBFOLDER/TAG. It is also named TAG, unless another folder had
/// that tag first: so "train" and "validation" never mix.
class EventFolderReader {
 public:
  explicit EventFolderReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Reads some of what is new. False if there was nothing. While the writer is `live` a large
  /// folder is searched for new files less often.
  bool read(Readings& readings, bool live);

 private:
  struct File {
    std::string subfolder;
    std::int64_t offset = 0;
    bool damaged = false;
  };

  void find_files();
  bool read_file(const std::filesystem::path& path, File& file, Readings& readings);
  void add(const File& file, const std::string& tag, std::int64_t step, double value,
           Readings& readings);

  std::filesystem::path folder_;
  Time next_search_;
  bool has_searched_at_end_ = false;
  std::map<std::filesystem::path, File> files_;
  /// Where a round of the files has got to; empty between rounds.
  std::filesystem::path cursor_;
  /// The subfolder that had each tag first.
  std::map<std::string, std::string> owners_;
  std::set<std::string> shared_tags_;
};

}  // namespace rollq
