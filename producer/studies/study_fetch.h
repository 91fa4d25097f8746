// Copies a detached study's results into a folder.
#pragma once

#include "lib/broker/job_store.h"
#include "lib/study/study_folder.h"

namespace rollq {

/// Copies what the broker has so far of a study that a learner drives, and returns that study. The
/// folder must be new, or last have been that job's. Throws UnavailableError, and can be repeated.
Study fetch_study(Broker& broker, const JobEntry& entry, StudyFolder& folder);

/// Only the runs that the broker still has, laid out as in a study's folder.
void fetch_runs(Broker& broker, const wire::JobT& job, const Study& study,
                const std::filesystem::path& folder);

}  // namespace rollq
