#include "producer/cli/client.h"

#include <fmt/ranges.h>

#include "lib/broker/storage.h"
#include "lib/core/duration.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/storage_view.h"

namespace rollq {

std::optional<Duration> wait_limit_of(const Options& options, Patience patience) {
  if (!options.wait_limit) {
    if (patience == Patience::endless) return std::nullopt;
    return 2 * Timing::from_environment().heartbeat();
  }
  constexpr double kTenYears = 10 * 365 * 86'400.0;
  try {
    return from_seconds(std::min(parse_duration(*options.wait_limit), kTenYears));
  } catch (const InputError& error) {
    throw InputError(fmt::format("--wait-limit: {}", error.what()));
  }
}

Profile required_profile(const Options& options) {
  if (std::optional<Profile> profile = find_profile(options.broker)) return std::move(*profile);
  throw UnavailableError(fmt::format(
      "no broker is configured; name one with --server URL or --profile FILE, set ROLLQ_SERVER or "
      "ROLLQ_PROFILE, or put a profile at {}",
      default_profile_path().string()));
}

std::string flags_for_broker(const Options& options, const std::optional<Profile>& profile) {
  std::string flags;
  if (!profile) {
    if (options.local) flags += " --local";
    if (options.workers) flags += fmt::format(" --workers {}", *options.workers);
    if (options.host.cpus > 0) flags += fmt::format(" --cpus {}", options.host.cpus);
    if (options.host.devices) flags += " --devices " + shell_quoted(*options.host.devices);
    return flags;
  }
  const BrokerFlags& given = options.broker;
  if (!given.profile.empty()) flags += fmt::format(" --profile {}", shell_quoted(given.profile));
  if (!given.server.empty()) flags += fmt::format(" --server {}", shell_quoted(profile->server));
  if (!given.prefix.empty()) flags += fmt::format(" --prefix {}", given.prefix);
  return flags;
}

Client::Client(const Profile& profile, SignalWatch& signals, std::optional<Duration> wait_limit)
    : signals_(signals),
      wait_limit_(wait_limit),
      broker_(profile, Party::submitter, Timing::from_environment(), "submitter"),
      roster_(broker_),
      reminder_(broker_.timing().reminder()),
      listener_(signals, [this](int signal) {
        if (signal == SIGINT) ctrl_c_ = true;
        bell_.ring();
      }) {
  say("broker {} (from {})", profile.server, profile.source);
  broker_.while_transfer_is_slow = [this, owner = std::this_thread::get_id()] {
    if (std::this_thread::get_id() == owner) throw_if_interrupted();
  };
}

void Client::patiently(const std::function<void()>& work) {
  const AwakeClock since_start(broker_.timing().request());
  for (bool waited = false;; waited = true) {
    try {
      broker_.require_ready(broker_.timing().heartbeat() / 2);
      work();
      if (waited) unblocked();
      return;
    } catch (const UnavailableError& error) {
      throw_if_interrupted();
      broker_.doubt();
      if (broker_.is_dialling()) continue;
      if (!blocked_) blocked_ = since_start;
      blocked(error.what());
    }
    pause();
  }
}

void Client::blocked(const std::string& reason) {
  if (!blocked_) blocked_.emplace(broker_.timing().request());
  if (wait_limit_ && blocked_->elapsed() >= *wait_limit_) {
    blocked_.reset();
    throw WaitedTooLong(in_full(reason));
  }
  if (!is_starting()) reminder_.say(fmt::format("waiting: {}", in_full(reason)));
}

std::string Client::in_full(const std::string& reason) {
  if (!tells_of_full_broker(reason)) return reason;
  if (storage_.empty() || Clock::now() - storage_seen_ > broker_.timing().reminder()) {
    storage_ = what_fills(broker_, flags);
    storage_seen_ = Clock::now();
  }
  return storage_.empty() ? reason : fmt::format("{}. {}", reason, storage_);
}

void Client::unblocked() {
  blocked_.reset();
  reminder_.clear();
}

JobEntry Client::find_job(const std::string& id_or_name) {
  std::optional<JobEntry> found;
  patiently([&] { found = read_job(broker_, id_or_name); });
  if (found) return std::move(*found);

  JobIndex index(broker_);
  std::vector<std::string> known;
  std::vector<std::string> named;
  patiently([&] {
    for (const auto& [id, entry] : index.refresh()) {
      if (!entry.submitted) continue;
      known.push_back(id);
      known.push_back(kind_of(entry).name(entry));
      if (id_or_name.empty() || known.back() != id_or_name) continue;
      named.push_back(id);
      found = entry;
    }
  });
  if (found && named.size() == 1) return std::move(*found);
  if (found) {
    throw InputError(fmt::format("{} jobs are named '{}'; give one's id: {}", named.size(),
                                 printable(id_or_name), fmt::join(named, ", ")));
  }
  throw InputError(fmt::format("the broker has no job '{}'; {}", printable(id_or_name),
                               known.empty() ? "it has none at all"
                                             : fmt::format("{}`rollq status{}` lists all",
                                                           nearest_and(id_or_name, known), flags)));
}

void Client::listen_to(const std::string& job) {
  notices_.emplace(broker_.control().subscribe(broker_.names().job_notice(job),
                                               [this](const Message&) { bell_.ring(); }));
}

void Client::pause() {
  bell_.wait_for(broker_.timing().heartbeat() / 2);
  while_waiting();
}

void Client::throw_if_interrupted() const {
  if (is_interrupted()) throw Interrupted("interrupted");
}

RemoteClient::RemoteClient(const Options& options, Patience patience)
    : client(required_profile(options), signals, wait_limit_of(options, patience)) {
  client.flags = flags_for_broker(options, client.broker().profile());
}

}  // namespace rollq
