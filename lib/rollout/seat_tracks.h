// One seat in each of a lane's environments: who plays it, what it has seen, and its last decision.
//
// A decision is open until the seat acts again or its episode ends, since others' moves may pay it
// until then. Only then does it become a row, be that in a later fragment.
#pragma once

#include "lib/rollout/inference_batch.h"
#include "lib/rollout/segment_log.h"

namespace rollq {

class SeatTracks {
 public:
  /// What the lane's seats share. `logs` has one for each player, null unless its rows are wanted.
  struct Shared {
    std::span<const std::int64_t> episodes;
    std::span<SegmentLog* const> logs;
    /// Whether rows get row::kUnscaledReward.
    bool keeps_unscaled = false;
  };

  /// `memory` is the most that any of its players has.
  SeatTracks(const Seat& seat, std::uint32_t index, std::size_t memory, const Shared& shared);

  /// `noise` is the key of the episode's action noise.
  void begin_episode(std::uint32_t env, std::int32_t player, std::uint64_t noise);

  /// The seat acts next.
  void observe(std::uint32_t env, const SeatOutput& out);
  void offer(std::uint32_t env, InferenceBatch& inference) const;
  /// Takes the decision from the row that `offer` made.
  void decide(std::uint32_t env, const InferenceBatch& inference, std::size_t row, Column& actions);
  void decide_randomly(std::uint32_t env, Column& actions);
  /// Draws the seed of a decision that a function is to make.
  FunctionTurn function_turn(std::uint32_t env) { return {env, index_, noise_[env].bits()}; }

  /// Takes a step's reward and ending.
  void settle(std::uint32_t env, const SeatOutput& out);
  /// The environment's episode is over.
  void end_episode(std::uint32_t env);
  /// It is broken off. With `is_void`, the step that the open decision was made for never happened.
  void abandon(std::uint32_t env, bool is_void);
  /// The fragment is over.
  void cut(std::uint32_t env);

  std::int32_t player(std::uint32_t env) const { return players_[env]; }
  double earned(std::uint32_t env) const { return returns_[env]; }
  /// Whether it has acted or been paid in this episode.
  bool takes_part(std::uint32_t env) const { return has_seen_[env] != 0 || returns_[env] != 0; }

  /// Shares its elements with the tracks.
  const Columns& save();
  /// After begin_episode. Throws FormatError for the state of another seat.
  void load(const Columns& state);

 private:
  /// What `open_` holds.
  static constexpr std::uint8_t kNone = 0;
  static constexpr std::uint8_t kDecided = 1;
  static constexpr std::uint8_t kTerminated = 2;
  static constexpr std::uint8_t kTruncated = 3;

  template <class T>
  std::span<T> of_env(std::span<T> all, std::uint32_t env) const {
    const std::size_t width = all.size() / players_.size();
    return all.subspan(env * width, width);
  }
  bool has_ended(std::uint32_t env) const { return open_[env] >= kTerminated; }
  void write_row(std::uint32_t env);
  void end_segment(std::uint32_t env, SegmentEnd ending, ByteView next_frame, ByteView next_mask);
  ByteView newest_frame(std::uint32_t env) const { return of_env(frames_, env).last(frame_bytes_); }

  const Seat& seat_;
  std::uint32_t index_;
  Shared shared_;
  std::size_t frame_bytes_;
  std::vector<RandomStream> noise_;

  /// The spans below are its elements, with a row for each environment.
  Columns state_;
  std::span<std::int32_t> players_;
  std::span<std::int64_t> noise_positions_;
  std::span<double> returns_;
  std::span<std::uint8_t> has_seen_;
  std::span<std::uint8_t> frames_;
  std::span<std::uint8_t> masks_;
  std::span<float> memory_;
  /// The bytes of the open decision. What is paid before a seat's first decision goes to that one.
  std::span<std::uint8_t> open_;
  std::span<std::uint8_t> actions_;
  std::span<float> log_probs_;
  std::span<float> rewards_;
  std::span<float> unscaled_rewards_;
  std::span<float> memory_before_;
  /// What followed it, if that was a truncation; else zeros.
  std::span<std::uint8_t> final_frames_;
  std::span<std::uint8_t> final_masks_;
};

}  // namespace rollq
