#include "lib/broker/connection.h"

#include <fmt/format.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <random>

#include "lib/broker/session.h"
#include "lib/core/duration.h"
#include "lib/core/hash.h"

namespace rollq {

struct Route {
  std::string subject;
  std::mutex mutex;
  MessageHandler handler;
};

struct ConnectionState {
  struct Request {
    std::string subject;
    std::promise<Message> answer;
  };

  Profile profile;
  Timing timing;
  std::string name;
  std::string inbox;
  std::string replies;

  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<Session> session;
  std::string problem;
  std::uint64_t dials = 0;
  std::uint64_t failures = 0;
  bool dialling = false;
  bool broken = false;
  bool closing = false;
  std::vector<std::shared_ptr<Route>> routes;
  std::uint64_t requests_made = 0;
  std::map<std::uint64_t, Request> requests;

  std::shared_ptr<Session> current() {
    const std::lock_guard lock(mutex);
    return session;
  }

  std::string lost() const {
    return fmt::format("the broker at {} is unreachable (the connection was lost)", profile.server);
  }

  void answer(Message message) {
    const std::uint64_t number = std::strtoull(last_token(message.subject).c_str(), nullptr, 10);
    const std::lock_guard lock(mutex);
    if (auto request = requests.extract(number)) {
      request.mapped().answer.set_value(std::move(message));
    }
  }

