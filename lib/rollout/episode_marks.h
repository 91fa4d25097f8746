// Where each episode of a pinned lane began in its history, and a hash of what it has shown since.
// The marks travel in the lane's state, and have the same size however long the episodes are.
#pragma once

#include "lib/env/env_group.h"
#include "schema/fragment_generated.h"
#include "schema/rollout_generated.h"

namespace rollq {

/// An episode with more steps is not kept in the history.
constexpr std::int64_t kMaxHistorySteps = 120'000;

struct EpisodeMark {
  /// Its row::kEpisode, from which its seed follows.
  std::int64_t episode = 0;
  /// The number of the part in which it began, and its environment's steps in that part until then.
  std::int64_t part = 0;
  std::int64_t offset = 0;
  /// The size of all parts before that one.
  std::int64_t bytes_before = 0;
  std::int64_t steps = 0;
  std::uint64_t hash = 0;
};

struct EnvMarks {
  EpisodeMark newest;
  /// What a rebuild repeats: `newest`, or until that has taken a step, the episode before it.
  EpisodeMark repeated;
  /// The row::kEpisode under way. It is past that of `newest` if episodes go on from each other.
  std::int64_t episode = 0;
};

struct LaneMarks {
  /// No episode has begun.
  explicit LaneMarks(std::size_t count) : envs(count) {}

  /// Empty if the state has no marks. Throws FormatError if they are another lane's.
  static std::optional<LaneMarks> of(const Columns& state, std::size_t count);
  void save_into(Columns& state) const;

  /// The environment has been reset, after `offset` steps in the part under way.
  void begin(std::size_t env, std::int64_t episode, std::int64_t offset, const EnvOutput& out);

  /// It has taken its step number `offset` of that part.
  void step(std::size_t env, std::int64_t offset, const EnvOutput& out);

  /// How many parts the lane has made, and their size.
  std::int64_t parts = 0;
  std::int64_t bytes = 0;
  std::vector<EnvMarks> envs;
};

/// Makes one rollout's part of the history.
class HistoryWriter {
 public:
  explicit HistoryWriter(LaneMarks marks);

  void begin(std::size_t env, std::int64_t episode, const EnvOutput& out) {
    marks_.begin(env, episode, steps_[env], out);
  }
  void step(std::size_t env, const EnvActions& actions, const EnvOutput& out);

  /// Gives `fragment` the part and the number of parts that are still needed, and `state` the
  /// marks. `older` is how many parts the history has so far.
  void finish(const wire::RolloutT& request, const Normalizers& normalizers, std::int64_t older,
              wire::FragmentT& fragment, Columns& state);

 private:
  LaneMarks marks_;
  std::vector<std::int32_t> steps_;
  std::vector<Bytes> actions_;
};

}  // namespace rollq
