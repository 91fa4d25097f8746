#include "lib/broker/session.h"

#include <fmt/format.h>
#include <nats/nats.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>

#include "lib/broker/socket.h"

namespace rollq {
namespace {

template <class T, void (*Destroy)(T*)>
struct NatsDeleter {
  void operator()(T* owned) const { Destroy(owned); }
};
template <class T, void (*Destroy)(T*)>
using Owned = std::unique_ptr<T, NatsDeleter<T, Destroy>>;

constexpr int kMaxPingsOut = 150;
/// A server greets at once, unless it waits for the TLS handshake first.
constexpr auto kGreetingTime = std::chrono::milliseconds(100);

using Options = Owned<natsOptions, natsOptions_Destroy>;
using NatsMessage = Owned<natsMsg, natsMsg_Destroy>;

struct Callbacks {
  Session::Listeners listeners;
  MessageHandler message;
};

/// The client may call back after a connection is destroyed, so it gets a number that can be
/// looked up, and never a pointer.
class CallbackTable {
 public:
  static CallbackTable& instance() {
    // Never destroyed, since the client's threads outlive main.
    static auto* const kTable = new CallbackTable;
    return *kTable;
  }

  void* add(Callbacks callbacks) {
    const std::lock_guard lock(mutex_);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only ever compared.
    void* ticket = reinterpret_cast<void*>(++count_);
    entries_[ticket] = std::make_shared<Callbacks>(std::move(callbacks));
    return ticket;
  }

  std::shared_ptr<Callbacks> find(void* ticket) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(ticket);
    return entry == entries_.end() ? nullptr : entry->second;
  }

  void remove(void* ticket) {
    const std::shared_ptr<Callbacks> destroyed_after_unlock = find(ticket);
    const std::lock_guard lock(mutex_);
    entries_.erase(ticket);
  }

 private:
  std::mutex mutex_;
  std::uintptr_t count_ = 0;
  std::map<void*, std::shared_ptr<Callbacks>> entries_;
};

const char* header_of(natsMsg* message, const char* key) {
  const char* value = nullptr;
  return natsMsgHeader_Get(message, key, &value) == NATS_OK ? value : "";
}

void on_message(natsConnection* /*connection*/, natsSubscription* /*subscription*/, natsMsg* raw,
                void* ticket) {
  const NatsMessage owned(raw);
  const std::shared_ptr<Callbacks> callbacks = CallbackTable::instance().find(ticket);
  if (!callbacks) return;
  const auto* data = reinterpret_cast<const std::uint8_t*>(natsMsg_GetData(raw));
  const char* reply = natsMsg_GetReply(raw);
  callbacks->message({
      .subject = natsMsg_GetSubject(raw),
      .reply = reply == nullptr ? "" : reply,
      .data = Bytes(data, data + natsMsg_GetDataLength(raw)),
      .status = static_cast<int>(std::strtol(header_of(raw, "Status"), nullptr, 10)),
      .description = header_of(raw, "Description"),
      .sequence = std::strtoull(header_of(raw, "Nats-Sequence"), nullptr, 10),
      .stored_subject = header_of(raw, "Nats-Subject"),
  });
}

void on_closed(natsConnection* /*connection*/, void* ticket) {
  const auto callbacks = CallbackTable::instance().find(ticket);
  if (callbacks && callbacks->listeners.closed) callbacks->listeners.closed();
}

void on_error(natsConnection* connection, natsSubscription* /*subscription*/, natsStatus status,
              void* ticket) {
  const auto callbacks = CallbackTable::instance().find(ticket);
  if (!callbacks || !callbacks->listeners.not_permitted || status != NATS_NOT_PERMITTED) return;
  const char* words = nullptr;
  natsConnection_GetLastError(connection, &words);
  callbacks->listeners.not_permitted(words == nullptr ? "" : words);
}

std::int64_t milliseconds(Duration duration) {
  return std::max<std::int64_t>(1, duration / std::chrono::milliseconds(1));
}

/// The client's account of this thread's last failure, without its place in the source.
std::string client_words(natsStatus status) {
  const char* detail = nats_GetLastError(nullptr);
  std::string words = detail == nullptr ? natsStatus_GetText(status) : detail;
  if (const std::size_t end = words.find("): ");
      words.starts_with('(') && end != std::string::npos) {
    words.erase(0, end + 3);
  }
  return words;
}

/// The client pastes names and secrets into its JSON greeting as they are.
std::string json_escaped(const std::string& text) {
  std::string escaped;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool plain = byte >= 0x20 && character != '"' && character != '\\';
    escaped += plain ? std::string(1, character) : fmt::format("\\u{:04x}", byte);
  }
  return escaped;
}

