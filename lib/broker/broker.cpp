#include "lib/broker/broker.h"

#include "lib/broker/session.h"
#include "lib/broker/streams.h"

namespace rollq {

Broker::Broker(const Profile& profile, Party party, const Timing& timing, const std::string& name)
    : profile_(require_role(profile, name_of(party))),
      party_(party),
      timing_(timing),
      names_(profile.prefix),
      control_(profile, timing, fmt::format("rollq {} control", name), names_.inbox(party)),
      bulk_(profile, timing, fmt::format("rollq {} bulk", name), names_.inbox(party), &control_) {}

void Broker::require_ready(Duration patience) {
  const Time deadline = Clock::now() + patience;
  for (const Connection* link : {&control_, &bulk_}) {
    if (link->wait_until_up(deadline - Clock::now())) continue;
    const std::string problem = link->problem();
    throw UnavailableError(
        problem.empty()
            ? fmt::format("the broker at {} is unreachable (no answer yet)", profile_.server)
            : problem);
  }
  // A server that was restarted has lost the streams in its memory, and a person may delete one.
  const std::uint64_t dial = control_.dials();
  if (checked_dial_ == dial && Clock::now() - checked_.load() < 3 * timing_.lease) return;
  party_ == Party::worker ? require_jetstream(control_) : create_streams(control_, names_);
  // Only time with a broker counts, so a transfer outlives an outage of any length.
  if (checked_dial_ == dial) unfinished_.forget_before(checked_);
  checked_dial_ = dial;
  checked_ = Clock::now();
}

bool Broker::is_dialling() const {
  return !(control_.is_up() && bulk_.is_up()) && control_.problem().empty() &&
         bulk_.problem().empty() && Clock::now() - made_ < timing_.request();
}

bool Broker::is_authenticated() {
  if (!profile_.has_credentials()) return false;
  // An open server accepts any credentials, so having some proves nothing.
  const Profile anonymous{.server = profile_.server,
                          .ca = profile_.ca,
                          .proxy = profile_.proxy,
                          .source = profile_.source};
  const Duration limit = timing_.request();
  bool refused = false;
  std::exception_ptr unreachable;
  for (const Profile& node : anonymous.nodes()) {
    try {
      const Session probe(node, "rollq probe", timing_, {limit, limit}, {});
      return false;
    } catch (const CredentialsRefused&) {
      refused = true;
    } catch (const UnavailableError&) {
      unreachable = std::current_exception();
    }
  }
  // A server that asks for a client certificate ends the handshake instead.
  if (refused || (!profile_.cert.empty() && control_.round_trip())) return true;
  std::rethrow_exception(unreachable);
}

BrokerWatch::BrokerWatch(Broker& broker) : broker_(broker), trouble_(broker.timing().reminder()) {
  say("broker {} (from {})", broker.profile().server, broker.profile().source);
}

bool BrokerWatch::attempt(const std::function<void()>& work) {
  try {
    broker_.require_ready(broker_.timing().heartbeat());
    work();
  } catch (const UnavailableError& error) {
    broker_.doubt();
    if (broker_.is_dialling()) return false;
    problem_ = error.what();
    trouble_.say(fmt::format("waiting: {}", problem_));
    return false;
  }
  problem_.clear();
  if (trouble_.clear() || !was_ready_) say("connected");
  was_ready_ = true;
  return true;
}

}  // namespace rollq
