#include "lib/broker/jetstream.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

using Json = nlohmann::json;

constexpr int kNoLeader = 10008;
constexpr int kConsumerNotFound = 10014;
constexpr int kMessageNotFound = 10037;
constexpr int kStreamNameInUse = 10058;
constexpr int kStreamNotFound = 10059;
constexpr int kWrongLastSequence = 10071;
constexpr int kJetStreamOffForAccount = 10039;
constexpr int kJetStreamOff = 10076;
constexpr int kNoSuchMessage = 404;
constexpr int kTooManyRequests = 429;
/// The fewest that outlive the loss of one.
constexpr int kClusterReplicas = 3;

std::int64_t nanoseconds(Duration duration) { return duration / std::chrono::nanoseconds(1); }

Reply ask(Connection& link, const std::string& what, const Json& body = {}) {
  return link.request(fmt::format("$JS.API.{}", what), bytes_of(body.is_null() ? "" : body.dump()));
}

Reply ask_to_purge(Connection& link, const Stream& stream, const std::string& filter) {
  return ask(link, fmt::format("STREAM.PURGE.{}", stream.name), {{"filter", filter}});
}

/// Any replica may answer a direct read, even one that is behind, so a cluster's leader is asked.
Reply ask_to_read(Connection& link, const Stream& stream, const Json& which) {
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

/// That nobody listens proves nothing about what is stored: a leaf node says so while it is cut
/// off.
[[noreturn]] void throw_unanswered() {
  throw UnavailableError(
      "nothing at the broker answers for rollq's streams: it has just been restarted, its "
      "cluster is choosing a leader, or a leaf node on the way has lost its link");
}

struct Answer {
  Json body;
  int code = 0;
  std::string description;
};

Answer parse_answer(const Message& message) {
  if (message.status == kNoResponders) throw_unanswered();
  if (message.status == kTooManyRequests) throw UnavailableError("the broker is overloaded");
  Answer answer{Json::parse(text_of(message.data), nullptr, false)};
  if (!answer.body.is_object()) throw UnavailableError("the broker's answer is not a JSON object");
  if (const auto error = answer.body.find("error"); error != answer.body.end()) {
    answer.code = error->value("err_code", -1);
    answer.description = error->value("description", "");
  }
  if (answer.code == kNoLeader) {
    throw UnavailableError(
        "the broker's cluster has no leader; it chooses one within seconds if most of its servers "
        "are up");
  }
  return answer;
}

const Json& require_success(const Answer& answer, std::string_view action) {
  if (answer.code == 0) return answer.body;
  if (answer.code == kStreamNotFound) {
    throw UnavailableError("the broker has lost rollq's streams, which a learner makes again");
  }
  throw BrokerRefused(
      fmt::format("the broker could not {}: {}; check its log, its free disk space and its "
                  "JetStream limits",
                  action, answer.description));
}

Json stream_config(const Stream& stream, std::string_view storage, const Json& more) {
  Json config = {{"name", stream.name}, {"subjects", {stream.subject(">")}}, {"storage", storage}};
  config.update(more);
  return config;
}

std::vector<Json> stream_configs(const Names& names) {
  // A result that comes after its job has ended would otherwise stay for ever.
  constexpr auto kResultLife = std::chrono::minutes(10);
  const Json latest_only = {{"max_msgs_per_subject", 1}, {"allow_direct", true}};
  const Json write_once = {{"max_msgs_per_subject", 1},
                           {"discard", "new"},
                           {"discard_new_per_subject", true},
                           {"allow_direct", true}};
  const Json work_queue = {{"retention", "workqueue"},
                           {"max_msgs_per_subject", kMaxQueueLength},
                           {"discard", "new"},
                           {"discard_new_per_subject", true},
                           {"allow_direct", true}};
  return {
      stream_config(names.tasks, "memory", work_queue),
      stream_config(names.commands, "file", work_queue),
      stream_config(names.results, "memory",
                    {{"retention", "workqueue"}, {"max_age", nanoseconds(kResultLife)}}),
      stream_config(names.queues, "memory", latest_only),
      stream_config(names.inputs, "memory", write_once),
      stream_config(names.jobs, "file", latest_only),
      stream_config(names.events, "file", {{"allow_direct", true}}),
      stream_config(names.reports, "file", {{"allow_direct", true}}),
      stream_config(names.blobs, "file", write_once),
  };
}

}  // namespace

void require_jetstream(Connection& link) {
  const Message message = ask(link, "INFO").get();
  const Answer answer =
      message.status == kNoResponders ? Answer{.code = kJetStreamOff} : parse_answer(message);
  if (holds(std::array{kJetStreamOff, kJetStreamOffForAccount}, answer.code)) {
    throw UnavailableError(
        "the broker has JetStream turned off; start it as: nats-server -js. If it is a leaf node, "
        "its link to the broker is down; see its log");
  }
  require_success(answer, "describe its JetStream");
}

void create_streams(Connection& link, const Names& names) {
  std::vector<Reply> replies;
  for (Json& config : stream_configs(names)) {
    if (link.is_to_cluster()) config["num_replicas"] = kClusterReplicas;
    replies.push_back(
        ask(link, fmt::format("STREAM.CREATE.{}", config.at("name").get<std::string>()), config));
  }
  for (Reply& reply : replies) {
    const Answer answer = parse_answer(reply.get());
    if (answer.code != kStreamNameInUse) require_success(answer, "create a stream");
  }
}

