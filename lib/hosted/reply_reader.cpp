#include "lib/hosted/reply_reader.h"

#include <cmath>
#include <cstring>

#include "lib/core/text.h"
#include "lib/hosted/reply_flags.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestMetricName = 200;
constexpr std::size_t kMaxEpisodeMetrics = 1000;

std::size_t observation_bytes(const Seat& seat) {
  return seat.observation.size() * size_of(seat.observation.dtype);
}

std::size_t mask_bytes(const Seat& seat) { return seat.masked ? seat.action.mask_size() : 0; }

template <class T>
std::span<const T> sized(const flatbuffers::Vector<T>* field, std::size_t size, const char* name) {
  const std::size_t found = field == nullptr ? 0 : field->size();
  if (found != size) {
    throw Error(fmt::format("its host sent {} elements of {}, and its seats call for {}", found,
                            name, size));
  }
  return {found == 0 ? nullptr : field->data(), found};
}

/// Copies the first `size` bytes of `from` to that row of `to`, unless `to` is null, and drops
/// them.
void take_row(ByteView& from, std::size_t size, Column* to, std::size_t row) {
  if (to != nullptr && size > 0) std::memcpy(&to->bytes()[row * size], from.data(), size);
  from = from.subspan(size);
}

void copy_row(const Column& from, std::size_t size, Column& to, std::size_t row) {
  ByteView rest = from.bytes().subspan(row * size);
  take_row(rest, size, &to, row);
}

bool someone_acts(const EnvOutput& out, std::size_t env) {
  return std::ranges::any_of(out.seats, [env](const SeatOutput& seat) { return seat.acts[env]; });
}

void read_metrics(const Shard& shard, const wire::HostReply& reply, EnvOutput& out) {
  if (reply.metric_names() == nullptr) return;
  const flatbuffers::uoffset_t count = reply.metric_names()->size();
  const auto envs = sized(reply.metric_envs(), count, "metric_envs");
  const auto values = sized(reply.metric_values(), count, "metric_values");
  for (flatbuffers::uoffset_t index = 0; index < count; ++index) {
    const auto env = static_cast<std::size_t>(envs[index]);
    if (env >= shard.count) throw Error("its host sent a metric of an environment that it lacks");
    Metrics& metrics = out.metrics[shard.first + env];
    const std::string name = reply.metric_names()->Get(index)->str();
    if (std::isfinite(values[index])) {
      metrics[shortened(printable(name), kLongestMetricName)] = values[index];
    }
    if (metrics.size() > kMaxEpisodeMetrics) {
      throw Error(fmt::format("an episode has over {} metrics; keep fewer numbers in its last info",
                              kMaxEpisodeMetrics));
    }
  }
}

}  // namespace

/// One reply's vectors, known to have the right sizes.
struct ReplyReader::Rows {
  std::size_t first = 0;
  std::size_t count = 0;
  ByteView flags;
  ByteView observations;
  ByteView masks;
  /// These are of a step.
  std::span<const float> rewards;
  std::span<const float> unscaled_rewards;
  ByteView endings;
  ByteView final_observations;
  ByteView final_masks;
};

ReplyReader::ReplyReader(HostSet& hosts)
    : hosts_(hosts),
      spec_(hosts.spec()),
      envs_(hosts.place().envs),
      playing_(spec_.seats.size() * envs_),
      steps_(envs_),
      failures_(envs_) {}

