// Metrics in the TensorBoard event files that a program is writing.
#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "lib/command/readings.h"
#include "lib/core/bytes.h"
#include "lib/core/clock.h"

namespace rollq {

/// Follows the scalars of the TensorBoard event files in and under a folder, as they are written.
///
/// A scalar in a subfolder is named SUBFOLDER/TAG. The bare TAG belongs to the folder that had it
/// first, and passes only to a folder above that: so "train" and "validation" never mix.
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
    bool has_scored_metric = false;
    std::filesystem::file_time_type written;
    /// The checksum of the last record read, and where it is. It shows a file that is written anew.
    Bytes checksum;
    std::int64_t checksum_offset = 0;
  };

  void find_files();
  bool read_file(const std::filesystem::path& path, File& file, bool live, Readings& readings);
  void add(File& file, const std::string& tag, std::int64_t step, double value, Readings& readings);

  std::filesystem::path folder_;
  Time next_search_;
  bool has_searched_at_end_ = false;
  /// By folder and name, so that a folder's files are read before those of its subfolders.
  using Place = std::pair<std::string, std::filesystem::path>;
  std::map<Place, File> files_;
  /// Where a round of the files has got to; empty between rounds.
  Place cursor_;
  /// The subfolder that each bare tag belongs to.
  std::map<std::string, std::string> owners_;
  std::set<std::string> shared_tags_;
};

}  // namespace rollq
