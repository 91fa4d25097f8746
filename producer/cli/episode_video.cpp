#include "producer/cli/episode_video.h"

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/log.h"
#include "lib/core/text.h"
#include "producer/cli/table.h"

namespace rollq {

EpisodeVideo::EpisodeVideo(std::filesystem::path file, JobSettings settings)
    : file_(std::move(file)), settings_(std::move(settings)) {
  if (!holds(std::array{".gif", ".mp4", ".webm"}, file_.extension().string())) {
    throw InputError(fmt::format("--video: {} must end in .gif, .mp4 or .webm", file_.string()));
  }
  if (file_.has_parent_path() && !std::filesystem::is_directory(file_.parent_path())) {
    throw InputError(fmt::format("--video: there is no folder {}", file_.parent_path().string()));
  }
  EnvSettings& env = settings_.evaluation.env;
  if (env.kind == EnvKind::builtin) {
    say("built-in environments draw nothing, so the video is of Gymnasium's {}", env.id);
    env.kind = EnvKind::gymnasium;
  }
  if (!is_gymnasium(env)) {
    throw InputError("--video films only a job whose environment is env.gymnasium or built in");
  }
  if (env.vector) {
    throw InputError("--video cannot film a vector environment; add --set env.vector=false");
  }
  env.function.clear();
  settings_.evaluation.episodes = 1;
}

void EpisodeVideo::film(const Evaluate& evaluate, Output& output) const {
  // So that an episode that fails leaves no broken file.
  const TemporaryFolder folder;
  const std::filesystem::path draft =
      std::filesystem::absolute(folder.path() / ("episode" + file_.extension().string()));
  const wire::FragmentT played = evaluate(settings_, {.video = draft});
  write_file(file_, read_file(draft));
  const double score = played.episode_returns.at(0);
  const auto length = played.episode_lengths.at(0);
  output.data["video"] = {{"file", file_.string()}, {"return", score}, {"length", length}};
  output.text += render_table({{"video     ", fmt::format("{}: {}, return {:.5g}", file_.string(),
                                                          counted(length, "step"), score)}});
}

}  // namespace rollq
