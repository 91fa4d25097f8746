#include "lib/broker/jetstream_api.h"

namespace rollq::api {
namespace {

constexpr int kTooManyRequests = 429;

}  // namespace

const nlohmann::json& Answer::require(std::string_view action) const {
  if (code == 0) return body;
  if (code == kStreamNotFound) {
    throw UnavailableError("the broker has lost rollq's streams, which a learner makes again");
  }
  if (code == kTooManyConsumers) {
    throw TooManyQueues(fmt::format(
        "the broker could not {}: {}; raise max_consumers of its account and of rollq's streams",
        action, description));
  }
  throw BrokerRefused(
      fmt::format("the broker could not {}: {}; check its log, its free disk space and its "
                  "JetStream limits",
                  action, description));
}

Reply ask(Connection& link, const std::string& what, const nlohmann::json& body) {
  return link.request(fmt::format("$JS.API.{}", what), bytes_of(body.is_null() ? "" : body.dump()));
}

/// That nobody listens proves nothing about what is stored: a leaf node says so while it is cut
/// off.
void throw_unanswered() {
  throw UnavailableError(
      "nothing at the broker answers for rollq's streams: it has just been restarted, its "
      "cluster is choosing a leader, or a leaf node on the way has lost its link");
}

Answer parse(const Message& message) {
  if (message.status == kNoResponders) throw_unanswered();
  if (message.status == kTooManyRequests) throw UnavailableError("the broker is overloaded");
  Answer answer{nlohmann::json::parse(text_of(message.data), nullptr, false)};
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

Answer create_consumer(Connection& link, const Stream& stream, const nlohmann::json& config) {
  return call(link,
              fmt::format("CONSUMER.DURABLE.CREATE.{}.{}", stream.name,
                          config.at("durable_name").get<std::string>()),
              {{"stream_name", stream.name}, {"config", config}});
}

nlohmann::json account_info(Connection& link) {
  const Message message = ask(link, "INFO").get();
  const Answer answer =
      message.status == kNoResponders ? Answer{.code = kJetStreamOff} : parse(message);
  if (answer.code == kJetStreamOff || answer.code == kJetStreamOffForAccount) {
    throw UnavailableError(
        "the broker has JetStream turned off; start it as: nats-server -js. If it is a leaf node, "
        "its link to the broker is down; see its log");
  }
  return answer.require("describe its JetStream");
}

}  // namespace rollq::api