natsStatus set_credentials(natsOptions* options, const Profile& profile) {
  if (!profile.creds.empty()) {
    return natsOptions_SetUserCredentialsFromFiles(options, profile.creds.c_str(), nullptr);
  }
  if (!profile.nkey.empty()) {
    return natsOptions_SetNKeyFromSeed(options, profile.nkey.c_str(), profile.nkey_seed.c_str());
  }
  if (!profile.token.empty())
    return natsOptions_SetToken(options, json_escaped(profile.token).c_str());
  if (profile.user.empty()) return NATS_OK;
  return natsOptions_SetUserInfo(options, json_escaped(profile.user).c_str(),
                                 json_escaped(profile.password).c_str());
}

natsStatus set_tls(natsOptions* options, const Profile& profile) {
  if (!profile.uses_tls()) return NATS_OK;
  natsStatus status = natsOptions_SetSecure(options, true);
  // Without it, whether the name is checked would depend on how the client was built.
  if (status == NATS_OK) status = natsOptions_SetExpectedHostname(options, profile.host().c_str());
  if (status == NATS_OK && !profile.ca.empty()) {
    status = natsOptions_SetCATrustedCertificates(options, profile.ca.c_str());
  }
  if (status == NATS_OK && !profile.cert.empty()) {
    status = natsOptions_LoadCertificatesChain(options, profile.cert.c_str(), profile.key.c_str());
  }
  return status;
}

Options options_for(const Profile& profile, const std::string& name, const Timing& timing,
                    const Session::Limits& limits) {
  natsOptions* raw = nullptr;
  if (natsOptions_Create(&raw) != NATS_OK) throw std::bad_alloc();
  Options options(raw);
  natsOptions_SetURL(raw, profile.server.c_str());
  natsOptions_SetName(raw, json_escaped(name).c_str());
  natsOptions_SetAllowReconnect(raw, false);
  // Otherwise each message waits a millisecond for company.
  natsOptions_SetSendAsap(raw, true);
  natsOptions_SetTimeout(raw, milliseconds(limits.login));
  natsOptions_SetWriteDeadline(raw, milliseconds(limits.write));
  // Pings make an idle link show signs of life. Their answers may queue for minutes.
  const Duration between_pings = timing.request() * 2 / 5;
  natsOptions_SetPingInterval(raw, milliseconds(between_pings));
  natsOptions_SetMaxPingsOut(raw, kMaxPingsOut);
  natsStatus status = set_credentials(raw, profile);
  if (status == NATS_OK) status = set_tls(raw, profile);
  if (status != NATS_OK) {
    throw UnavailableError(fmt::format("the credentials or certificates of {} cannot be used: {}",
                                       profile.source, client_words(status)));
  }
  return options;
}

natsStatus hand_over_socket(natsSock* descriptor, char* /*host*/, int /*port*/, void* socket) {
  *descriptor = static_cast<const Socket*>(socket)->duplicate();
  return *descriptor < 0 ? NATS_SYS_ERROR : NATS_OK;
}

[[noreturn]] void explain_no_greeting(const Profile& profile) {
  throw UnavailableError(fmt::format(
      "the broker at {} is unreachable (it sent no greeting); check that it runs, and that the "
      "port is its own{}",
      profile.server, profile.uses_tls() ? "" : ". If it expects TLS first, write tls://"));
}

