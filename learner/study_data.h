// The learner's cache of the logs that a study's trials share.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "lib/broker/job_store.h"
#include "lib/core/swept_folder.h"

namespace rollq {

/// Where this learner's trials keep their studies' data, so that each study's is downloaded once.
class StudyData {
 public:
  /// The cache for fetch_data; empty if the job's data is its own. Throws Error.
  std::filesystem::path folder_for(const wire::JobT& job);

  /// Removes the data of each study that has ended or left the broker, once no trial of it is
  /// `running` here.
  void tidy(const std::map<std::string, JobEntry>& jobs,
            const std::function<bool(const std::string&)>& running);

 private:
  std::optional<SweptFolder> folder_;
  /// For each study, the trials that may be reading its data.
  std::map<std::string, std::set<std::string>> readers_;
};

}  // namespace rollq
