#include "lib/rollout/seat_tracks.h"

#include <algorithm>
#include <cstring>

namespace rollq {
namespace {

/// Each seat draws from its own stretch of an episode's noise.
constexpr int kSeatNoiseBits = 40;

}  // namespace

SeatTracks::SeatTracks(const Seat& seat, std::uint32_t index, std::size_t memory,
                       const Shared& shared)
    : seat_(seat),
      index_(index),
      shared_(shared),
      frame_bytes_(seat.observation.size() * size_of(seat.observation.dtype)),
      noise_(shared.episodes.size()) {
  const auto rows_of = [&](std::size_t width) {
    return Shape{std::ssize(noise_), static_cast<std::int64_t>(width)};
  };
  const bool has_images = seat.observation.is_image() || seat.pixels_among_floats() > 0;
  const Codec codec = has_images ? Codec::zstd : Codec::raw;
  players_ = state_.add<std::int32_t>("player", rows_of(1));
  noise_positions_ = state_.add<std::int64_t>("noise_position", rows_of(1));
  returns_ = state_.add<double>("return", rows_of(1));
  has_seen_ = state_.add<std::uint8_t>("has_seen", rows_of(1));
  frames_ = state_.add<std::uint8_t>("frames", rows_of(frame_bytes_ * seat.frame_stack), codec);
  masks_ = state_.add<std::uint8_t>("mask", rows_of(seat.masked ? seat.action.mask_size() : 0));
  memory_ = state_.add<float>("memory", rows_of(memory));
  open_ = state_.add<std::uint8_t>("open", rows_of(1));
  actions_ =
      state_.add<std::uint8_t>("action", rows_of(seat.action.size() * size_of(seat.action.dtype)));
  log_probs_ = state_.add<float>("log_prob", rows_of(1));
  rewards_ = state_.add<float>("reward", rows_of(1));
  memory_before_ = state_.add<float>("memory_before", rows_of(memory));
  final_frames_ = state_.add<std::uint8_t>("final_frame", rows_of(frame_bytes_), codec);
  if (shared.keeps_unscaled) {
    unscaled_rewards_ = state_.add<float>(row::kUnscaledReward, rows_of(1));
  }
  if (!seat.masked) return;
  final_masks_ = state_.add<std::uint8_t>(row::kFinalMask, rows_of(seat.action.mask_size()));
}

void SeatTracks::begin_episode(std::uint32_t env, std::int32_t player, std::uint64_t noise) {
  players_[env] = player;
  noise_[env] = RandomStream(noise, std::uint64_t{index_} << kSeatNoiseBits);
  returns_[env] = 0;
  rewards_[env] = 0;
  if (shared_.keeps_unscaled) unscaled_rewards_[env] = 0;
  has_seen_[env] = 0;
  std::ranges::fill(of_env(memory_, env), 0.0F);
}

void SeatTracks::observe(std::uint32_t env, const SeatOutput& out) {
  // An agent may come back after its end.
  if (has_ended(env)) end_episode(env);
  write_row(env);
  const ByteView frame = of_env(out.observations.bytes(), env);
  const std::span<std::uint8_t> frames = of_env(frames_, env);
  std::size_t kept = 0;
  if (std::exchange(has_seen_[env], 1) != 0) {
    kept = frames.size() - frame_bytes_;
    std::memmove(frames.data(), frames.data() + frame_bytes_, kept);
  }
  for (; kept < frames.size(); kept += frame_bytes_) {
    std::memcpy(&frames[kept], frame.data(), frame_bytes_);
  }
  if (seat_.masked) std::ranges::copy(of_env(out.masks.bytes(), env), of_env(masks_, env).begin());
}

void SeatTracks::offer(std::uint32_t env, InferenceBatch& inference) const {
  inference.add(of_env(frames_, env), of_env(masks_, env), of_env(memory_, env), noise_[env]);
}

void SeatTracks::decide(std::uint32_t env, const InferenceBatch& inference, std::size_t row,
                        Column& actions) {
  pass_action(seat_.action, inference.action(row), actions, env);
  open_[env] = kDecided;
  noise_[env] = inference.noise(row);
  log_probs_[env] = inference.log_prob(row);
  std::ranges::copy(inference.action(row), of_env(actions_, env).begin());
  std::ranges::copy(of_env(memory_, env), of_env(memory_before_, env).begin());
  std::ranges::copy(inference.memory(row), of_env(memory_, env).begin());
}

void SeatTracks::decide_randomly(std::uint32_t env, Column& actions) {
  pass_random_action(seat_.action, of_env(masks_, env), noise_[env], actions, env);
}

void SeatTracks::settle(std::uint32_t env, const SeatOutput& out) {
  returns_[env] += out.earned(env);
  rewards_[env] += out.rewards[env];
  if (shared_.keeps_unscaled) unscaled_rewards_[env] += out.earned(env);
  if (open_[env] != kDecided) return;
  // It stays open for what the rest of the game pays it.
  if (out.terminated[env] != 0) {
    open_[env] = kTerminated;
  } else if (out.truncated[env] != 0) {
    open_[env] = kTruncated;
    std::ranges::copy(of_env(out.final_observations.bytes(), env),
                      of_env(final_frames_, env).begin());
    if (!seat_.masked) return;
    std::ranges::copy(of_env(out.final_masks.bytes(), env), of_env(final_masks_, env).begin());
  }
}

void SeatTracks::end_episode(std::uint32_t env) {
  const bool is_truncated = open_[env] == kTruncated;
  write_row(env);
  if (!is_truncated) return end_segment(env, SegmentEnd::terminated, {}, {});
  end_segment(env, SegmentEnd::truncated, of_env(final_frames_, env), of_env(final_masks_, env));
  std::ranges::fill(of_env(final_frames_, env), 0);
  std::ranges::fill(of_env(final_masks_, env), 0);
}

void SeatTracks::abandon(std::uint32_t env, bool is_void) {
  if (has_ended(env)) return end_episode(env);
  if (is_void) open_[env] = kNone;
  // What followed an open decision is unknown, so its own observation stands in.
  write_row(env);
  end_segment(env, SegmentEnd::truncated, newest_frame(env), of_env(masks_, env));
}

void SeatTracks::cut(std::uint32_t env) {
  end_segment(env, SegmentEnd::cut, newest_frame(env), of_env(masks_, env));
}

void SeatTracks::write_row(std::uint32_t env) {
  if (std::exchange(open_[env], kNone) == kNone) return;
  const float reward = std::exchange(rewards_[env], 0.0F);
  std::optional<float> unscaled;
  if (shared_.keeps_unscaled) unscaled = std::exchange(unscaled_rewards_[env], 0.0F);
  SegmentLog* log = shared_.logs[players_[env]];
  if (log == nullptr) return;
  log->add({env, index_}, {of_env(frames_, env), of_env(actions_, env), of_env(masks_, env),
                           of_env(memory_before_, env), log_probs_[env], reward, unscaled});
}

void SeatTracks::end_segment(std::uint32_t env, SegmentEnd ending, ByteView next_frame,
                             ByteView next_mask) {
  SegmentLog* log = shared_.logs[players_[env]];
  if (log == nullptr) return;
  log->end_segment({env, index_}, shared_.episodes[env], ending, next_frame, next_mask);
}

const Columns& SeatTracks::save() {
  for (std::size_t env = 0; env < noise_.size(); ++env) {
    noise_positions_[env] = static_cast<std::int64_t>(noise_[env].position());
  }
  return state_;
}

void SeatTracks::load(const Columns& state) {
  for (auto [name, own] : state_) {
    // States that were saved without one of these had no use for it.
    const bool is_optional = name == row::kFinalMask || name == row::kUnscaledReward;
    if (is_optional && state.find(name) == nullptr) continue;
    std::ranges::copy(state.require(name, own.dtype(), own.shape()).bytes(), own.bytes().begin());
  }
  for (std::size_t env = 0; env < noise_.size(); ++env) {
    noise_[env] =
        RandomStream(noise_[env].key(), static_cast<std::uint64_t>(noise_positions_[env]));
  }
}

}  // namespace rollq