ReplyReader::Rows ReplyReader::rows_of(const Shard& shard, const wire::HostReply& reply) const {
  Rows rows{shard.first, shard.count};
  rows.flags = sized(reply.flags(), spec_.seats.size() * shard.count, "flags");
  std::size_t observation = 0;
  std::size_t mask = 0;
  std::size_t finals = 0;
  std::size_t final_masks = 0;
  for (std::size_t seat = 0; seat < spec_.seats.size(); ++seat) {
    const auto ended = static_cast<std::size_t>(
        std::ranges::count_if(rows.flags.subspan(seat * shard.count, shard.count),
                              [](std::uint8_t flags) { return flags > host::kActs; }));
    observation += observation_bytes(spec_.seats[seat]);
    mask += mask_bytes(spec_.seats[seat]);
    finals += ended * observation_bytes(spec_.seats[seat]);
    final_masks += ended * mask_bytes(spec_.seats[seat]);
  }
  rows.observations = sized(reply.observations(), observation * shard.count, "observations");
  rows.masks = sized(reply.masks(), mask * shard.count, "masks");
  rows.final_observations = sized(reply.final_observations(), finals, "final_observations");
  rows.final_masks = sized(reply.final_masks(), final_masks, "final_masks");
  if (reply.fault() != nullptr && reply.fault()->size() > 0) hosts_.report(shard.fault_in(reply));
  return rows;
}

void ReplyReader::clear(EnvOutput& out) {
  for (std::size_t env = 0; env < envs_; ++env) clear(env, out);
}

void ReplyReader::clear(std::size_t env, EnvOutput& out) {
  pass_over(env, out);
  for (std::size_t seat = 0; seat < spec_.seats.size(); ++seat) playing_[seat * envs_ + env] = 0;
  steps_[env] = 0;
}

void ReplyReader::pass_over(std::size_t env, EnvOutput& out) const {
  for (std::size_t seat = 0; seat < spec_.seats.size(); ++seat) {
    SeatOutput& shown = out.seats[seat];
    shown.rewards[env] = 0;
    if (spec_.scales_rewards) shown.unscaled_rewards[env] = 0;
    shown.terminated[env] = shown.truncated[env] = 0;
  }
  out.restarted[env] = out.interrupted[env] = out.continued[env] = 0;
  out.metrics[env].clear();
}

void ReplyReader::interrupt(std::size_t env, EnvOutput& out) {
  pass_over(env, out);
  out.interrupted[env] = 1;
  truncate(env, out);
}

bool ReplyReader::truncate_at(std::int64_t limit, Shard& shard, EnvOutput& out) {
  if (steps_[shard.first] < limit) return false;
  truncate(shard.first, out);
  failures_[shard.first] = shard.failures = 0;
  return true;
}

void ReplyReader::truncate(std::size_t env, EnvOutput& out) {
  out.restarted[env] = 1;
  steps_[env] = 0;
  for (std::size_t seat = 0; seat < spec_.seats.size(); ++seat) {
    SeatOutput& shown = out.seats[seat];
    const bool is_playing = std::exchange(playing_[seat * envs_ + env], 0) != 0;
    if (!is_playing || shown.terminated[env] != 0) continue;
    shown.truncated[env] = 1;
    copy_row(shown.observations, observation_bytes(spec_.seats[seat]), shown.final_observations,
             env);
    copy_row(shown.masks, mask_bytes(spec_.seats[seat]), shown.final_masks, env);
  }
}

void ReplyReader::read_start(const Shard& shard, const wire::HostReply& reply,
                             std::span<const std::uint8_t> stepping, EnvOutput& out) {
  read_turns(rows_of(shard, reply), stepping, out);
}

void ReplyReader::read_step(Shard& shard, const wire::HostReply& reply,
                            std::span<const std::uint8_t> stepping, EnvOutput& out) {
  Rows rows = rows_of(shard, reply);
  rows.rewards = sized(reply.rewards(), rows.flags.size(), "rewards");
  rows.unscaled_rewards = sized(reply.unscaled_rewards(),
                                spec_.scales_rewards ? rows.flags.size() : 0, "unscaled_rewards");
  rows.endings = sized(reply.endings(), shard.count, "endings");
  for (std::size_t env = shard.first; env < shard.first + shard.count; ++env) {
    pass_over(env, out);
    if (stepping[env] == 0) continue;
    steps_[env] += someone_acts(out, env) ? 1 : 0;
    const std::uint8_t ending = rows.endings[env - shard.first];
    out.restarted[env] = ending != 0;
    out.continued[env] = ending == host::kContinued;
    if (ending == host::kFailed) {
      read_failure(shard, env, reply, out);
    } else if (ending != 0) {
      failures_[env] = shard.failures = 0;
    }
  }
  read_endings(rows, stepping, out);
  read_metrics(shard, reply, out);
  for (std::size_t env = shard.first; env < shard.first + shard.count; ++env) {
    if (out.restarted[env] != 0) steps_[env] = 0;
  }
  read_turns(rows, stepping, out);
}

