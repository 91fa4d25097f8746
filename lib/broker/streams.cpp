#include "lib/broker/streams.h"

#include "lib/broker/jetstream_api.h"

namespace rollq {
namespace {

/// The fewest that outlive the loss of one.
constexpr int kClusterReplicas = 3;
/// Without a number of its own, a stream has at most 1,000 from server 2.15 on.
constexpr std::int64_t kMaxConsumers = 100'000;
/// What the streams share where each must state its size, and the account has no limit.
constexpr std::int64_t kMemoryToShare = std::int64_t{4} << 30;
constexpr std::int64_t kStorageToShare = std::int64_t{64} << 30;
constexpr std::int64_t kMinStreamBytes = std::int64_t{256} << 10;

struct StreamPlan {
  nlohmann::json config;
  /// The share of the account's memory or storage, if the stream must state its size. A quarter of
  /// each is left to the account's other users.
  int percent = 0;
};

StreamPlan plan_stream(const Stream& stream, std::string_view storage, int percent,
                       const nlohmann::json& more) {
  StreamPlan plan{
      {{"name", stream.name}, {"subjects", {stream.subject(">")}}, {"storage", storage}}, percent};
  plan.config.update(more);
  return plan;
}

/// The smallest come first, so that none is left without room.
std::vector<StreamPlan> stream_plans(const Names& names) {
  // A result that comes after its job has ended would otherwise stay for ever.
  constexpr auto kResultLife = std::chrono::minutes(10);
  const nlohmann::json latest_only = {{"max_msgs_per_subject", 1}, {"allow_direct", true}};
  const nlohmann::json write_once = {{"max_msgs_per_subject", 1},
                                     {"discard", "new"},
                                     {"discard_new_per_subject", true},
                                     {"allow_direct", true}};
  const nlohmann::json work_queue = {
      {"retention", "workqueue"}, {"max_msgs_per_subject", kMaxQueueLength},
      {"discard", "new"},         {"discard_new_per_subject", true},
      {"allow_direct", true},     {"max_consumers", kMaxConsumers}};
  return {
      plan_stream(names.queues, "memory", 1, latest_only),
      plan_stream(names.tasks, "memory", 10, work_queue),
      plan_stream(names.results, "memory", 30,
                  {{"retention", "workqueue"},
                   {"max_age", api::nanoseconds(kResultLife)},
                   {"max_consumers", kMaxConsumers}}),
      plan_stream(names.inputs, "memory", 34, write_once),
      plan_stream(names.commands, "file", 2, work_queue),
      plan_stream(names.jobs, "file", 3, latest_only),
      plan_stream(names.events, "file", 5, {{"allow_direct", true}}),
      plan_stream(names.files, "file", 10, write_once),
      plan_stream(names.reports, "file", 20, {{"allow_direct", true}}),
      plan_stream(names.blobs, "file", 35, write_once),
  };
}

/// An account may have other limits for each number of replicas.
nlohmann::json limits_of(const nlohmann::json& account, int replicas) {
  const nlohmann::json::json_pointer tier(fmt::format("/tiers/R{}/limits", replicas));
  return account.contains(tier) ? account.at(tier)
                                : account.value("limits", nlohmann::json::object());
}

std::int64_t limit_or(const nlohmann::json& limits, const char* key, std::int64_t unlimited) {
  const std::int64_t limit = limits.value(key, std::int64_t{0});
  return limit > 0 ? limit : unlimited;
}

void fit_to_limits(StreamPlan& plan, const nlohmann::json& limits, int replicas) {
  nlohmann::json& config = plan.config;
  if (replicas > 1) config["num_replicas"] = replicas;
  if (config.contains("max_consumers")) {
    config["max_consumers"] =
        std::min(limit_or(limits, "max_consumers", kMaxConsumers), kMaxConsumers);
  }
  if (!limits.value("max_bytes_required", false)) return;
  const bool in_memory = config.at("storage") == "memory";
  const std::int64_t all = in_memory ? limit_or(limits, "max_memory", kMemoryToShare)
                                     : limit_or(limits, "max_storage", kStorageToShare);
  config["max_bytes"] = std::min(
      std::max(all / replicas / 100 * plan.percent, kMinStreamBytes),
      limit_or(limits, in_memory ? "memory_max_stream_bytes" : "storage_max_stream_bytes", all));
  // A full stream would otherwise drop its oldest messages, in silence.
  config["discard"] = "new";
}

Reply ask_about(Connection& link, std::string_view call, const nlohmann::json& config,
                const nlohmann::json& body) {
  return api::ask(link, fmt::format("STREAM.{}.{}", call, config.at("name").get<std::string>()),
                  body);
}

void keep_missing(Connection& link, std::vector<StreamPlan>& plans) {
  std::vector<Reply> replies;
  replies.reserve(plans.size());
  for (const StreamPlan& plan : plans) replies.push_back(ask_about(link, "INFO", plan.config, {}));
  std::vector<StreamPlan> missing;
  for (std::size_t index = 0; index < plans.size(); ++index) {
    if (api::parse(replies[index].get()).code != 0) missing.push_back(std::move(plans[index]));
  }
  plans = std::move(missing);
}

/// Whether `config` now asks for less of what the server has refused.
bool ask_for_less(nlohmann::json& config, int refusal) {
  if (refusal == api::kTooManyConsumers) return config.erase("max_consumers") > 0;
  const std::int64_t half = config.value("max_bytes", std::int64_t{0}) / 2;
  const bool lacks_room = refusal == api::kLacksMemory || refusal == api::kLacksStorage;
  if (!lacks_room || half < kMinStreamBytes) return false;
  config["max_bytes"] = half;
  return true;
}

void finish_creating(Connection& link, nlohmann::json& config, Reply reply) {
  api::Answer answer = api::parse(reply.get());
  while (ask_for_less(config, answer.code)) {
    answer = api::parse(ask_about(link, "CREATE", config, config).get());
  }
  if (answer.code != api::kStreamNameInUse) answer.require("create a stream");
}

}  // namespace

void require_jetstream(Connection& link) { api::account_info(link); }

void create_streams(Connection& link, const Names& names) {
  const int replicas = link.is_to_cluster() ? kClusterReplicas : 1;
  const nlohmann::json limits = limits_of(api::account_info(link), replicas);
  std::vector<StreamPlan> plans = stream_plans(names);
  for (StreamPlan& plan : plans) fit_to_limits(plan, limits, replicas);
  if (limits.value("max_bytes_required", false)) {
    // Each reserves its size, so they take turns, and one that is there is not asked for again.
    keep_missing(link, plans);
    for (auto& [config, percent] : plans) {
      finish_creating(link, config, ask_about(link, "CREATE", config, config));
    }
    return;
  }
  std::vector<Reply> replies;
  replies.reserve(plans.size());
  for (const auto& [config, percent] : plans) {
    replies.push_back(ask_about(link, "CREATE", config, config));
  }
  for (std::size_t index = 0; index < plans.size(); ++index) {
    finish_creating(link, plans[index].config, std::move(replies[index]));
  }
}

}  // namespace rollq
