#include "lib/hosted/hosted_group.h"

#include <numeric>

#include "lib/core/random.h"

namespace rollq {
namespace {

template <class T>
std::vector<T> part_of(std::span<const T> rows, const Shard& shard) {
  const auto part = rows.subspan(shard.first, shard.count);
  return {part.begin(), part.end()};
}

bool has_any(std::span<const std::uint8_t> chosen, const Shard& shard) {
  return std::ranges::any_of(chosen.subspan(shard.first, shard.count), std::identity());
}

template <class T>
void append_actions(const Column& column, const Shard& shard, std::vector<float>& actions) {
  const std::size_t width = column.row_size();
  for (const T value : column.as<T>().subspan(shard.first * width, shard.count * width)) {
    actions.push_back(static_cast<float>(value));
  }
}

bool add_up(std::span<const std::int64_t> sizes, std::size_t total) {
  const auto fits = [total](std::int64_t size) { return static_cast<std::size_t>(size) <= total; };
  return std::ranges::all_of(sizes, fits) &&
         static_cast<std::size_t>(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0})) ==
             total;
}

}  // namespace

HostedGroup::HostedGroup(std::unique_ptr<HostSet> hosts, GiveBack give_back)
    : hosts_(std::move(hosts)), give_back_(std::move(give_back)), reader_(*hosts_) {}

HostedGroup::~HostedGroup() {
  hosts_->set_context({.job = hosts_->job()});
  if (give_back_) give_back_(std::move(hosts_), is_sound_);
}

void HostedGroup::attempt(const std::function<void()>& work) const {
  if (!std::exchange(is_sound_, false))
    throw Error(fmt::format("{} has already failed", spec().id));
  naming_env(spec().id, work);
  is_sound_ = true;
}

void HostedGroup::reset(std::span<const std::uint64_t> seeds, EnvOutput& out) {
  const std::vector<std::uint8_t> all(hosts_->place().envs, 1);
  if (seeds.size() != all.size()) {
    throw Error(fmt::format("{} seeds for {} environments", seeds.size(), all.size()));
  }
  shown_ = &out;
  reader_.clear(out);
  attempt([&] { hosts_->each([&](Shard& shard) { start_shard(shard, seeds, all, out); }); });
}

void HostedGroup::reset_some(std::span<const std::uint64_t> seeds,
                             std::span<const std::uint8_t> chosen, EnvOutput& out) {
  for (std::size_t env = 0; env < chosen.size(); ++env) {
    if (chosen[env] != 0) reader_.clear(env, out);
  }
  // A host that is lost here takes others' episodes with it, so that is not survived.
  attempt([&] {
    for (Shard& shard : hosts_->shards()) {
      if (has_any(chosen, shard)) start_shard(shard, seeds, chosen, out, /*only_those=*/true);
    }
  });
}

void HostedGroup::start_shard(Shard& shard, std::span<const std::uint64_t> seeds,
                              std::span<const std::uint8_t> stepping, EnvOutput& out,
                              bool only_those) {
  wire::HostRequestT request;
  request.call = wire::HostCall::reset;
  request.seeds = part_of(seeds, shard);
  if (only_those) request.stepping = part_of(stepping, shard);
  // The seed itself may be what it cannot survive.
  for (std::uint64_t& seed : request.seeds) {
    if (shard.failures == 0) break;
    seed = derive_key(seed, Purpose::episode, static_cast<std::uint64_t>(shard.failures));
  }
  reader_.read_start(shard, hosts_->ask(shard, std::move(request)), stepping, out);
}

void HostedGroup::step(const EnvActions& actions, EnvOutput& out) {
  // The environments before this one whose turn has not come lost their host in this step.
  std::size_t lost_until = 0;
  // The environments before this one have met the time limit, and that ending stands if their host
  // is then lost.
  std::size_t ended_until = 0;
  const std::int64_t limit = hosts_->limit_to_apply();
  const auto work = [&](Shard& shard) {
    if (shard.first >= std::max(lost_until, ended_until)) {
      step_shard(shard, actions, out);
      if (limit == 0 || actions.stepping[shard.first] == 0 ||
          !reader_.truncate_at(limit, shard, out)) {
        return;
      }
      ended_until = shard.first + 1;
    }
    start_shard(shard, actions.next_seeds, actions.stepping, out);
  };
  const auto on_loss = [&](const Shard& shard) {
    for (std::size_t env = std::max({shard.first, lost_until, ended_until});
         env < shard.first + shard.count; ++env) {
      actions.stepping[env] != 0 ? reader_.interrupt(env, out) : reader_.pass_over(env, out);
    }
    lost_until = std::max(lost_until, shard.first + shard.count);
  };
  attempt([&] { hosts_->each(work, on_loss); });
}