[[noreturn]] void explain_failure(natsStatus status, const std::string& words,
                                  const Profile& profile) {
  const std::string broker = fmt::format("the broker at {}", profile.server);
  if (status == NATS_CONNECTION_AUTH_FAILED || words.find("uthoriz") != std::string::npos ||
      words.find("uthenticat") != std::string::npos) {
    throw CredentialsRefused(
        profile.has_credentials()
            ? fmt::format("{} refused the credentials of {}; they may be wrong or revoked, so ask "
                          "for a new profile",
                          broker, profile.source)
            : fmt::format("{} refused a connection without credentials; use --profile FILE",
                          broker));
  }
  if (status == NATS_SSL_ERROR) {
    throw UnavailableError(fmt::format(
        "a certificate was refused between here and {} ({}); check the profile's ca, and that "
        "the broker's certificate names {}",
        broker, words, profile.host()));
  }
  if (status == NATS_SECURE_CONNECTION_WANTED) {
    throw UnavailableError(fmt::format(
        "{} does not offer TLS, which {} asks for; check the address", broker, profile.source));
  }
  throw UnavailableError(
      fmt::format("{} is unreachable ({}); check that it runs, and that this machine may dial out "
                  "to that port",
                  broker, status == NATS_NO_SERVER ? "no connection" : natsStatus_GetText(status)));
}

}  // namespace

struct Session::State {
  struct Subscribed {
    Owned<natsSubscription, natsSubscription_Destroy> subscription;
    void* ticket = nullptr;
  };

  struct Failure {
    natsStatus status = NATS_OK;
    std::string words;
  };

  std::optional<Socket> socket;
  bool has_own_jetstream = false;
  /// Kept here, since asking the client would wait for a write.
  std::size_t max_payload = 0;
  std::shared_ptr<std::atomic<std::uint64_t>> messages =
      std::make_shared<std::atomic<std::uint64_t>>(0);
  void* ticket = nullptr;
  Owned<natsConnection, natsConnection_Destroy> connection;
  std::mutex mutex;
  std::map<const void*, Subscribed> subscriptions;

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    CallbackTable::instance().remove(ticket);
    for (const auto& [key, each] : subscriptions) CallbackTable::instance().remove(each.ticket);
    if (connection) natsConnection_Close(connection.get());
  }

  std::optional<Failure> log_in(const Options& options, Duration limit) {
    natsOptions_SetProxyConnHandler(options.get(), hand_over_socket, &socket.value());
    natsOptions_SetErrorHandler(options.get(), on_error, ticket);
    natsOptions_SetClosedCB(options.get(), on_closed, ticket);
    const Time start = Clock::now();
    natsConnection* made = nullptr;
    const natsStatus status = natsConnection_Connect(&made, options.get());
    connection.reset(made);
    if (status == NATS_OK) {
      max_payload = static_cast<std::size_t>(natsConnection_GetMaxPayload(made));
      return std::nullopt;
    }
    // The client reports a TLS handshake that stalls as it does one that fails.
    const bool has_stalled = Clock::now() - start >= limit * 9 / 10;
    return Failure{has_stalled ? NATS_TIMEOUT : status, client_words(status)};
  }
};

Session::Session(const Profile& profile, const std::string& name, const Timing& timing,
                 Limits limits, Listeners listeners)
    : state_(std::make_unique<State>()) {
  const Options options = options_for(profile, name, timing, limits);
  state_->ticket = CallbackTable::instance().add({.listeners = std::move(listeners)});
  const Time start = Clock::now();
  const Time deadline = start + limits.login;
  const Socket* socket = &state_->socket.emplace(profile, start + timing.request());

  std::optional<State::Failure> tls_first;
  const Time dialled = Clock::now();
  if (profile.uses_tls() && socket->peek(dialled + 2 * (dialled - start) + kGreetingTime).empty()) {
    const Options eager = options_for(profile, name, timing, limits);
    natsOptions_TLSHandshakeFirst(eager.get());
    tls_first = state_->log_in(eager, limits.login);
    if (!tls_first) return;
    if (tls_first->status != NATS_SSL_ERROR) {
      explain_failure(tls_first->status, tls_first->words, profile);
    }
    // The greeting may only have been late.
    socket = &state_->socket.emplace(profile, Clock::now() + timing.request());
  }
  const std::string greeting = socket->peek(deadline);
  if (greeting.empty() && tls_first) explain_failure(tls_first->status, tls_first->words, profile);
  if (greeting.empty()) explain_no_greeting(profile);
  state_->has_own_jetstream = greeting.find(R"("jetstream":true)") != std::string::npos;
  if (const auto failure = state_->log_in(options, limits.login)) {
    explain_failure(failure->status, failure->words, profile);
  }
}

