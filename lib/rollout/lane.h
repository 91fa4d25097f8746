// A group of single-agent environments that one policy plays, episode after episode.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/batch/recorder.h"
#include "lib/env/env_group.h"
#include "lib/model/actor.h"
#include "lib/model/policy.h"

namespace rollq {

/// Which of a job's environments a lane holds.
struct LanePlace {
  std::uint64_t seed = 0;
  std::int64_t first_env = 0;
  std::size_t envs = 0;
};

/// What is drawn for that purpose in the episode with this row::kEpisode follows from this key.
std::uint64_t episode_key(const LanePlace& place, Purpose purpose, std::int64_t episode);

/// Reads each environment's row::kEpisode from a lane's state. Throws FormatError for another's.
void load_episode_numbers(const Columns& state, const LanePlace& place,
                          std::span<std::int64_t> episodes);

/// In the order in which they ended.
struct FinishedEpisodes {
  std::vector<double> returns;
  std::vector<std::int32_t> lengths;
};

/// An episode's start and its action noise come from (seed, environment, episode number) alone.
/// Call start, then act and advance in turn. Both throw Error on a number that is not finite.
class Lane {
 public:
  /// Keeps the references. `recorder` is null if no rows are wanted.
  Lane(EnvGroup& group, const LanePlace& place, const Policy& policy, Actor& actor,
       Recorder* recorder);

  /// `state` is what save gave, or empty for a new lane. Throws FormatError for another lane's.
  void start(const Columns& state);

  /// Chooses an action for each environment that still plays.
  void act(bool greedy);

  /// Takes those actions. With `last_episodes`, an environment whose episode ends stops playing.
  void advance(bool last_episodes);

  /// How many calls of act and advance make one step of all environments.
  static std::size_t parts() { return 1; }

  bool playing() const { return !live_.empty(); }

  /// Ends the recorded segments of episodes that go on.
  void cut();

  /// Either all environments still play, or none does. Then their own state is not needed.
  Columns save() const;

  const FinishedEpisodes& finished() const { return finished_; }

 private:
  void load_progress(const Columns& state);
  std::span<const float> live_observations();
  void pass_actions();
  void end_episode(std::size_t slot);
  void drop_restarted();
  void require_finite(std::span<const float> values, std::string_view field) const;

  EnvGroup& group_;
  const Seat& seat_;
  LanePlace place_;
  const Policy& policy_;
  Actor& actor_;
  Recorder* recorder_;
  EnvActions actions_;
  EnvOutput output_;
  FinishedEpisodes finished_;
  std::int64_t step_ = 0;

  /// For each environment, of its present episode: row::kEpisode, and the return and length so far.
  std::vector<std::int64_t> episodes_;
  std::vector<double> returns_;
  std::vector<std::int32_t> lengths_;

  /// The environments that still play. The members after it have a slot for each of those.
  std::vector<std::uint32_t> live_;
  std::vector<RandomStream> noise_;
  std::vector<float> observations_;
  std::vector<float> filtered_;
  std::vector<std::int32_t> choices_;
  std::vector<float> values_;
  std::vector<float> log_probs_;
  std::vector<float> rewards_;
};

}  // namespace rollq
