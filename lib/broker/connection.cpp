#include "lib/broker/connection.h"

#include <fmt/format.h>

#include "lib/broker/connection_state.h"
#include "lib/core/hash.h"

namespace rollq {
namespace {

/// Every role may ask it, and its answer comes from the broker itself and not from a leaf node.
constexpr const char* kProbe = "$JS.API.INFO";
/// Starts the last token of a probe's reply subject. The time of its sending follows.
constexpr char kProbeMark = 'p';

}  // namespace

std::shared_ptr<Session> ConnectionState::current() {
  const std::lock_guard lock(mutex);
  return session;
}

std::string ConnectionState::lost() const {
  return fmt::format("the broker at {} is unreachable (the connection was lost)", profile.server);
}

std::string ConnectionState::progress() const {
  const std::string down = receiving.progress(Clock::now());
  const std::string up = sending.progress(Clock::now());
  return down.empty() || up.empty() ? down + up : fmt::format("{}, and {}", down, up);
}

void ConnectionState::answer(Message message) {
  const Time now = Clock::now();
  const std::string token = last_token(message.subject);
  const std::lock_guard lock(mutex);
  if (token.starts_with(kProbeMark)) {
    const Time sent{Duration(std::strtoll(token.c_str() + 1, nullptr, 10))};
    caught_up = std::max(caught_up, std::min(sent, now));
  } else if (auto entry = requests.extract(std::strtoull(token.c_str(), nullptr, 10))) {
    Request& request = entry.mapped();
    caught_up = std::max(caught_up, request.sent.time);
    sending.arrive(request.sent, request.size, now);
    receiving.arrive(request.asked, message.data.size(), now);
    request.answer.set_value(std::move(message));
  }
}

void ConnectionState::refuse(const std::string& words) {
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

bool ConnectionState::has_caught_up_to(Time time) {
  std::unique_lock lock(mutex);
  if (caught_up >= time) return true;
  const Time now = Clock::now();
  // A probe too can be lost.
  if (!session || (probed >= time && now - probed < timing.request() / 2)) return false;
  probed = now;
  const std::shared_ptr<Session> asked = session;
  lock.unlock();
  asked->publish(kProbe, {},
                 fmt::format("{}.{}{}", replies, kProbeMark, now.time_since_epoch().count()), {});
  return false;
}

void ConnectionState::ask_for_sign_of_life() {
  const std::shared_ptr<Session> asked = control ? control->current() : current();
  // No request has the number 0.
  if (asked) asked->publish(kProbe, {}, replies + ".0", {});
}

void attach(Session& session, const std::shared_ptr<Route>& route) {
  session.subscribe(route.get(), route->subject, [route](Message message) {
    const std::lock_guard lock(route->mutex);
    if (route->handler) route->handler(std::move(message));
  });
}

Subscription::~Subscription() {
  if (!route_) return;
  {
    const std::lock_guard lock(route_->mutex);
    route_->handler = nullptr;
  }
  std::unique_lock lock(state_->mutex);
  std::erase(state_->routes, route_);
  const auto session = state_->session;
  lock.unlock();
  if (session) session->unsubscribe(route_.get());
}

Connection::Connection(const Profile& profile, const Timing& timing, const std::string& name,
                       const std::string& inbox, const Connection* control)
    : state_(std::make_shared<ConnectionState>(profile, timing)) {
  state_->name = name;
  state_->inbox = inbox;
  state_->replies = new_inbox();
  if (control != nullptr) state_->control = control->state_;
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

const Timing& Connection::timing() const { return state_->timing; }

bool Connection::is_up() const { return state_->current() != nullptr; }

bool Connection::is_to_cluster() const { return state_->profile.is_cluster(); }

bool Connection::may_pass_a_leaf() const {
  const auto session = state_->current();
  return !session || !session->has_own_jetstream();
}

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
  pending.size = data.size();
  pending.sent = state_->sending.mark(Clock::now());
  pending.asked = state_->receiving.mark(pending.sent.time);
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
  return {state_, route};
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

bool Connection::has_caught_up_to(Time time) { return state_->has_caught_up_to(time); }

Flow& Connection::sending() { return state_->sending; }

Flow& Connection::receiving() { return state_->receiving; }

std::string Connection::progress() const { return state_->progress(); }

std::size_t Connection::part_size() const {
  const auto session = state_->current();
  return session ? std::min(kLargestPart, session->max_payload() / 2) : kLargestPart;
}

std::size_t Connection::paced_size(std::size_t count) const {
  return std::min(part_size(), state_->sending.window() / count);
}

}  // namespace rollq
