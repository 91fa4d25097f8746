#include "lib/hosted/host_set.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include "lib/core/random.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/env/environment.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxHostsOfGroup = 16;
constexpr std::size_t kMaxLibraries = 200;
constexpr std::size_t kLongestVersion = 60;
constexpr auto kFaultReportPeriod = std::chrono::seconds(30);

/// No episode has this number, so an instance's seed is no episode's.
constexpr std::uint64_t kInstanceEpisode = ~std::uint64_t{0};

Platform platform_of(const wire::HostReplyT& description) {
  utsname system{};
  uname(&system);
  Platform platform{{"the processor", system.machine}, {"glibc", gnu_get_libc_version()}};
  const std::size_t count = std::min(
      {description.library_names.size(), description.library_versions.size(), kMaxLibraries});
  for (std::size_t at = 0; at < count; ++at) {
    platform[shortened(description.library_names[at], kLongestVersion)] =
        shortened(description.library_versions[at], kLongestVersion);
  }
  return platform;
}

}  // namespace

std::string Shard::fault_in(const wire::HostReply& reply) const {
  const std::string fault = flatbuffers::GetString(reply.fault());
  return host ? host->with_own_paths(fault) : fault;
}

HostSet::HostSet(HostPlan plan, const GroupPlace& place) : plan_(std::move(plan)), place_(place) {
  if (plan_.worker_applies_limit()) {
    limit_to_apply_ = time_limit_in(plan_.env.params);
    for (std::size_t env = 0; env < place.envs; ++env) shards_.push_back({env, 1});
    return;
  }
  if (place.second_half > 0) shards_.push_back({0, place.second_half});
  shards_.push_back({place.second_half, place.envs - place.second_half});
}

HostSet::~HostSet() {
  for (const Shard& shard : shards_) {
    if (shard.host) shard.host->hang_up();
  }
}

void HostSet::set_params(const std::string& params) {
  plan_.env.params = params;
  const bool is_ours = shards_.size() == place_.envs && plan_.worker_applies_limit();
  limit_to_apply_ = is_ours ? time_limit_in(params) : 0;
}

void HostSet::set_normalizers(const Normalizers& normalizers) {
  require_normalizers(normalizers, spec_.normalizers);
  normalizers_ = spec_.normalizers;
  for (Normalizer& own : normalizers_) {
    const Normalizer* given = find_normalizer(normalizers, own.name);
    const bool fits = given != nullptr && given->moments.width() == own.moments.width();
    own.moments = fits ? given->applied() : Moments(0);
  }
  for (Shard& shard : shards_) shard.has_normalizers = false;
}

Normalizers HostSet::take_moments() {
  Normalizers all;
  if (spec_.normalizers.empty()) return all;
  for (Shard& shard : shards_) {
    wire::HostRequestT request;
    request.call = wire::HostCall::moments;
    wire::HostReplyT reply;
    ask(shard, std::move(request)).UnPackTo(&reply);
    merge_normalizers(all, normalizers_from(reply.normalizers));
  }
  return all;
}

void HostSet::reopen_with(const std::string& params) {
  set_params(params);
  spec_ = {};
  normalizers_.clear();
  for (Shard& shard : shards_) shard.params.clear();
}

void HostSet::each(const std::function<void(Shard&)>& work,
                   const std::function<void(const Shard&)>& on_loss) {
  for (std::size_t index = 0; index < shards_.size();) {
    try {
      if (shards_[index].params.empty()) open(shards_[index]);
      work(shards_[index]);
      ++index;
    } catch (const HostLost& loss) {
      if (on_loss) on_loss(shards_[index]);
      replace(index, loss);
    }
  }
}

