// Algorithms with settings of a test's choice.
#pragma once

#include <fmt/format.h>

#include <sstream>

#include "lib/algorithms/registry.h"
#include "lib/core/settings.h"
#include "lib/jobfile/job_keys.h"

namespace rollq {

/// `keys` are the algorithm's own, as in "epochs=2 minibatch=150".
inline void set_keys(AlgorithmChoice& algorithm, const std::string& keys) {
  SettingKeys bound;
  algorithm->describe(bound);
  std::istringstream words(keys);
  for (std::string word; words >> word;) bound.read(parse_override(word));
}

inline AlgorithmChoice configured(std::string_view name, const std::string& keys = "") {
  AlgorithmChoice algorithm = algorithm_named(name);
  set_keys(algorithm, keys);
  return algorithm;
}

inline JobSettings dqn_job(const std::string& keys) {
  JobSettings job = job_defaults("dqn");
  job.train.gamma = 0.9;
  set_keys(job.algorithm, keys);
  return job;
}

}  // namespace rollq
