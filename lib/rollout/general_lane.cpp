#include "lib/rollout/general_lane.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/job/seat_model.h"
#include "lib/model/finite.h"

namespace rollq {
namespace {

/// Where in an episode's noise its players are drawn: past the stretch of any seat.
constexpr std::uint64_t kCastingNoise = std::uint64_t{1} << 63;
/// Else a task that must finish its episodes could wait for ever.
constexpr int kMaxInterruptionsInARow = 50;

std::string seat_prefix(std::size_t seat) { return fmt::format("seat.{}.", seat); }

}  // namespace

GeneralLane::GeneralLane(LiveGroup& live, const LanePlace& place, const PolicyMapping& mapping,
                         std::span<const LoadedPolicy> policies, EpisodeStats& scores,
                         Keeping keeping)
    : group_(*live.group),
      output_(live.output),
      spec_(group_.spec()),
      place_(place),
      mapping_(mapping),
      scores_(scores),
      actions_(spec_, place.envs),
      logs_(mapping.players().size()),
      wanted_logs_(logs_.size()),
      function_turns_(logs_.size()),
      is_untried_(logs_.size(), keeping == Keeping::nothing ? 0 : 1),
      lengths_(place.envs),
      interruptions_(place.envs),
      acted_(place.envs * spec_.seats.size()) {
  for (std::uint32_t env = 0; env < place.envs; ++env) {
    live_.push_back(env);
    episodes_.push_back((place.first_env + env) << row::kEpisodeCountBits);
  }
  if (live.second_half > 0) add_part(0, live.second_half);
  add_part(live.second_half, place.envs);
  add_players(policies, keeping);
}

void GeneralLane::add_part(std::size_t first, std::size_t end) {
  parts_.push_back({first, end, std::vector<std::optional<InferenceBatch>>(logs_.size()),
                    std::vector<std::vector<SeatPlace>>(logs_.size())});
}

std::span<const std::uint32_t> GeneralLane::live_in(const Part& part) const {
  return {std::ranges::lower_bound(live_, part.first), std::ranges::lower_bound(live_, part.end)};
}

void GeneralLane::add_players(std::span<const LoadedPolicy> policies, Keeping keeping) {
  const bool keeps_unscaled = spec_.scales_rewards && keeping == Keeping::rows_for_log;
  seats_.reserve(spec_.seats.size());
  for (std::uint32_t seat = 0; seat < spec_.seats.size(); ++seat) {
    std::size_t most_memory = 0;
    for (std::int32_t index = 0; index < std::ssize(logs_); ++index) {
      const wire::PlayerT& player = mapping_.players()[index];
      if (player.blob < 0 || !mapping_.may_play(index, seat)) continue;
      if (player.blob >= std::ssize(policies)) {
        throw FormatError(fmt::format("the task lacks the policy '{:.80}'", player.policy));
      }
      const ModelSpec& model = policies[player.blob].policy->model;
      require_fit(model, spec_.seats[seat], spec_.id);
      most_memory = std::max(most_memory, memory_form_of(model).size);
      if (parts_.front().inference_batches[index]) continue;
      for (Part& part : parts_) part.inference_batches[index].emplace(policies[player.blob]);
      if (keeping == Keeping::nothing || !player.trains) continue;
      // Only Q-learning and logs need final masks, and other jobs' learners may not know of them.
      const bool final_masks = model.has_action_values() || keeping == Keeping::rows_for_log;
      wanted_logs_[index] =
          &logs_[index].emplace(spec_.seats[seat], memory_form_of(model), index, final_masks);
    }
    seats_.emplace_back(spec_.seats[seat], seat, most_memory,
                        SeatTracks::Shared{episodes_, wanted_logs_, keeps_unscaled});
  }
}

void GeneralLane::start(const Columns& state, bool is_as_saved, HistoryWriter* history) {
  history_ = history;
  if (!state.empty()) load_episode_numbers(state, place_, episodes_);
  if (!has_episodes(state)) return begin_all();
  load_progress(state);
  if (is_as_saved) return;
  if (spec_.saves_state) return group_.load(state.under("env."), output_);
  for (const std::uint32_t env : live_) {
    for (SeatTracks& seat : seats_) seat.abandon(env, /*is_void=*/false);
    scores_.moved_episodes += lengths_[env] > 0 ? 1 : 0;
    ++episodes_[env];
  }
  begin_all();
}

void GeneralLane::load_progress(const Columns& state) {
  constexpr std::int32_t kLongest = 1 << 30;
  for (const std::uint32_t env : live_) begin_episode(env);
  std::ranges::copy(state.get<std::int32_t>("length", {std::ssize(live_)}), lengths_.begin());
  for (std::size_t seat = 0; seat < seats_.size(); ++seat) {
    seats_[seat].load(state.under(seat_prefix(seat)));
    for (const std::uint32_t env : live_) {
      const std::int32_t player = seats_[seat].player(env);
      if (player >= 0 && mapping_.may_play(player, seat) &&
          std::isfinite(seats_[seat].earned(env)) && lengths_[env] >= 0 &&
          lengths_[env] <= kLongest) {
        continue;
      }
      throw FormatError("the lane state holds an episode that this job cannot have played");
    }
  }
}

Columns GeneralLane::save() {
  Columns state;
  state.set("episode", Column::of(episodes_));
  if (!playing()) return state;
  state.set("length", Column::of(lengths_));
  for (std::size_t seat = 0; seat < seats_.size(); ++seat) {
    state.merge(seats_[seat].save(), seat_prefix(seat));
  }
  if (spec_.saves_state) state.merge(group_.save(), "env.");
  return state;
}

void GeneralLane::begin_episode(std::uint32_t env) {
  const std::uint64_t noise = episode_key(place_, Purpose::action, episodes_[env]);
  std::vector<std::int32_t> players(seats_.size());
  mapping_.draw(RandomStream(noise, kCastingNoise), players);
  for (std::size_t seat = 0; seat < seats_.size(); ++seat) {
    seats_[seat].begin_episode(env, players[seat], noise);
  }
  lengths_[env] = 0;
  actions_.next_seeds[env] = episode_key(place_, Purpose::episode, episodes_[env] + 1);
}

void GeneralLane::begin_all() {
  std::vector<std::uint64_t> seeds(place_.envs);
  for (const std::uint32_t env : live_) {
    seeds[env] = episode_key(place_, Purpose::episode, episodes_[env]);
  }
  group_.reset(seeds, output_);
  for (const std::uint32_t env : live_) {
    begin_episode(env);
    observe(env);
    if (history_ != nullptr) history_->begin(env, episodes_[env], output_);
  }
}

void GeneralLane::narrow_to(std::size_t envs) {
  for (; live_.size() > envs; live_.pop_back()) actions_.stepping[live_.back()] = 0;
}

void GeneralLane::observe(std::uint32_t env) {
  for (std::uint32_t seat = 0; seat < seats_.size(); ++seat) {
    const SeatOutput& out = output_.seats[seat];
    if (out.acts[env] == 0) continue;
    require_finite(out.observations, {env, seat}, "observation");
    const FlatSpace& action = spec_.seats[seat].action;
    if (spec_.seats[seat].masked &&
        !allows_some_action(action, out.masks.bytes().subspan(env * out.masks.row_size()))) {
      refuse({env, seat}, "action_mask allows no action, though it is the agent's turn");
    }
    seats_[seat].observe(env, out);
  }
}

/// Changes nothing that is saved, since a fragment may end before the part's turn.
void GeneralLane::offer(Part& part) {
  if (std::exchange(part.is_offered, true)) return;
  for (const std::uint32_t env : live_in(part)) {
    for (std::uint32_t seat = 0; seat < seats_.size(); ++seat) {
      const std::int32_t player = seats_[seat].player(env);
      if (output_.seats[seat].acts[env] == 0 || !part.inference_batches[player]) continue;
      seats_[seat].offer(env, *part.inference_batches[player]);
      part.turns[player].push_back({env, seat});
    }
  }
  for (std::size_t player = 0; parts_.size() > 1 && player < part.turns.size(); ++player) {
    if (!part.turns[player].empty()) part.inference_batches[player]->start();
  }
}

void GeneralLane::act(bool greedy) {
  Part& part = parts_[next_part_];
  offer(part);
  offer(parts_[(next_part_ + 1) % parts_.size()]);
  for (const std::uint32_t env : live_in(part)) {
    for (std::uint32_t seat = 0; seat < seats_.size(); ++seat) {
      const std::uint8_t acts = output_.seats[seat].acts[env];
      acted_[env * seats_.size() + seat] = acts;
      if (acts != 0 && !part.inference_batches[seats_[seat].player(env)]) {
        decide_without_weights({env, seat});
      }
    }
  }
  for (std::size_t player = 0; player < part.turns.size(); ++player) {
    if (!function_turns_[player].empty()) call_function(player);
    if (part.turns[player].empty()) continue;
    InferenceBatch& inference = *part.inference_batches[player];
    inference.act(greedy);
    std::size_t row = 0;
    for (const auto& [env, seat] : part.turns[player]) {
      seats_[seat].decide(env, inference, row++, actions_.seats[seat]);
    }
    inference.clear();
    part.turns[player].clear();
  }
  part.is_offered = false;
}

void GeneralLane::decide_without_weights(const SeatPlace& place) {
  SeatTracks& seat = seats_[place.seat];
  const std::int32_t player = seat.player(place.env);
  if (mapping_.players()[player].is_function) {
    function_turns_[player].push_back(seat.function_turn(place.env));
  } else {
    seat.decide_randomly(place.env, actions_.seats[place.seat]);
  }
}

void GeneralLane::call_function(std::size_t player) {
  const std::string& policy = mapping_.players()[player].policy;
  const std::vector<FunctionTurn> turns = std::exchange(function_turns_[player], {});
  group_.decide(policy, turns, actions_);
  if (std::exchange(is_untried_[player], 0) == 0) return;
  // A rebuild repeats actions and calls no function, so it would never notice one with a memory.
  EnvActions again = actions_;
  for (Column& column : again.seats) column = column.clone();
  group_.decide(policy, turns, again);
  if (again.seats == actions_.seats) return;
  irreproducible_ = fmt::format(
      "policies.{}.function gave two different actions for the same observation and seed; it must "
      "keep nothing from call to call",
      policy);
}

void GeneralLane::step_group(const Part& part) {
  if (parts_.size() == 1) return group_.step(actions_, output_);
  std::vector<std::uint8_t> stepping(place_.envs);
  for (const std::uint32_t env : live_in(part)) stepping[env] = 1;
  stepping.swap(actions_.stepping);
  group_.step(actions_, output_);
  stepping.swap(actions_.stepping);
}

void GeneralLane::advance(bool last_episodes) {
  const Part& part = parts_[std::exchange(next_part_, (next_part_ + 1) % parts_.size())];
  step_group(part);
  for (const std::uint32_t env : live_in(part)) {
    if (history_ != nullptr) history_->step(env, actions_, output_);
    const bool is_interrupted = output_.interrupted[env] != 0;
    if (is_interrupted) {
      interrupt(env);
    } else {
      const auto acted = std::span(acted_).subspan(env * seats_.size(), seats_.size());
      settle(env, std::ranges::any_of(acted, std::identity()));
    }
    if (output_.restarted[env] != 0) {
      if (!is_interrupted) finish_episode(env);
      ++episodes_[env];
      begin_episode(env);
      if (last_episodes && !is_interrupted) actions_.stepping[env] = 0;
    }
    if (actions_.stepping[env] != 0) observe(env);
  }
  std::erase_if(live_, [&](std::uint32_t env) { return actions_.stepping[env] == 0; });
}

void GeneralLane::settle(std::uint32_t env, bool has_acted) {
  lengths_[env] += has_acted ? 1 : 0;
  scores_.steps += has_acted ? 1 : 0;
  for (std::uint32_t seat = 0; seat < seats_.size(); ++seat) {
    const SeatOutput& out = output_.seats[seat];
    if (!std::isfinite(out.rewards[env])) refuse({env, seat}, "reward is NaN or infinite");
    if (out.truncated[env] != 0) {
      require_finite(out.final_observations, {env, seat}, "final observation");
    }
    seats_[seat].settle(env, out);
  }
}

void GeneralLane::finish_episode(std::uint32_t env) {
  std::vector<SeatResult> results;
  for (std::size_t index = 0; index < seats_.size(); ++index) {
    SeatTracks& seat = seats_[index];
    seat.end_episode(env);
    if (seat.takes_part(env)) results.push_back({index, seat.player(env), seat.earned(env)});
  }
  scores_.add_episode(mapping_, spec_, results, lengths_[env], output_.metrics[env]);
  interruptions_[env] = 0;
}

void GeneralLane::interrupt(std::uint32_t env) {
  for (std::size_t seat = 0; seat < seats_.size(); ++seat) {
    seats_[seat].abandon(env, /*is_void=*/acted_[env * seats_.size() + seat] != 0);
  }
  ++scores_.interrupted_episodes;
  if (++interruptions_[env] < kMaxInterruptionsInARow) return;
  throw Error(fmt::format("{} crashed or hung in {} episodes in a row; `rollq check` shows why",
                          spec_.id, kMaxInterruptionsInARow));
}

std::size_t GeneralLane::recorded_bytes() const {
  std::size_t bytes = 0;
  for (const SegmentLog* log : wanted_logs_) bytes += log == nullptr ? 0 : log->bytes();
  return bytes;
}

std::vector<Columns> GeneralLane::take_rows() {
  for (const std::uint32_t env : live_) {
    for (SeatTracks& seat : seats_) seat.cut(env);
  }
  std::vector<Columns> rows;
  for (std::size_t player = 0; player < logs_.size(); ++player) {
    if (!mapping_.players()[player].trains) continue;
    rows.push_back(logs_[player] ? logs_[player]->rows() : Columns());
  }
  return rows;
}

void GeneralLane::require_finite(const Column& column, const SeatPlace& place,
                                 std::string_view field) const {
  if (column.dtype() != DType::f32) return;
  const std::size_t width = column.size() / place_.envs;
  if (all_finite(column.as<float>().subspan(place.env * width, width))) return;
  refuse(place, fmt::format("{} is NaN or infinite", field));
}

void GeneralLane::refuse(const SeatPlace& place, std::string_view what) const {
  throw Error(fmt::format("the {}: at step {} of an episode of {}, for the agent '{}'", what,
                          lengths_[place.env], spec_.id, spec_.seats[place.seat].agent));
}

}  // namespace rollq
