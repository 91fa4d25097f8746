// What a member of [pbt] goes on from: the last checkpoint of its parent, with that one's replay.
#pragma once

#include "lib/core/files.h"
#include "lib/job/checkpoint.h"
#include "producer/studies/study_pool.h"
#include "producer/submission/submission.h"

namespace rollq {

class MemberStart {
 public:
  /// Reads the run `parent` from the study's folder or, on a learner, from the broker. Throws Error
  /// if its checkpoint has gone, since that says nothing of the member.
  MemberStart(const TrialPool::Parts& parts, std::int64_t parent);

  const Checkpoint& checkpoint() const { return file_.checkpoint; }

  /// Turns a new job into a resume. It names files that last only as long as this does.
  void apply_to(Submission& submission) const;

 private:
  std::optional<TemporaryFolder> copy_;
  std::filesystem::path folder_;
  CheckpointFile file_;
};

}  // namespace rollq
