// One TCP connection's worth of the NATS C client. Nothing else includes its header.
#pragma once

#include <memory>

#include "lib/broker/message.h"
#include "lib/broker/profile.h"
#include "lib/broker/timing.h"
#include "lib/core/error.h"

namespace rollq {

/// The broker was reached, and did not accept the credentials.
class CredentialsRefused : public UnavailableError {
 public:
  using UnavailableError::UnavailableError;
};

/// Any thread may call it. It never reconnects: once closed, it stays so.
class Session {
 public:
  struct Listeners {
    std::function<void()> closed;
    /// With the server's words, which name the subject.
    std::function<void(const std::string&)> not_permitted;
  };

  struct Limits {
    /// For the TLS handshake and the login together.
    Duration login;
    Duration write;
  };

  /// Throws UnavailableError that says what failed and what to check.
  Session(const Profile& profile, const std::string& name, const Timing& timing, Limits limits,
          Listeners listeners);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// `key` is any address that names this subscription alone.
  void subscribe(const void* key, const std::string& subject, MessageHandler handler);
  void unsubscribe(const void* key);

  /// Throws UnavailableError if the server has refused a subscription, or does not answer.
  void confirm_subscriptions(const Profile& profile, Duration limit);

  /// Writes at once. False if the session is closed, or closes for failing to write.
  bool publish(const std::string& subject, ByteView data, const std::string& reply,
               const Headers& headers);

  /// Whether the server confirmed in time that it has read all that was written.
  bool flush(Duration limit);

  /// From here on, no call waits for a write.
  std::size_t max_payload() const;

  /// Whether the server was heard to say that it has JetStream itself.
  bool has_own_jetstream() const;

  std::uint64_t bytes_received() const;
  /// Grows whenever anything arrives.
  std::uint64_t signs_of_life() const;
  /// Closes it.
  void cut();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rollq