void ReplyReader::read_failure(Shard& shard, std::size_t env, const wire::HostReply& reply,
                               EnvOutput& out) {
  interrupt(env, out);
  if (++failures_[env] < kMaxEnvFailures) return;
  throw Error(fmt::format("{} times in a row, {}", failures_[env], shard.fault_in(reply)));
}

void ReplyReader::read_endings(const Rows& rows, std::span<const std::uint8_t> stepping,
                               EnvOutput& out) {
  ByteView finals = rows.final_observations;
  ByteView masks = rows.final_masks;
  for (std::size_t row = 0; row < rows.flags.size(); ++row) {
    const std::size_t seat = row / rows.count;
    const std::size_t env = rows.first + row % rows.count;
    const bool counts = stepping[env] != 0 && out.interrupted[env] == 0;
    const bool ended = rows.flags[row] > host::kActs;
    SeatOutput& shown = out.seats[seat];
    if (ended) {
      const Seat& spaces = spec_.seats[seat];
      take_row(finals, observation_bytes(spaces), counts ? &shown.final_observations : nullptr,
               env);
      take_row(masks, mask_bytes(spaces), counts ? &shown.final_masks : nullptr, env);
    }
    if (!counts) continue;
    shown.rewards[env] = rows.rewards[row];
    if (spec_.scales_rewards) shown.unscaled_rewards[env] = rows.unscaled_rewards[row];
    for (const float reward : {shown.earned(env), shown.rewards[env]}) {
      if (!std::isfinite(reward)) refuse(seat, env, fmt::format("reward is {}", reward));
    }
    std::uint8_t& playing = playing_[seat * envs_ + env];
    if (ended && std::exchange(playing, 0) != 0) {
      check_observation(seat, env, shown.final_observations);
      shown.terminated[env] = (rows.flags[row] & host::kTerminated) != 0;
      shown.truncated[env] = shown.terminated[env] == 0;
    } else if (playing != 0 && out.restarted[env] != 0) {
      refuse(seat, env, "the episode is over with neither terminated nor truncated set");
    }
  }
}

void ReplyReader::read_turns(const Rows& rows, std::span<const std::uint8_t> stepping,
                             EnvOutput& out) {
  ByteView observations = rows.observations;
  ByteView masks = rows.masks;
  for (std::size_t seat = 0; seat < spec_.seats.size(); ++seat) {
    SeatOutput& shown = out.seats[seat];
    const std::size_t observation = observation_bytes(spec_.seats[seat]);
    const std::size_t mask = mask_bytes(spec_.seats[seat]);
    for (std::size_t env = rows.first; env < rows.first + rows.count; ++env) {
      const std::uint8_t flags = rows.flags[seat * rows.count + env - rows.first];
      const bool acts = stepping[env] != 0 && (flags & host::kActs) != 0;
      take_row(observations, observation, acts ? &shown.observations : nullptr, env);
      take_row(masks, mask, acts ? &shown.masks : nullptr, env);
      if (stepping[env] != 0) shown.acts[env] = acts;
      if (!acts) continue;
      playing_[seat * envs_ + env] = 1;
      check_observation(seat, env, shown.observations);
      if (mask > 0) check_mask(seat, env, shown.masks);
    }
  }
  // An environment may idle between its episodes for as long as another gets on.
  std::optional<std::size_t> idle;
  bool gets_on = false;
  for (std::size_t env = rows.first; env < rows.first + rows.count; ++env) {
    if (stepping[env] == 0) continue;
    const bool acts = someone_acts(out, env);
    gets_on |= acts || out.restarted[env] != 0;
    if (acts) continue;
    idle = env;
    if (!spec_.idles || steps_[env] > 0) refuse(spec_.seats.size(), env, "no agent acts next");
  }
  if (idle && !gets_on) refuse(spec_.seats.size(), *idle, "no agent acts next");
}

