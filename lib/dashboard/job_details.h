// What the page shows of one job besides its status, whether from a broker or from a folder.
#pragma once

#include "lib/dashboard/curves.h"
#include "lib/dashboard/log_tail.h"
#include "lib/study/study.h"

namespace rollq {

struct JobDetails {
  /// For a larger study the page gets the best, the running ones and an even sample of the rest.
  static constexpr std::int64_t kMaxTrialsShown = 20'000;

  /// Its job or study file.
  std::string settings;
  Curves metrics;
  Curves evaluations;
  LogTail log;
  std::optional<Study> study;

  /// With `is_running`, the unfinished trials of the study's last job are running.
  Json json(bool is_running) const;
};

}  // namespace rollq
