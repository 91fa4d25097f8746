#include "producer/studies/member_start.h"

#include "lib/broker/study_ids.h"
#include "lib/core/error.h"
#include "lib/core/wire.h"
#include "lib/jobfile/job_file.h"
#include "lib/run/replay_blobs.h"
#include "lib/run/replay_folder.h"
#include "lib/run/run_mirror.h"
#include "lib/study/results.h"

namespace rollq {
namespace {

void copy_from_broker(Broker& broker, const std::string& id, const std::filesystem::path& path) {
  const std::optional<JobEntry> entry = read_job(broker, id);
  if (!entry) throw InputError(fmt::format("the broker no longer has {}", id));
  RunFolder folder = RunFolder::create(path);
  RunMirror(broker, id, parse_stored_job(entry->job.settings, id), folder).catch_up(entry->status);
}

}  // namespace

MemberStart::MemberStart(const TrialPool::Parts& parts, std::int64_t parent)
    : folder_(parts.folder / run_folder_of(parts.study.settings(), parent)) {
  try {
    if (parts.folder.empty()) {
      folder_ = copy_.emplace().path();
      copy_from_broker(parts.broker, trial_job_id(parts.job.id, parent), folder_);
    }
    file_ = read_checkpoint(folder_);
    ReplayFolder(folder_).require_all(file_);
  } catch (const InputError& error) {
    throw Error(fmt::format("the next generation cannot go on from member {}: {}",
                            parts.study.settings().trial_of(parent), error.what()));
  }
}

void MemberStart::apply_to(Submission& submission) const {
  submission.checkpoint = encode_checkpoint(file_.checkpoint);
  submission.job.resume = boxed(blob_ref(submission.checkpoint));
  submission.job.init_from.reset();
  const ReplayFolder replay(folder_);
  for (const ReplaySegment& segment : segments_named_in(file_.checkpoint)) {
    submission.replay.emplace_back(blob_ref(segment), replay.file_of(segment));
  }
}

}  // namespace rollq