void HostedGroup::step_shard(Shard& shard, const EnvActions& actions, EnvOutput& out) {
  if (!has_any(actions.stepping, shard)) {
    for (std::size_t env = 0; env < shard.count; ++env) reader_.pass_over(shard.first + env, out);
    return;
  }
  wire::HostRequestT request;
  request.call = wire::HostCall::step;
  request.seeds = part_of<std::uint64_t>(actions.next_seeds, shard);
  request.stepping = part_of<std::uint8_t>(actions.stepping, shard);
  for (const Column& column : actions.seats) {
    column.dtype() == DType::i32 ? append_actions<std::int32_t>(column, shard, request.actions)
                                 : append_actions<float>(column, shard, request.actions);
  }
  reader_.read_step(shard, hosts_->ask(shard, std::move(request)), actions.stepping, out);
}

void HostedGroup::decide(const std::string& policy, std::span<const FunctionTurn> turns,
                         EnvActions& actions) {
  // A host that is lost here takes the observations with it, so the task must be repeated.
  attempt([&] {
    for (Shard& shard : hosts_->shards()) decide_in_shard(shard, policy, turns, actions);
  });
}

void HostedGroup::decide_in_shard(Shard& shard, const std::string& policy,
                                  std::span<const FunctionTurn> turns, EnvActions& actions) {
  wire::HostRequestT request;
  request.call = wire::HostCall::decide;
  request.policy = policy;
  std::vector<FunctionTurn> own;
  std::size_t size = 0;
  for (const FunctionTurn& turn : turns) {
    if (turn.env < shard.first || turn.env >= shard.first + shard.count) continue;
    own.push_back(turn);
    size += actions.seats[turn.seat].row_size();
    request.rows.push_back(static_cast<int>(turn.seat * shard.count + turn.env - shard.first));
    request.seeds.push_back(turn.seed);
  }
  if (own.empty()) return;
  const auto* given = hosts_->ask(shard, std::move(request)).actions();
  if (given == nullptr || given->size() != size) {
    throw Error("its host did not send one action for each row that it was asked for");
  }
  std::span<const float> rest(given->data(), size);
  for (const FunctionTurn& turn : own) {
    Column& column = actions.seats[turn.seat];
    const std::size_t width = column.row_size();
    if (column.dtype() == DType::i32) {
      column.as<std::int32_t>()[turn.env] = static_cast<std::int32_t>(rest.front());
    } else {
      std::ranges::copy(rest.first(width), column.as<float>().subspan(turn.env * width).begin());
    }
    rest = rest.subspan(width);
  }
}

Columns HostedGroup::save() const {
  if (!spec().saves_state || shown_ == nullptr) return EnvGroup::save();
  Bytes states;
  std::vector<std::int64_t> sizes;
  attempt([&] {
    for (Shard& shard : hosts_->shards()) {
      wire::HostRequestT request;
      request.call = wire::HostCall::save;
      wire::HostReplyT reply;
      hosts_->ask(shard, std::move(request)).UnPackTo(&reply);
      if (reply.state_sizes.size() != shard.count ||
          !add_up(reply.state_sizes, reply.state.size())) {
        throw Error("its host's state_sizes must have one item for each environment, and add up");
      }
      states.insert(states.end(), reply.state.begin(), reply.state.end());
      sizes.insert(sizes.end(), reply.state_sizes.begin(), reply.state_sizes.end());
    }
  });
  Columns state = reader_.save(*shown_);
  state.set("states", Column::of(states, {}, Codec::zstd));
  state.set("sizes", Column::of(sizes));
  return state;
}

void HostedGroup::load(const Columns& state, EnvOutput& out) {
  if (!spec().saves_state) return EnvGroup::load(state, out);
  const auto envs = static_cast<std::int64_t>(hosts_->place().envs);
  const auto sizes = state.get<std::int64_t>("sizes", {envs});
  const ByteView states = state.get<std::uint8_t>("states");
  if (!add_up(sizes, states.size())) throw FormatError("damaged state: its sizes do not add up");
  reader_.load(state, out);
  shown_ = &out;
  const auto load_shard = [&](Shard& shard) {
    const auto bytes_before = [&](std::size_t env) {
      return std::accumulate(sizes.begin(), sizes.begin() + static_cast<std::ptrdiff_t>(env),
                             std::int64_t{0});
    };
    wire::HostRequestT request;
    request.call = wire::HostCall::load;
    request.state_sizes = part_of(sizes, shard);
    request.state.assign(states.begin() + bytes_before(shard.first),
                         states.begin() + bytes_before(shard.first + shard.count));
    hosts_->ask(shard, std::move(request));
  };
  attempt([&] { hosts_->each(load_shard); });
}

void HostedGroup::set_normalizers(const Normalizers& normalizers) {
  hosts_->set_normalizers(normalizers);
}

void HostedGroup::set_params(const std::string& params) {
  if (!params.empty()) hosts_->set_params(params);
}

Normalizers HostedGroup::take_moments() {
  Normalizers moments;
  attempt([&] { moments = hosts_->take_moments(); });
  return moments;
}

}  // namespace rollq