void HostSet::open(Shard& shard) {
  if (!shard.host) shard.host = HostProcess::start(plan_, context_.pulse);
  wire::HostRequestT request;
  request.call = wire::HostCall::open;
  request.env = boxed(plan_.env);
  request.first_number = plan_.env.first_number + static_cast<int>(place_.first_env + shard.first);
  for (std::size_t env = 0; env < shard.count; ++env) {
    const int number = request.first_number + static_cast<int>(env);
    request.seeds.push_back(derive_key(place_.seed, Purpose::episode,
                                       static_cast<std::uint64_t>(number), kInstanceEpisode));
    request.folders.push_back(shard.host->scratch_folder(number));
  }
  wire::HostRequestT question;
  question.call = wire::HostCall::describe;
  question.seeds = {request.seeds.front() + static_cast<std::uint64_t>(shard.failures)};
  shard.params = plan_.env.params;
  // A host has no normalizers before it has described them.
  shard.has_normalizers = true;
  try {
    ask(shard, std::move(request));
  } catch (const HostLost& loss) {
    // Waiting that long again would only keep the reason from the user.
    if (loss.hung()) throw Error(loss.what());
    throw;
  }
  take_description(ask(shard, std::move(question)));
  shard.has_normalizers = false;
}

void HostSet::take_description(const wire::HostReply& reply) {
  wire::HostReplyT read;
  reply.UnPackTo(&read);
  EnvSpec spec{plan_.env.id,
               {},
               plan_.env.save_state,
               read.idles,
               normalizers_from(read.normalizers),
               read.scales_rewards,
               read.resets_some,
               read.seeds_itself,
               plan_.env.vector};
  // A host of one environment resets some by resetting all.
  spec.resets_some |= shards_.size() == place_.envs && !read.seeds_itself;
  platform_ = platform_of(read);
  std::vector<wire::SeatT> seats;
  for (const auto& seat : read.seats) {
    if (plan_.env.frame_stack > 0) seat->frame_stack = plan_.env.frame_stack;
    if (std::ranges::count(spec.seats, seat->agent, &Seat::agent) > 0) {
      throw Error(fmt::format("it has two agents named '{:.80}'", seat->agent));
    }
    spec.seats.push_back(hosted_seat(*seat, plan_.env.unbounded_from));
    spec.seats.back().normalized = normalizes_observations(spec.normalizers);
    seats.push_back(std::move(*seat));
  }
  if (seats.empty()) throw Error("it has no agent");
  if (spec_.seats.empty()) {
    spec_ = std::move(spec);
    seats_ = std::move(seats);
  } else if (!same_structure(spec, spec_)) {
    throw Error("its agents, spaces or masks differ from one instance to another");
  }
}

void HostSet::replace(std::size_t index, const HostLost& loss) {
  Shard& shard = shards_[index];
  shard.host.reset();
  shard.params.clear();
  report(loss.what(), !loss.hung());
  if (shard.count > 1 && shard.count * kMaxHostsOfGroup > place_.envs) {
    const std::size_t half = shard.count / 2;
    Shard second{shard.first + half, shard.count - half};
    shard.count = half;
    shards_.insert(shards_.begin() + static_cast<std::ptrdiff_t>(index) + 1, std::move(second));
    return;
  }
  shard.failures += loss.hung() ? 2 : 1;
  if (shard.failures >= kMaxEnvFailures)
    throw Error(fmt::format("again and again, {}", loss.what()));
}

const wire::HostReply& HostSet::ask(Shard& shard, wire::HostRequestT request) {
  if (shard.params != plan_.env.params) request.params = shard.params = plan_.env.params;
  if (!std::exchange(shard.has_normalizers, true)) {
    request.normalizers = wire_normalizers(normalizers_);
  }
  const HostLimit limit = limit_of(request.call);
  return shard.host->ask(std::move(request), limit, context_.pulse);
}

HostLimit HostSet::limit_of(wire::HostCall call) const {
  using wire::HostCall;
  if (call == HostCall::open || call == HostCall::evaluate || call == HostCall::acted) {
    return {plan_.env.start_timeout_seconds, "env.start_timeout", 0, true};
  }
  const double limit = plan_.env.timeout_seconds;
  return {limit, "env.timeout", plan_.is_python() ? limit / 4 + 1 : 0};
}

void HostSet::report(const std::string& fault, bool has_died) {
  if (plan_.options.foreground) throw Error(fault);
  if (!context_.survives_faults) throw EnvFault(fault, has_died);
  if (fault_.empty()) fault_ = fault;
  if (Clock::now() < next_report_) return;
  next_report_ = Clock::now() + kFaultReportPeriod;
  say("restarting {}: {}", plan_.env.id, shortened(fault, 2000));
}

}  // namespace rollq
