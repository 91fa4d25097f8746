// What a Connection shares with its dialler, its replies and the NATS client's threads.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "lib/broker/connection.h"
#include "lib/broker/session.h"

namespace rollq {

struct Route {
  std::string subject;
  std::mutex mutex;
  MessageHandler handler;
};

struct ConnectionState {
  struct Request {
    std::string subject;
    std::size_t size = 0;
    Flow::Mark sent;
    Flow::Mark asked;
    std::promise<Message> answer;
  };

  ConnectionState(Profile where, const Timing& times)
      : profile(std::move(where)),
        timing(times),
        sending("sending", times),
        receiving("fetching", times) {}

  Profile profile;
  Timing timing;
  std::string name;
  std::string inbox;
  std::string replies;
  std::shared_ptr<ConnectionState> control;
  Flow sending;
  Flow receiving;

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
  /// When the newest request that has been answered was sent, and when the last probe was.
  Time caught_up;
  Time probed;

  std::shared_ptr<Session> current();
  std::string lost() const;
  std::string progress() const;
  void answer(Message message);
  /// Fails the request that the server's `words` name.
  void refuse(const std::string& words);
  bool has_caught_up_to(Time time);
  /// Has the broker send this link a message, though the link itself may be too busy to ask.
  void ask_for_sign_of_life();
};

void attach(Session& session, const std::shared_ptr<Route>& route);

/// Dials, watches the link, and dials again when it breaks, until `closing` is set.
void keep_dialling(const std::shared_ptr<ConnectionState>& state);

}  // namespace rollq
