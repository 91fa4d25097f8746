// A group of environments of any kind, played by any policy mapping: with several seats, masks,
// stacked frames and memory. For one plain seat it gives the same rows as Lane, which is faster.
#pragma once

#include <optional>

#include "lib/rollout/episode_marks.h"
#include "lib/rollout/episode_stats.h"
#include "lib/rollout/seat_tracks.h"

namespace rollq {

/// Environments, with what they last gave.
struct LiveGroup {
  explicit LiveGroup(std::unique_ptr<EnvGroup> made, std::size_t envs)
      : group(std::move(made)), output(group->spec(), envs) {}

  std::unique_ptr<EnvGroup> group;
  EnvOutput output;
  /// Unless it is 0, the environments before this one and the rest step in turns.
  std::size_t second_half = 0;
};

/// What a lane keeps of the decisions of those that train.
enum class Keeping : std::uint8_t { nothing, rows, rows_for_log };

/// An episode's start, players and action noise come from (seed, environment, episode number)
/// alone. Call start, then act and advance in turn. Both throw Error on a number that is not
/// finite.
class GeneralLane {
 public:
  /// Keeps the references. `policies` are the task's blobs. Throws FormatError if one does not fit
  /// a seat that it may play.
  GeneralLane(LiveGroup& live, const LanePlace& place, const PolicyMapping& mapping,
              std::span<const LoadedPolicy> policies, EpisodeStats& scores, Keeping keeping);
  GeneralLane(const GeneralLane&) = delete;
  GeneralLane& operator=(const GeneralLane&) = delete;

  /// `state` is what save gave, or empty for a new lane. Unless the group is still as it was then,
  /// or can be loaded, the episodes under way are truncated. Throws FormatError for another lane's.
  /// `history` is told of each start and step from then on, unless it is null.
  void start(const Columns& state, bool is_as_saved, HistoryWriter* history = nullptr);

  /// Whether a lane that starts from this state goes on with episodes that are under way.
  static bool has_episodes(const Columns& state) { return state.find("length") != nullptr; }

  /// After start: only so many environments play.
  void narrow_to(std::size_t envs);

  /// How many calls of act and advance make one step of all environments. With two, the half that
  /// is not next to step is given to the actors first, so that a GPU works on it during that step.
  std::size_t parts() const { return parts_.size(); }

  void act(bool greedy);

  /// Takes those actions. With `last_episodes`, an environment whose episode ends stops playing.
  void advance(bool last_episodes);

  /// Empty unless a policy's function has shown that it keeps something from call to call.
  const std::string& irreproducible() const { return irreproducible_; }

  bool playing() const { return !live_.empty(); }
  std::size_t recorded_bytes() const;

  /// Ends the fragment. There is one set for each player that trains, empty if it has no row.
  std::vector<Columns> take_rows();

  /// Either all environments still play, or none does.
  Columns save();

 private:
  /// Environments that step together, from `first` up to `end`.
  struct Part {
    std::size_t first = 0;
    std::size_t end = 0;
    /// For each player.
    std::vector<std::optional<InferenceBatch>> inference_batches;
    std::vector<std::vector<SeatPlace>> turns;
    bool is_offered = false;
  };

  void add_part(std::size_t first, std::size_t end);
  std::span<const std::uint32_t> live_in(const Part& part) const;
  void offer(Part& part);
  void decide_without_weights(const SeatPlace& place);
  void call_function(std::size_t player);
  void step_group(const Part& part);
  void add_players(std::span<const LoadedPolicy> policies, Keeping keeping);
  void load_progress(const Columns& state);
  void begin_episode(std::uint32_t env);
  void begin_all();
  void observe(std::uint32_t env);
  void settle(std::uint32_t env, bool has_acted);
  void finish_episode(std::uint32_t env);
  void interrupt(std::uint32_t env);
  void require_finite(const Column& column, const SeatPlace& place, std::string_view field) const;
  [[noreturn]] void refuse(const SeatPlace& place, std::string_view what) const;

  EnvGroup& group_;
  EnvOutput& output_;
  const EnvSpec& spec_;
  LanePlace place_;
  const PolicyMapping& mapping_;
  EpisodeStats& scores_;
  EnvActions actions_;
  HistoryWriter* history_ = nullptr;

  std::vector<Part> parts_;
  std::size_t next_part_ = 0;

  /// For each player.
  std::vector<std::optional<SegmentLog>> logs_;
  std::vector<SegmentLog*> wanted_logs_;
  std::vector<std::vector<FunctionTurn>> function_turns_;
  /// Whether its function is still to be asked one question twice.
  std::vector<std::uint8_t> is_untried_;
  std::string irreproducible_;

  /// For each environment: row::kEpisode, the episode's length so far, and how many episodes in a
  /// row have been interrupted.
  std::vector<std::int64_t> episodes_;
  std::vector<std::int32_t> lengths_;
  std::vector<int> interruptions_;
  /// For each environment, whether each seat acted in the step under way.
  std::vector<std::uint8_t> acted_;
  std::vector<SeatTracks> seats_;
  std::vector<std::uint32_t> live_;
};

}  // namespace rollq
