// A message from the broker, and the statuses that the server itself sends.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "lib/core/bytes.h"

namespace rollq {

/// A copy of a NATS message, aligned for FlatBuffers.
struct Message {
  std::string subject;
  std::string reply;
  Bytes data;
  /// The status code of an answer from the server itself, such as 404; otherwise 0.
  int status = 0;
  std::string description;
  /// The place of a message read straight from a stream: its place and its subject there.
  std::uint64_t sequence = 0;
  std::string stored_subject;
};

constexpr int kPullExpired = 408;
constexpr int kPullRefused = 409;
constexpr int kNoResponders = 503;

using Headers = std::vector<std::pair<std::string, std::string>>;

/// Runs on a thread of the NATS client, so it must neither block nor throw.
using MessageHandler = std::function<void(Message)>;

/// What follows the last dot.
inline std::string last_token(const std::string& subject) {
  return subject.substr(subject.rfind('.') + 1);
}

}  // namespace rollq
