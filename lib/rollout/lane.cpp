#include "lib/rollout/lane.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/job/seat_model.h"
#include "lib/model/finite.h"

namespace rollq {
namespace {

constexpr std::int64_t kEpisodesPerEnv = std::int64_t{1} << row::kEpisodeCountBits;

std::span<const float> row_of(const Column& column, std::size_t index) {
  const std::size_t width = column.row_size();
  return column.as<float>().subspan(index * width, width);
}

}  // namespace

std::uint64_t episode_key(const LanePlace& place, Purpose purpose, std::int64_t episode) {
  return derive_key(place.seed, purpose, static_cast<std::uint64_t>(episode / kEpisodesPerEnv),
                    static_cast<std::uint64_t>(episode % kEpisodesPerEnv));
}

void load_episode_numbers(const Columns& state, const LanePlace& place,
                          std::span<std::int64_t> episodes) {
  const auto saved = state.get<std::int64_t>("episode", {std::ssize(episodes)});
  for (std::int64_t env = 0; env < std::ssize(episodes); ++env) {
    if (saved[env] >> row::kEpisodeCountBits != place.first_env + env) {
      throw FormatError(fmt::format("the lane state holds environment {} where {} should be",
                                    saved[env] >> row::kEpisodeCountBits, place.first_env + env));
    }
    episodes[env] = saved[env];
  }
}

Lane::Lane(EnvGroup& group, const LanePlace& place, const Policy& policy, Actor& actor,
           Recorder* recorder)
    : group_(group),
      seat_(only_seat(group.spec())),
      place_(place),
      policy_(policy),
      actor_(actor),
      recorder_(recorder),
      actions_(group.spec(), place.envs),
      output_(group.spec(), place.envs),
      returns_(place.envs),
      lengths_(place.envs) {
  for (std::uint32_t env = 0; env < place.envs; ++env) {
    live_.push_back(env);
    episodes_.push_back((place.first_env + env) * kEpisodesPerEnv);
  }
}

void Lane::start(const Columns& state) {
  if (!state.empty()) load_episode_numbers(state, place_, episodes_);
  for (const std::uint32_t env : live_) {
    noise_.emplace_back(episode_key(place_, Purpose::action, episodes_[env]));
    actions_.next_seeds[env] = episode_key(place_, Purpose::episode, episodes_[env] + 1);
  }
  if (state.size() > 1) {
    load_progress(state);
  } else {
    std::vector<std::uint64_t> seeds(place_.envs);
    for (const std::uint32_t env : live_)
      seeds[env] = episode_key(place_, Purpose::episode, episodes_[env]);
    group_.reset(seeds, output_);
  }
  require_finite(output_.seats.front().observations.as<float>(), "observation");
}

void Lane::load_progress(const Columns& state) {
  constexpr std::int32_t kLongest = 1 << 30;
  const Shape shape{std::ssize(live_)};
  const auto returns = state.get<double>("return", shape);
  const auto lengths = state.get<std::int32_t>("length", shape);
  const auto positions = state.get<std::int64_t>("noise_position", shape);
  for (const std::uint32_t env : live_) {
    if (!std::isfinite(returns[env]) || lengths[env] < 0 || lengths[env] > kLongest) {
      throw FormatError(fmt::format("the lane state holds an episode of return {} and length {}",
                                    returns[env], lengths[env]));
    }
    returns_[env] = returns[env];
    lengths_[env] = lengths[env];
    noise_[env] = RandomStream(noise_[env].key(), static_cast<std::uint64_t>(positions[env]));
  }
  group_.load(state.under("env."), output_);
}

Columns Lane::save() const {
  Columns state;
  state.set("episode", Column::of(episodes_));
  if (!playing()) return state;
  state.set("return", Column::of(returns_));
  state.set("length", Column::of(lengths_));
  const auto positions = state.add<std::int64_t>("noise_position", {std::ssize(live_)});
  for (const std::uint32_t env : live_) {
    positions[env] = static_cast<std::int64_t>(noise_[env].position());
  }
  state.merge(group_.save(), "env.");
  return state;
}

void Lane::act(bool greedy) {
  const std::span<const float> observations = live_observations();
  std::span<const float> seen = observations;
  if (!policy_.filter.mean.empty()) {
    filtered_.resize(observations.size());
    policy_.filter.apply(observations, filtered_);
    seen = filtered_;
  }
  if (policy_.model.has_one_choice()) {
    choices_.resize(live_.size());
  } else {
    values_.resize(live_.size() * seat_.action.size());
  }
  log_probs_.resize(live_.size());
  actor_.act({.observations = seen,
              .random = greedy ? std::span<RandomStream>() : noise_,
              .exploration = policy_.exploration},
             {choices_, values_, log_probs_});
  require_finite(values_, "policy's action");
  require_finite(log_probs_, "policy's log_prob");
  if (recorder_ != nullptr) {
    recorder_->add_decisions({live_, observations, choices_, values_, log_probs_});
  }
}

std::span<const float> Lane::live_observations() {
  const Column& all = output_.seats.front().observations;
  if (live_.size() == place_.envs) return all.as<float>();
  const std::size_t width = all.row_size();
  observations_.resize(live_.size() * width);
  for (std::size_t slot = 0; slot < live_.size(); ++slot) {
    std::copy_n(&all.as<float>()[live_[slot] * width], width, &observations_[slot * width]);
  }
  return observations_;
}

void Lane::advance(bool last_episodes) {
  pass_actions();
  group_.step(actions_, output_);
  const SeatOutput& seat = output_.seats.front();
  require_finite(seat.rewards, "reward");
  require_finite(seat.observations.as<float>(), "observation");

  rewards_.resize(live_.size());
  for (std::size_t slot = 0; slot < live_.size(); ++slot) {
    const std::uint32_t env = live_[slot];
    rewards_[slot] = seat.rewards[env];
    returns_[env] += seat.rewards[env];
    ++lengths_[env];
    if (output_.restarted[env] != 0) end_episode(slot);
  }
  if (recorder_ != nullptr) recorder_->add_rewards(rewards_);
  if (last_episodes) drop_restarted();
  ++step_;
}

void Lane::pass_actions() {
  if (policy_.model.has_one_choice()) {
    const auto choices = actions_.seats.front().as<std::int32_t>();
    for (std::size_t slot = 0; slot < live_.size(); ++slot) choices[live_[slot]] = choices_[slot];
    return;
  }
  const auto scaled = actions_.seats.front().as<float>();
  const std::size_t width = seat_.action.size();
  for (std::size_t slot = 0; slot < live_.size(); ++slot) {
    scale_action(seat_.action, std::span(values_).subspan(slot * width, width),
                 scaled.subspan(live_[slot] * width, width));
  }
}

void Lane::end_episode(std::size_t slot) {
  const std::uint32_t env = live_[slot];
  const SeatOutput& seat = output_.seats.front();
  const std::span<const float> last = row_of(seat.final_observations, env);
  require_finite(last, "final observation");
  if (recorder_ != nullptr) {
    const SegmentEnd ending =
        seat.terminated[env] != 0 ? SegmentEnd::terminated : SegmentEnd::truncated;
    recorder_->end_segment(env, episodes_[env], ending, last);
  }
  finished_.returns.push_back(std::exchange(returns_[env], 0));
  finished_.lengths.push_back(std::exchange(lengths_[env], 0));
  ++episodes_[env];
  noise_[slot] = RandomStream(episode_key(place_, Purpose::action, episodes_[env]));
  actions_.next_seeds[env] = episode_key(place_, Purpose::episode, episodes_[env] + 1);
}

void Lane::drop_restarted() {
  std::size_t kept = 0;
  for (std::size_t slot = 0; slot < live_.size(); ++slot) {
    if (output_.restarted[live_[slot]] != 0) {
      actions_.stepping[live_[slot]] = 0;
      continue;
    }
    live_[kept] = live_[slot];
    noise_[kept++] = noise_[slot];
  }
  live_.resize(kept);
  noise_.resize(kept);
}

void Lane::cut() {
  for (const std::uint32_t env : live_) {
    recorder_->end_segment(env, episodes_[env], SegmentEnd::cut,
                           row_of(output_.seats.front().observations, env));
  }
}

void Lane::require_finite(std::span<const float> values, std::string_view field) const {
  if (all_finite(values)) return;
  throw Error(fmt::format("the {} is NaN or infinite at step {} of {} under policy version {}",
                          field, step_, group_.spec().id, policy_.version));
}

}  // namespace rollq
