// Calls to the JetStream API and their answers in JSON, for the files of this folder.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "lib/broker/jetstream.h"

namespace rollq::api {

constexpr int kNoLeader = 10008;
constexpr int kConsumerNotFound = 10014;
constexpr int kTooManyConsumers = 10026;
constexpr int kLacksMemory = 10028;
constexpr int kMessageNotFound = 10037;
constexpr int kJetStreamOffForAccount = 10039;
constexpr int kLacksStorage = 10047;
constexpr int kStreamNameInUse = 10058;
constexpr int kStreamNotFound = 10059;
constexpr int kWrongLastSequence = 10071;
constexpr int kJetStreamOff = 10076;
constexpr int kAckPendingOverLimit = 10121;
/// A cluster's answer to a conditional write while it is agreeing on another to the same subject.
constexpr int kOtherWriteInFlight = 10164;

struct Answer {
  nlohmann::json body;
  int code = 0;
  std::string description;

  /// The body. Throws BrokerRefused, or UnavailableError for a stream that is lost. `action` is
  /// such as "create a queue".
  const nlohmann::json& require(std::string_view action) const;
};

inline std::int64_t nanoseconds(Duration duration) {
  return duration / std::chrono::nanoseconds(1);
}

/// `what` is the subject after "$JS.API.".
Reply ask(Connection& link, const std::string& what, const nlohmann::json& body = {});

/// Throws UnavailableError for a failure that is not about what was asked.
Answer parse(const Message& message);

[[noreturn]] void throw_unanswered();

inline Answer call(Connection& link, const std::string& what, const nlohmann::json& body = {}) {
  return parse(ask(link, what, body).get());
}

Answer create_consumer(Connection& link, const Stream& stream, const nlohmann::json& config);

/// The account's use and limits. Throws UnavailableError, saying how to turn it on, if the server
/// has no JetStream.
nlohmann::json account_info(Connection& link);

}  // namespace rollq::api
