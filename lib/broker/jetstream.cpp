#include "lib/broker/jetstream.h"

#include <openssl/evp.h>

#include <sstream>

#include "lib/broker/jetstream_api.h"

namespace rollq {
namespace {

using api::Answer;
using api::ask;

constexpr int kNoSuchMessage = 404;

Reply ask_to_purge(Connection& link, const Stream& stream, const std::string& filter,
                   std::uint64_t before = 0) {
  return ask(link, fmt::format("STREAM.PURGE.{}", stream.name),
             {{"filter", filter}, {"seq", before}});
}

void await_purge(Reply reply) {
  const Answer answer = api::parse(reply.get());
  if (answer.code != api::kStreamNotFound) answer.require("remove messages");
}

/// Any replica may answer a direct read, even one that is behind, so a cluster's leader is asked.
Reply ask_to_read(Connection& link, const Stream& stream, const nlohmann::json& which) {
  const char* call = link.is_to_cluster() ? "STREAM.MSG.GET" : "DIRECT.GET";
  return ask(link, fmt::format("{}.{}", call, stream.name), which);
}

Bytes from_base64(const std::string& text) {
  Bytes bytes(text.size() / 4 * 3);
  const int size =
      EVP_DecodeBlock(bytes.data(), bytes_of(text).data(), static_cast<int>(text.size()));
  if (size < 0) throw UnavailableError("the broker's answer is not in base64");
  bytes.resize(size - (text.size() - 1 - text.find_last_not_of('=')));
  return bytes;
}

/// Server 2.9.10 goes on counting what was purged from a disk against its limit, until nothing more
/// can be stored. Servers state a level of their API from 2.11 on, and those do not.
bool purges_soundly(Connection& link) {
  return api::account_info(link).value(nlohmann::json::json_pointer("/api/level"), 0) > 0;
}

std::optional<std::uint64_t> sequence_in(const Answer& answer) {
  if (answer.code == api::kWrongLastSequence || answer.code == api::kOtherWriteInFlight ||
      answer.description.find("maximum messages per subject") != std::string::npos) {
    return std::nullopt;
  }
  return answer.require("store a message").at("seq").get<std::uint64_t>();
}

}  // namespace

std::optional<StreamState> stream_state(Connection& link, const Stream& stream) {
  const Answer answer = api::parse(ask(link, fmt::format("STREAM.INFO.{}", stream.name)).get());
  if (answer.code == api::kStreamNotFound) return std::nullopt;
  const nlohmann::json& info = answer.require("describe a stream");
  return StreamState{info.at("state").at("messages"), info.at("state").at("bytes"),
                     info.at("created")};
}

void purge(Connection& link, const Stream& stream, const std::string& filter) {
  await_purge(ask_to_purge(link, stream, filter));
}

void purge_soon(Connection& link, const Stream& stream, const std::string& filter) {
  ask_to_purge(link, stream, filter);
}

void delete_soon(Connection& link, const Stream& stream, std::uint64_t sequence) {
  ask(link, fmt::format("STREAM.MSG.DELETE.{}", stream.name),
      {{"seq", sequence}, {"no_erase", true}});
}

void delete_matching(Connection& link, const Stream& stream, const std::string& filter,
                     std::uint64_t before) {
  if (purges_soundly(link)) return await_purge(ask_to_purge(link, stream, filter, before));
  // Reading a message is the only way to learn its number.
  std::uint64_t after = 0;
  while (const auto message = read_next(link, stream, filter, after)) {
    after = message->sequence;
    if (before != 0 && after >= before) return;
    delete_soon(link, stream, after);
  }
}

std::optional<std::uint64_t> stored_as(const Message& answer) {
  return sequence_in(api::parse(answer));
}

void store(Connection& link, const std::string& subject, ByteView data) {
  stored_as(link.request(subject, data).get());
}

std::optional<std::uint64_t> store_after(Connection& link, const std::string& subject,
                                         ByteView data, std::uint64_t expected) {
  const Headers headers = {{"Nats-Expected-Last-Subject-Sequence", std::to_string(expected)}};
  for (Duration pause = std::chrono::milliseconds(1);; pause *= 2) {
    const Answer answer = api::parse(link.request(subject, data, headers).get());
    // The caller goes on to read the write that won, so that one must have landed first.
    if (answer.code != api::kOtherWriteInFlight || pause > link.timing().queueing()) {
      return sequence_in(answer);
    }
    std::this_thread::sleep_for(pause);
  }
}

Reply ask_for_last(Connection& link, const Stream& stream, const std::string& subject) {
  return ask_to_read(link, stream, {{"last_by_subj", subject}});
}

std::optional<Message> found(Message answer) {
  if (answer.status == kNoSuchMessage) return std::nullopt;
  if (answer.status != 0) api::throw_unanswered();
  const bool is_direct = answer.sequence != 0;
  if (is_direct) return answer;
  const Answer leaders = api::parse(answer);
  if (leaders.code == api::kMessageNotFound) return std::nullopt;
  const nlohmann::json& stored = leaders.require("read a message").at("message");
  return Message{.data = from_base64(stored.value("data", "")),
                 .sequence = stored.at("seq"),
                 .stored_subject = stored.at("subject")};
}

Reply ask_for_next(Connection& link, const Stream& stream, const std::string& filter,
                   std::uint64_t after) {
  return ask_to_read(link, stream, {{"seq", after + 1}, {"next_by_subj", filter}});
}

std::optional<Message> read_next(Connection& link, const Stream& stream, const std::string& filter,
                                 std::uint64_t after) {
  return found(ask_for_next(link, stream, filter, after).get());
}

std::int64_t add_consumer(Connection& link, const Stream& stream, const std::string& name,
                          const std::string& subject, Duration lease) {
  nlohmann::json config = {{"durable_name", name},
                           {"filter_subject", subject},
                           {"ack_policy", "explicit"},
                           {"ack_wait", api::nanoseconds(lease)},
                           {"max_ack_pending", kMaxQueueLength},
                           {"max_waiting", kMaxQueueLength}};
  Answer answer = api::create_consumer(link, stream, config);
  if (answer.code == api::kAckPendingOverLimit) {
    config["max_ack_pending"] = limit_named_in(answer.description);
    answer = api::create_consumer(link, stream, config);
  }
  return answer.require("create a queue").at("config").value("max_ack_pending", kMaxQueueLength);
}

void delete_consumer(Connection& link, const Stream& stream, const std::string& name) {
  const Answer answer =
      api::parse(ask(link, fmt::format("CONSUMER.DELETE.{}.{}", stream.name, name)).get());
  if (answer.code == api::kConsumerNotFound || answer.code == api::kStreamNotFound) return;
  answer.require("delete a queue");
}

std::optional<ConsumerLevel> consumer_level(Connection& link, const Stream& stream,
                                            const std::string& name) {
  const Answer answer =
      api::parse(ask(link, fmt::format("CONSUMER.INFO.{}.{}", stream.name, name)).get());
  if (answer.code == api::kConsumerNotFound || answer.code == api::kStreamNotFound)
    return std::nullopt;
  const nlohmann::json& info = answer.require("describe a queue");
  return ConsumerLevel{info.at("num_pending"), info.at("num_ack_pending"),
                       info.at("config").value("max_ack_pending", kMaxQueueLength)};
}

bool pull(Connection& link, const Stream& stream, const std::string& consumer, int count,
          Duration expires, const std::string& reply) {
  return link.publish(
      fmt::format("$JS.API.CONSUMER.MSG.NEXT.{}.{}", stream.name, consumer),
      bytes_of(fmt::format(R"({{"batch":{},"expires":{}}})", count, api::nanoseconds(expires))),
      reply);
}

std::int64_t limit_named_in(const std::string& refusal) {
  return std::strtoll(refusal.substr(refusal.rfind(' ') + 1).c_str(), nullptr, 10);
}

std::optional<Receipt> parse_receipt(const std::string& reply) {
  // $JS.ACK.[DOMAIN.ACCOUNT.]STREAM.CONSUMER.DELIVERIES.SEQUENCE.SEQUENCE.TIME.WAITING[.MORE]
  if (!reply.starts_with("$JS.ACK.")) return std::nullopt;
  std::vector<std::string> tokens;
  std::istringstream stream(reply);
  for (std::string token; std::getline(stream, token, '.');) tokens.push_back(token);
  if (tokens.size() != 9 && tokens.size() < 11) return std::nullopt;
  const std::size_t consumer = tokens.size() == 9 ? 3 : 5;
  return Receipt{tokens[consumer], std::strtoll(tokens[consumer + 5].c_str(), nullptr, 10),
                 tokens[consumer - 1]};
}

void acknowledge(Connection& link, const std::string& reply, Acknowledgement kind) {
  constexpr std::array<std::string_view, 3> kWords = {"+ACK", "+WPI", "-NAK"};
  link.publish(reply, bytes_of(kWords.at(static_cast<std::size_t>(kind))));
}

void acknowledge_again_after(Connection& link, const std::string& reply, Duration delay) {
  link.publish(reply, bytes_of(fmt::format(R"(-NAK {{"delay":{}}})", api::nanoseconds(delay))));
}

}  // namespace rollq
