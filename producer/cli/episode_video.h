// `rollq eval --video`: the environment's host films one episode.
#pragma once

#include <functional>

#include "lib/hosted/env_factory.h"
#include "lib/job/job_settings.h"
#include "producer/cli/commands.h"
#include "schema/fragment_generated.h"

namespace rollq {

class EpisodeVideo {
 public:
  using Evaluate = std::function<wire::FragmentT(const JobSettings&, const HostingOptions&)>;

  /// Throws InputError if the file's name or the job's environment rules a video out.
  EpisodeVideo(std::filesystem::path file, JobSettings settings);

  /// Plays the evaluation's first episode again, and adds `video` to the output.
  void film(const Evaluate& evaluate, Output& output) const;

 private:
  std::filesystem::path file_;
  JobSettings settings_;
};

}  // namespace rollq
