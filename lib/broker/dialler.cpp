// The thread that keeps a Connection up.
#include <random>

#include "lib/broker/connection_state.h"
#include "lib/core/log.h"

namespace rollq {
namespace {

using SharedState = std::shared_ptr<ConnectionState>;

/// A link's silence is counted in looks at it, so that time spent frozen does not count.
constexpr int kLooksInRequest = 10;
/// The client's pings come more often than this, unless they are stuck behind an upload.
constexpr int kLooksToAsk = 5;
constexpr int kLooksToGiveUp = 15;
/// Dials that fail in a row get up to this many times as long, since the link may be congested.
constexpr int kMaxPatience = 3;
/// How many times Timing::request one write of a link for bulk may take.
constexpr int kRequestsInLongWrite = 60;

std::shared_ptr<Session> dial(const SharedState& state, const Profile& node, int patience) {
  const Duration request = state->timing.request();
  auto session = std::make_shared<Session>(
      node, state->name, state->timing,
      Session::Limits{.login = patience * request,
                      .write = (state->control ? kRequestsInLongWrite : 2) * request},
      Session::Listeners{.closed =
                             [state] {
                               const std::lock_guard lock(state->mutex);
                               state->broken = true;
                               state->changed.notify_all();
                             },
                         .not_permitted = [state](const auto& words) { state->refuse(words); }});
  session->subscribe(state.get(), state->replies + ".*",
                     [state](Message message) { state->answer(std::move(message)); });
  const Time start = Clock::now();
  session->confirm_subscriptions(node, patience * request);
  for (Flow* flow : {&state->sending, &state->receiving}) flow->restart(Clock::now() - start);
  return session;
}

/// The first node that answers, in an order that spreads a fleet over them.
std::shared_ptr<Session> dial_any(const SharedState& state, int patience) {
  std::vector<Profile> nodes = state->profile.nodes();
  std::ranges::shuffle(nodes, std::random_device());
  for (; nodes.size() > 1; nodes.pop_back()) {
    try {
      return dial(state, nodes.back(), patience);
    } catch (const UnavailableError&) {
      const std::lock_guard lock(state->mutex);
      state->broken = false;
    }
  }
  return dial(state, nodes.front(), patience);
}

/// Judges a link by the bytes that arrive. An answer to a ping would queue behind large messages.
class LinkWatch {
 public:
  LinkWatch(ConnectionState& state, Session& session)
      : state_(state), session_(session), progress_(state.timing.lease) {}

  void look() {
    const std::uint64_t signs = session_.signs_of_life();
    silent_looks_ = std::exchange(signs_, signs) == signs ? silent_looks_ + 1 : 0;
    if (silent_looks_ >= kLooksToGiveUp) return session_.cut();
    if (silent_looks_ > 0 && silent_looks_ % kLooksToAsk == 0) state_.ask_for_sign_of_life();
    if (const std::string line = state_.progress(); !line.empty()) progress_.say(line);
  }

 private:
  ConnectionState& state_;
  Session& session_;
  Reminder progress_;
  std::uint64_t signs_ = 0;
  int silent_looks_ = 0;
};

/// Returns when the link breaks or is no longer wanted.
void dial_and_hold(const SharedState& state, int patience) {
  // Declared before the lock, because closing it waits for the client's threads.
  const std::shared_ptr<Session> session = dial_any(state, patience);
  LinkWatch watch(*state, *session);
  std::unique_lock lock(state->mutex);
  for (const auto& route : state->routes) attach(*session, route);
  state->session = session;
  state->problem.clear();
  state->dialling = false;
  state->caught_up = Clock::now();
  ++state->dials;
  state->changed.notify_all();
  while (!state->changed.wait_for(lock, state->timing.request() / kLooksInRequest,
                                  [&] { return state->broken || state->closing; })) {
    lock.unlock();
    watch.look();
    lock.lock();
  }

  state->session = nullptr;
  state->problem = state->lost();
  for (auto& [number, request] : std::exchange(state->requests, {})) {
    request.answer.set_exception(std::make_exception_ptr(UnavailableError(state->problem)));
  }
}

}  // namespace

void keep_dialling(const SharedState& state) {
  const Duration shortest = state->timing.lease / 500;
  Duration pause = shortest;
  int patience = 1;
  std::minstd_rand jitter(std::random_device{}());
  std::unique_lock lock(state->mutex);
  while (!state->closing) {
    state->dialling = true;
    state->broken = false;
    lock.unlock();
    try {
      dial_and_hold(state, patience);
      lock.lock();
      pause = shortest;
      patience = 1;
    } catch (const UnavailableError& error) {
      lock.lock();
      state->problem = error.what();
      state->dialling = false;
      ++state->failures;
      state->changed.notify_all();
      pause = std::min(2 * pause, 2 * state->timing.heartbeat());
      patience = std::min(patience + 1, kMaxPatience);
    }
    // Spread out, so that a fleet does not dial in step when its broker comes back.
    const double share = std::uniform_real_distribution(0.5, 1.0)(jitter);
    state->changed.wait_for(lock, pause * share, [&] { return state->closing; });
  }
}

}  // namespace rollq