std::optional<StreamState> stream_state(Connection& link, const Stream& stream) {
  const Answer answer = parse_answer(ask(link, fmt::format("STREAM.INFO.{}", stream.name)).get());
  if (answer.code == kStreamNotFound) return std::nullopt;
  const Json& info = require_success(answer, "describe a stream");
  return StreamState{info.at("state").at("messages"), info.at("created")};
}

std::vector<std::string> subjects_in(Connection& link, const Stream& stream) {
  const Answer answer = parse_answer(ask(link, fmt::format("STREAM.INFO.{}", stream.name),
                                         {{"subjects_filter", stream.subject(">")}})
                                         .get());
  if (answer.code == kStreamNotFound) return {};
  const Json counts =
      require_success(answer, "describe a stream").at("state").value("subjects", Json::object());
  std::vector<std::string> subjects;
  for (const auto& item : counts.items()) subjects.push_back(item.key());
  return subjects;
}

void purge(Connection& link, const Stream& stream, const std::string& filter) {
  const Answer answer = parse_answer(ask_to_purge(link, stream, filter).get());
  if (answer.code != kStreamNotFound) require_success(answer, "remove messages");
}

void purge_soon(Connection& link, const Stream& stream, const std::string& filter) {
  ask_to_purge(link, stream, filter);
}

void delete_soon(Connection& link, const Stream& stream, std::uint64_t sequence) {
  ask(link, fmt::format("STREAM.MSG.DELETE.{}", stream.name),
      {{"seq", sequence}, {"no_erase", true}});
}

void delete_matching(Connection& link, const Stream& stream, const std::string& filter) {
  // Reading a message is the only way to learn its number.
  std::uint64_t after = 0;
  while (const auto message = read_next(link, stream, filter, after)) {
    after = message->sequence;
    delete_soon(link, stream, after);
  }
}

std::optional<std::uint64_t> stored_as(const Message& answer) {
  const Answer parsed = parse_answer(answer);
  if (parsed.code == kWrongLastSequence ||
      parsed.description.find("maximum messages per subject") != std::string::npos) {
    return std::nullopt;
  }
  return require_success(parsed, "store a message").at("seq").get<std::uint64_t>();
}

void store(Connection& link, const std::string& subject, ByteView data) {
  stored_as(link.request(subject, data).get());
}

std::optional<std::uint64_t> store_after(Connection& link, const std::string& subject,
                                         ByteView data, std::uint64_t expected) {
  const Headers headers = {{"Nats-Expected-Last-Subject-Sequence", std::to_string(expected)}};
  return stored_as(link.request(subject, data, headers).get());
}

Reply ask_for_last(Connection& link, const Stream& stream, const std::string& subject) {
  return ask_to_read(link, stream, {{"last_by_subj", subject}});
}

std::optional<Message> found(Message answer) {
  if (answer.status == kNoSuchMessage) return std::nullopt;
  if (answer.status != 0) throw_unanswered();
  const bool is_direct = answer.sequence != 0;
  if (is_direct) return answer;
  const Answer leaders = parse_answer(answer);
  if (leaders.code == kMessageNotFound) return std::nullopt;
  const Json& stored = require_success(leaders, "read a message").at("message");
  return Message{.data = from_base64(stored.value("data", "")),
                 .sequence = stored.at("seq"),
                 .stored_subject = stored.at("subject")};
}

std::optional<Message> read_next(Connection& link, const Stream& stream, const std::string& filter,
                                 std::uint64_t after) {
  return found(ask_to_read(link, stream, {{"seq", after + 1}, {"next_by_subj", filter}}).get());
}

void add_consumer(Connection& link, const Stream& stream, const std::string& name,
                  const std::string& subject, Duration lease) {
  const Json config = {{"durable_name", name},
                       {"filter_subject", subject},
                       {"ack_policy", "explicit"},
                       {"ack_wait", nanoseconds(lease)},
                       {"max_ack_pending", kMaxQueueLength},
                       {"max_waiting", kMaxQueueLength}};
  Reply reply = ask(link, fmt::format("CONSUMER.DURABLE.CREATE.{}.{}", stream.name, name),
                    {{"stream_name", stream.name}, {"config", config}});
  require_success(parse_answer(reply.get()), "create a queue");
}

void delete_consumer(Connection& link, const Stream& stream, const std::string& name) {
  const Answer answer =
      parse_answer(ask(link, fmt::format("CONSUMER.DELETE.{}.{}", stream.name, name)).get());
  if (answer.code == kConsumerNotFound || answer.code == kStreamNotFound) return;
  require_success(answer, "delete a queue");
}

std::optional<ConsumerLevel> consumer_level(Connection& link, const Stream& stream,
                                            const std::string& name) {
  const Answer answer =
      parse_answer(ask(link, fmt::format("CONSUMER.INFO.{}.{}", stream.name, name)).get());
  if (answer.code == kConsumerNotFound || answer.code == kStreamNotFound) return std::nullopt;
  const Json& info = require_success(answer, "describe a queue");
  return ConsumerLevel{info.at("num_pending"), info.at("num_ack_pending")};
}

bool pull(Connection& link, const Stream& stream, const std::string& consumer, int count,
          Duration expires, const std::string& reply) {
  return link.publish(
      fmt::format("$JS.API.CONSUMER.MSG.NEXT.{}.{}", stream.name, consumer),
      bytes_of(fmt::format(R"({{"batch":{},"expires":{}}})", count, nanoseconds(expires))), reply);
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

}  // namespace rollq