  void refuse(const std::string& words) {
    const std::lock_guard lock(mutex);
    const auto refused = std::ranges::find_if(requests, [&](const auto& entry) {
      return words.find(fmt::format("\"{}\"", entry.second.subject)) != std::string::npos;
    });
    if (refused == requests.end()) return;
    refused->second.answer.set_exception(std::make_exception_ptr(InputError(fmt::format(
        "the credentials of {} do not allow this ({}); use the profile that was made for this role",
        profile.source, words))));
    requests.erase(refused);
  }
};

namespace {

using SharedState = std::shared_ptr<ConnectionState>;

void attach(Session& session, const std::shared_ptr<Route>& route) {
  session.subscribe(route->subject, [route](Message message) {
    const std::lock_guard lock(route->mutex);
    if (route->handler) route->handler(std::move(message));
  });
}

std::shared_ptr<Session> dial(const SharedState& state, const Profile& node) {
  auto session = std::make_shared<Session>(
      node, state->name, state->timing,
      Session::Listeners{.closed =
                             [state] {
                               const std::lock_guard lock(state->mutex);
                               state->broken = true;
                               state->changed.notify_all();
                             },
                         .not_permitted = [state](const auto& words) { state->refuse(words); }});
  session->subscribe(state->replies + ".*",
                     [state](Message message) { state->answer(std::move(message)); });
  session->confirm_subscriptions(node, state->timing.request());
  return session;
}

/// The first node that answers, in an order that spreads a fleet over them.
std::shared_ptr<Session> dial_any(const SharedState& state) {
  std::vector<Profile> nodes = state->profile.nodes();
  std::ranges::shuffle(nodes, std::random_device());
  for (; nodes.size() > 1; nodes.pop_back()) {
    try {
      return dial(state, nodes.back());
    } catch (const UnavailableError&) {
      const std::lock_guard lock(state->mutex);
      state->broken = false;
    }
  }
  return dial(state, nodes.front());
}

/// Returns when the link breaks or is no longer wanted.
void dial_and_hold(const SharedState& state) {
  // Declared before the lock, because closing it waits for the client's threads.
  const std::shared_ptr<Session> session = dial_any(state);
  std::unique_lock lock(state->mutex);
  for (const auto& route : state->routes) attach(*session, route);
  state->session = session;
  state->problem.clear();
  state->dialling = false;
  ++state->dials;
  state->changed.notify_all();
  state->changed.wait(lock, [&] { return state->broken || state->closing; });

  state->session = nullptr;
  state->problem = state->lost();
  for (auto& [number, request] : std::exchange(state->requests, {})) {
    request.answer.set_exception(std::make_exception_ptr(UnavailableError(state->problem)));
  }
}

void keep_dialling(const SharedState& state) {
  const Duration shortest = state->timing.lease / 500;
  Duration pause = shortest;
  std::minstd_rand jitter(std::random_device{}());
  std::unique_lock lock(state->mutex);
  while (!state->closing) {
    state->dialling = true;
    state->broken = false;
    lock.unlock();
    try {
      dial_and_hold(state);
      lock.lock();
      pause = shortest;
    } catch (const UnavailableError& error) {
      lock.lock();
      state->problem = error.what();
      state->dialling = false;
      ++state->failures;
      state->changed.notify_all();
      pause = std::min(2 * pause, 2 * state->timing.heartbeat());
    }
    // Spread out, so that a fleet does not dial in step when its broker comes back.
    const double share = std::uniform_real_distribution(0.5, 1.0)(jitter);
    state->changed.wait_for(lock, pause * share, [&] { return state->closing; });
  }
}

}  // namespace

Subscription::~Subscription() {
  if (!route_) return;
  const std::lock_guard lock(route_->mutex);
  route_->handler = nullptr;
}

Reply::Reply(SharedState state, std::uint64_t number, std::future<Message> answer)
    : state_(std::move(state)), number_(number), answer_(std::move(answer)) {}

Reply::~Reply() {
  if (!state_) return;
  const std::lock_guard lock(state_->mutex);
  state_->requests.erase(number_);
}

Message Reply::get() {
  const Duration limit = state_->timing.request();
  if (answer_.wait_for(limit) == std::future_status::ready) return answer_.get();
  const std::string waited = format_duration(seconds(limit));
  if (const auto session = state_->current();
      session && session->flush(state_->timing.heartbeat())) {
    throw UnavailableError(
        fmt::format("the broker at {} is there, but its JetStream gave no answer within {}; see "
                    "its log, since a full disk does this, as does a leaf node that loses its link",
                    state_->profile.server, waited));
  }
  throw UnavailableError(fmt::format(
      "the broker at {} is unreachable (no answer within {}); check the network, and the broker's "
      "log and free disk space",
      state_->profile.server, waited));
}

Connection::Connection(const Profile& profile, const Timing& timing, const std::string& name,
                       const std::string& inbox)
    : state_(std::make_shared<ConnectionState>()) {
  state_->profile = profile;
  state_->timing = timing;
  state_->name = name;
  state_->inbox = inbox;
  state_->replies = new_inbox();
  dialler_ = std::thread(keep_dialling, state_);
}

Connection::~Connection() {
  // Closing discards whatever the server has not read.
  if (const auto session = state_->current()) session->flush(state_->timing.heartbeat());
  std::unique_lock lock(state_->mutex);
  state_->closing = true;
  state_->changed.notify_all();
  const bool stuck = state_->dialling;
  lock.unlock();
  // A dial cannot be interrupted, and may take seconds.
  if (stuck) {
    dialler_.detach();
  } else {
    dialler_.join();
  }
}

bool Connection::is_up() const { return state_->current() != nullptr; }

bool Connection::is_to_cluster() const { return state_->profile.is_cluster(); }

bool Connection::wait_until_up(Duration limit) const {
  std::unique_lock lock(state_->mutex);
  const std::uint64_t failures = state_->failures;
  state_->changed.wait_for(lock, limit,
                           [&] { return state_->session || state_->failures != failures; });
  return state_->session != nullptr;
}

std::string Connection::problem() const {
  const std::lock_guard lock(state_->mutex);
  return state_->problem;
}

std::uint64_t Connection::dials() const {
  const std::lock_guard lock(state_->mutex);
  return state_->dials;
}

bool Connection::publish(const std::string& subject, ByteView data, const std::string& reply) {
  const auto session = state_->current();
  return session && session->publish(subject, data, reply, {});
}

Reply Connection::request(const std::string& subject, ByteView data, const Headers& headers) {
  std::unique_lock lock(state_->mutex);
  const auto session = state_->session;
  if (!session) {
    throw UnavailableError(state_->problem.empty()
                               ? fmt::format("no answer yet from {}", state_->profile.server)
                               : state_->problem);
  }
  const std::uint64_t number = ++state_->requests_made;
  ConnectionState::Request& pending = state_->requests[number];
  pending.subject = subject;
  Reply reply(state_, number, pending.answer.get_future());
  lock.unlock();
  if (!session->publish(subject, data, fmt::format("{}.{}", state_->replies, number), headers)) {
    throw UnavailableError(state_->lost());
  }
  return reply;
}

Subscription Connection::subscribe(const std::string& subject, MessageHandler handler) {
  auto route = std::make_shared<Route>();
  route->subject = subject;
  route->handler = std::move(handler);
  std::unique_lock lock(state_->mutex);
  state_->routes.push_back(route);
  const auto session = state_->session;
  lock.unlock();
  if (session) attach(*session, route);
  return Subscription(route);
}

std::string Connection::new_inbox() const {
  return fmt::format("{}.{}", state_->inbox, random_hex(8));
}

std::optional<Duration> Connection::round_trip() {
  const auto session = state_->current();
  const Time start = Clock::now();
  if (!session || !session->flush(state_->timing.request())) return std::nullopt;
  return Clock::now() - start;
}

std::size_t Connection::part_size() const {
  // Small enough that a slow link still finishes one well within a time-out.
  constexpr std::size_t kLargestPart = std::size_t{256} << 10;
  const auto session = state_->current();
  return session ? std::min(kLargestPart, session->max_payload() / 2) : kLargestPart;
}

}  // namespace rollq
