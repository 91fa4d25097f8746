// The JetStream API as plain requests. Each throws UnavailableError if the broker does not answer,
// has lost the stream or refuses, since any of these may pass.
#pragma once

#include <optional>
#include <span>

#include "lib/broker/connection.h"
#include "lib/broker/names.h"
#include "lib/core/error.h"

namespace rollq {

/// The broker is there and says no, most likely for want of space.
class BrokerRefused : public UnavailableError {
 public:
  using UnavailableError::UnavailableError;
};

/// The broker has as many consumers as it allows.
class TooManyQueues : public BrokerRefused {
 public:
  using BrokerRefused::BrokerRefused;
};

/// The most tasks that one queue holds; the broker refuses more.
constexpr std::int64_t kMaxQueueLength = 100'000;

struct StreamState {
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
  /// Differs for a stream that was made again.
  std::string created;
};

/// Empty if there is no such stream.
std::optional<StreamState> stream_state(Connection& link, const Stream& stream);

/// Removes the messages that match. The stream must have no consumer with a wider filter, which
/// old servers would break.
void purge(Connection& link, const Stream& stream, const std::string& filter);

/// Purges, without waiting to hear how it went.
void purge_soon(Connection& link, const Stream& stream, const std::string& filter);

/// Does not wait to hear how it went.
void delete_soon(Connection& link, const Stream& stream, std::uint64_t sequence);

/// As `purge`, for messages on a disk. With an old server it reads and deletes them one by one.
/// Unless `before` is 0, those from that sequence number on stay.
void delete_matching(Connection& link, const Stream& stream, const std::string& filter,
                     std::uint64_t before = 0);

/// The sequence number in the answer to a publish. Empty if the subject must not be overwritten,
/// or its last message is not the one that the publish expected.
std::optional<std::uint64_t> stored_as(const Message& answer);

/// Publishes, and waits until it is stored.
void store(Connection& link, const std::string& subject, ByteView data);

/// Stores only if the subject's last message has the sequence number `expected`; 0 for none.
std::optional<std::uint64_t> store_after(Connection& link, const std::string& subject,
                                         ByteView data, std::uint64_t expected);

/// Pass the answer to `found`, which is empty if there is no such message. For a stream that is
/// missing, some servers never answer.
Reply ask_for_last(Connection& link, const Stream& stream, const std::string& subject);
std::optional<Message> found(Message answer);

/// The first match with a sequence number above `after`.
Reply ask_for_next(Connection& link, const Stream& stream, const std::string& filter,
                   std::uint64_t after);
std::optional<Message> read_next(Connection& link, const Stream& stream, const std::string& filter,
                                 std::uint64_t after);

/// A shared pull consumer of one subject, whose messages come again after `lease` of silence.
/// Returns how many it may hand out at once, which the server can limit. Throws TooManyQueues.
std::int64_t add_consumer(Connection& link, const Stream& stream, const std::string& name,
                          const std::string& subject, Duration lease);
void delete_consumer(Connection& link, const Stream& stream, const std::string& name);

struct ConsumerLevel {
  /// Never handed out.
  std::int64_t waiting = 0;
  /// Handed out, and not yet acknowledged.
  std::int64_t held = 0;
  std::int64_t most_held = 0;
};

/// Empty if there is no such consumer.
std::optional<ConsumerLevel> consumer_level(Connection& link, const Stream& stream,
                                            const std::string& name);

/// Asks for up to `count` messages within `expires`. They, or a status, come to `reply`; the
/// server sometimes sends neither, so keep a deadline too. False if the link is down.
bool pull(Connection& link, const Stream& stream, const std::string& consumer, int count,
          Duration expires, const std::string& reply);

/// The number at the end of the server's words, such as "Exceeded MaxRequestBatch of 8".
std::int64_t limit_named_in(const std::string& refusal);

/// What a pulled message's reply subject tells.
struct Receipt {
  std::string consumer;
  /// How many more were waiting.
  std::int64_t waiting = 0;
  std::string stream;
};

/// Empty for any other subject.
std::optional<Receipt> parse_receipt(const std::string& reply);

enum class Acknowledgement : std::uint8_t { done, still_working, again };

void acknowledge(Connection& link, const std::string& reply, Acknowledgement kind);

/// As `again`, but others pass it in its queue for so long.
void acknowledge_again_after(Connection& link, const std::string& reply, Duration delay);

}  // namespace rollq