void ReplyReader::check_observation(std::size_t seat, std::size_t env, const Column& rows) const {
  const FlatSpace& space = spec_.seats[seat].observation;
  if (space.is_image()) return;
  const auto row = rows.as<float>().subspan(env * space.size(), space.size());
  const auto bad = std::ranges::find_if(row, [](float value) { return !std::isfinite(value); });
  if (bad == row.end()) return;
  const wire::SeatT& sent = hosts_.seats()[seat];
  std::string field = "observation";
  std::ptrdiff_t element = bad - row.begin();
  for (std::size_t at = 0; at < std::min(sent.field_names.size(), sent.field_sizes.size()); ++at) {
    field = sent.field_names[at];
    if (element < sent.field_sizes[at]) break;
    element -= sent.field_sizes[at];
  }
  refuse(
      seat, env,
      fmt::format("element {} of {} is {}", element, field, std::isnan(*bad) ? "NaN" : "infinite"));
}

void ReplyReader::check_mask(std::size_t seat, std::size_t env, const Column& masks) const {
  ByteView rest = masks.bytes().subspan(env * masks.row_size());
  const std::vector<std::int32_t>& parts = hosts_.seats()[seat].choices;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const ByteView own = rest.first(static_cast<std::size_t>(parts[part]));
    rest = rest.subspan(own.size());
    if (std::ranges::any_of(own, [](std::uint8_t legal) { return legal != 0; })) continue;
    refuse(seat, env,
           parts.size() == 1
               ? "action_mask allows no action"
               : fmt::format("action_mask allows no choice for part {} of the action", part));
  }
}

void ReplyReader::refuse(std::size_t seat, std::size_t env, const std::string& what) const {
  const bool names_agent = spec_.seats.size() > 1 && seat < spec_.seats.size();
  throw Error(fmt::format(
      "{}{} {} of an episode, in instance {}",
      names_agent ? fmt::format("for agent '{}', ", spec_.seats[seat].agent) : "", what,
      steps_[env] == 0 ? "at the start" : fmt::format("at step {}", steps_[env]),
      hosts_.plan().env.first_number + hosts_.place().first_env + static_cast<std::int64_t>(env)));
}

Columns ReplyReader::save(const EnvOutput& out) const {
  Columns state;
  state.set("playing", Column::of(playing_));
  state.set("steps", Column::of(steps_));
  for (std::size_t seat = 0; seat < spec_.seats.size(); ++seat) {
    const SeatOutput& shown = out.seats[seat];
    state.set(fmt::format("{}.acts", seat), Column::of(shown.acts));
    state.set(fmt::format("{}.observations", seat), shown.observations.clone());
    if (spec_.seats[seat].masked) state.set(fmt::format("{}.masks", seat), shown.masks.clone());
  }
  return state;
}

void ReplyReader::load(const Columns& state, EnvOutput& out) {
  const auto restore = [&](const std::string& name, Column& column) {
    std::ranges::copy(state.require(name, column.dtype(), column.shape()).bytes(),
                      column.bytes().begin());
  };
  clear(out);
  std::ranges::copy(state.get<std::uint8_t>("playing", {std::ssize(playing_)}), playing_.begin());
  std::ranges::copy(state.get<std::int32_t>("steps", {std::ssize(steps_)}), steps_.begin());
  for (std::size_t seat = 0; seat < spec_.seats.size(); ++seat) {
    SeatOutput& shown = out.seats[seat];
    std::ranges::copy(state.get<std::uint8_t>(fmt::format("{}.acts", seat), {std::ssize(steps_)}),
                      shown.acts.begin());
    restore(fmt::format("{}.observations", seat), shown.observations);
    if (spec_.seats[seat].masked) restore(fmt::format("{}.masks", seat), shown.masks);
  }
}

}  // namespace rollq
