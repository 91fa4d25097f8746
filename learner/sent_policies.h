// The policies that rollouts act with. To spare a slow link, those that train may be rounded to
// half precision, or renewed only every few updates. Checkpoints and evaluations have the exact
// ones.
#pragma once

#include "lib/job/checkpoint.h"
#include "producer/drivers/sampling_plan.h"

namespace rollq {

class SentPolicies {
 public:
  /// Goes on from `from` if that is not null. Throws FormatError.
  SentPolicies(const JobSettings& settings, const Checkpoint* from);

  /// What to send in place of `exact`, which `updates` updates made.
  PolicySet renew(PolicySet exact, std::int64_t updates);

  void save_into(Checkpoint& checkpoint) const;

 private:
  JobSettings settings_;
  /// By section. Empty if the exact ones are sent.
  std::map<std::string, SharedBlob> sent_;
};

}  // namespace rollq
