#include "lib/broker/presence.h"

#include <algorithm>
#include <ranges>

#include "lib/broker/host_flags.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

constexpr std::size_t kRoundTripsKept = 30;
constexpr std::size_t kRecentRoundTrips = 5;
constexpr std::size_t kLongestProgress = 200;
constexpr std::size_t kLargestHeartbeat = std::size_t{64} << 10;

/// Its subject gives its role and id, since credentials can be limited to subjects.
wire::PresenceT presence_in(const Message& message, const Names& names) {
  wire::PresenceT presence;
  try {
    if (message.data.size() > kLargestHeartbeat) throw FormatError("a heartbeat over 64 KiB");
    presence = decode<wire::PresenceT>(message.data);
  } catch (const FormatError& error) {
    presence.name = last_token(message.subject);
    presence.version = fmt::format("unknown ({})", error.what());
  }
  presence.name = shortened(presence.name, kLongestHostName);
  presence.transfers = shortened(presence.transfers, kLongestProgress);
  presence.id = last_token(message.subject);
  const bool is_learner = message.subject == names.presence("learner", presence.id);
  presence.role = is_learner ? wire::Role::learner : wire::Role::worker;
  return presence;
}

}  // namespace

Heartbeat::Heartbeat(Broker& broker, std::function<wire::PresenceT()> describe)
    : broker_(broker),
      describe_(std::move(describe)),
      measurements_(broker.timing().heartbeat(), [this] { measure_round_trip(); }),
      beats_(broker.timing().heartbeat(),
             [this] {
               if (broker_.control().wait_until_up(broker_.timing().heartbeat())) send(false);
             }),
      roll_calls_(broker.control().subscribe(broker.names().roll_call(),
                                             [this](const Message&) { beats_.hurry(); })) {}

void Heartbeat::stop() {
  if (std::exchange(stopped_, true)) return;
  beats_.stop();
  measurements_.stop();
  send(true);
  broker_.control().round_trip();
}

void Heartbeat::send(bool leaving) {
  wire::PresenceT self = describe_();
  self.round_trip_seconds = round_trip_;
  self.slowest_round_trip_seconds = slowest_round_trip_;
  self.transfers = broker_.bulk().progress();
  self.leaving = leaving;
  const std::string subject = broker_.names().presence(wire::EnumNameRole(self.role), self.id);
  broker_.control().publish(subject, encode(std::move(self)));
}

void Heartbeat::measure_round_trip() {
  Connection& link = broker_.control();
  if (!link.wait_until_up(broker_.timing().heartbeat())) return;
  const Time start = Clock::now();
  // One that timed out took at least that long.
  if (!link.round_trip() && !link.is_up()) return;
  round_trips_.push_front(seconds_since(start));
  if (round_trips_.size() > kRoundTripsKept) round_trips_.pop_back();
  round_trip_ = std::ranges::min(round_trips_ | std::views::take(kRecentRoundTrips));
  slowest_round_trip_ = std::ranges::max(round_trips_);
}

Roster::Roster(Broker& broker)
    : broker_(broker),
      heartbeats_(broker.control().subscribe(broker.names().presence("*", "*"),
                                             [this](const Message& message) { hear(message); })) {
  call_roll_after_dial();
}

void Roster::hear(const Message& message) {
  wire::PresenceT presence = presence_in(message, broker_.names());
  const std::string id = presence.id;
  const std::lock_guard lock(mutex_);
  if (presence.leaving) {
    members_.erase(id);
  } else if (members_.size() < kMaxMembers || members_.contains(id)) {
    members_[id] = {std::move(presence), Clock::now()};
  }
}

void Roster::call_roll_after_dial() {
  const std::uint64_t dial = broker_.control().dials();
  {
    const std::lock_guard lock(mutex_);
    // A process that was frozen has heard nobody, which says nothing about them.
    const Time now = Clock::now();
    const bool was_frozen = now - std::exchange(asked_, now) > broker_.timing().silence();
    if (called_on_dial_ == dial && !was_frozen) return;
    called_on_dial_ = dial;
    called_ = Clock::now();
  }
  broker_.control().publish(broker_.names().roll_call(), {});
}

std::vector<wire::PresenceT> Roster::members() {
  call_roll_after_dial();
  const std::lock_guard lock(mutex_);
  const Time oldest = Clock::now() - broker_.timing().silence();
  std::erase_if(members_, [&](const auto& entry) { return entry.second.heard < oldest; });
  std::vector<wire::PresenceT> present;
  present.reserve(members_.size());
  for (const auto& [id, member] : members_) present.push_back(member.presence);
  return present;
}

bool Roster::is_complete() {
  call_roll_after_dial();
  if (!broker_.control().is_up()) return false;
  const std::lock_guard lock(mutex_);
  // After an outage the others come back up to two heartbeats later than this process.
  const int heartbeats = called_on_dial_ > 1 ? 4 : 1;
  return Clock::now() - called_ >= heartbeats * broker_.timing().heartbeat();
}

void Roster::wait_for_answers() {
  // The time that a busy machine on another continent needs, whatever the lease.
  constexpr auto kAnswerTime = std::chrono::milliseconds(400);
  call_roll_after_dial();
  const Duration trip = broker_.control().round_trip().value_or(Duration());
  std::unique_lock lock(mutex_);
  const Time until = called_ + trip + kAnswerTime;
  lock.unlock();
  std::this_thread::sleep_until(until);
}

}  // namespace rollq