Session::~Session() = default;

void Session::subscribe(const void* key, const std::string& subject, MessageHandler handler) {
  const std::lock_guard lock(state_->mutex);
  State::Subscribed& entry = state_->subscriptions[key];
  entry.ticket = CallbackTable::instance().add(
      {.message = [handler = std::move(handler), count = state_->messages](Message message) {
        ++*count;
        handler(std::move(message));
      }});
  natsSubscription* subscription = nullptr;
  if (natsConnection_Subscribe(&subscription, state_->connection.get(), subject.c_str(), on_message,
                               entry.ticket) == NATS_OK) {
    entry.subscription.reset(subscription);
  } else {
    natsConnection_Close(state_->connection.get());
  }
}

void Session::unsubscribe(const void* key) {
  const std::lock_guard lock(state_->mutex);
  if (const auto entry = state_->subscriptions.extract(key)) {
    CallbackTable::instance().remove(entry.mapped().ticket);
  }
}

void Session::confirm_subscriptions(const Profile& profile, Duration limit) {
  if (!flush(limit)) explain_failure(NATS_TIMEOUT, "", profile);
  const char* words = nullptr;
  if (natsConnection_GetLastError(state_->connection.get(), &words) != NATS_NOT_PERMITTED) return;
  throw UnavailableError(
      fmt::format("the broker at {} refused this program's subjects to the credentials of {} ({}); "
                  "use the profile that was made for this role, and its prefix",
                  profile.server, profile.source, words));
}

bool Session::publish(const std::string& subject, ByteView data, const std::string& reply,
                      const Headers& headers) {
  natsConnection* connection = state_->connection.get();
  const auto size = static_cast<int>(data.size());
  natsStatus status = NATS_OK;
  if (!headers.empty()) {
    natsMsg* raw = nullptr;
    status = natsMsg_Create(&raw, subject.c_str(), reply.empty() ? nullptr : reply.c_str(),
                            reinterpret_cast<const char*>(data.data()), size);
    const NatsMessage message(raw);
    for (const auto& [key, value] : headers) natsMsgHeader_Set(raw, key.c_str(), value.c_str());
    if (status == NATS_OK) status = natsConnection_PublishMsg(connection, raw);
  } else if (reply.empty()) {
    status = natsConnection_Publish(connection, subject.c_str(), data.data(), size);
  } else {
    status = natsConnection_PublishRequest(connection, subject.c_str(), reply.c_str(), data.data(),
                                           size);
  }
  if (status == NATS_MAX_PAYLOAD) {
    throw Error(fmt::format("a message of {} bytes on {} is over the broker's max_payload of {}",
                            size, subject, max_payload()));
  }
  // Half a message may have been written, so nothing more can follow it.
  if (status != NATS_OK) natsConnection_Close(connection);
  return status == NATS_OK;
}

bool Session::flush(Duration limit) {
  return natsConnection_FlushTimeout(state_->connection.get(), milliseconds(limit)) == NATS_OK;
}

std::size_t Session::max_payload() const { return state_->max_payload; }

bool Session::has_own_jetstream() const { return state_->has_own_jetstream; }

std::uint64_t Session::bytes_received() const { return state_->socket.value().bytes_received(); }

std::uint64_t Session::signs_of_life() const { return bytes_received() + *state_->messages; }

void Session::cut() { state_->socket.value().shut_down(); }

}  // namespace rollq
