#include "lib/dashboard/queue_levels.h"

#include "lib/broker/placement.h"
#include "lib/broker/queues.h"
#include "lib/broker/resources.h"
#include "lib/command/command_queues.h"

namespace rollq {
namespace {

std::string why_tasks_wait(const wire::QueueT& queue, const Placement& placement) {
  const auto is_barred = [&](const wire::PresenceT* host) {
    return std::ranges::count(queue.barred, host->id) > 0;
  };
  if (!placement.able.empty() && std::ranges::all_of(placement.able, is_barred)) {
    return "each worker that could take them is set aside; the job's notes say why";
  }
  if (!placement.able.empty() && queue.by_invitation) return "they are kept for certain workers";
  // No priority helps a job against itself.
  const auto serves_only_it = [&](const wire::PresenceT* host) {
    return std::ranges::all_of(host->activities, [&](const auto& activity) {
      return holds_commands(queue) ? activity->kind == capability::kCommand
                                   : activity->job == queue.job;
    });
  };
  if (placement.able.empty() || placement.problem.empty() ||
      !std::ranges::all_of(placement.able, serves_only_it)) {
    return placement.problem;
  }
  return "each worker that can take them is busy with earlier ones";
}

Json level_json(const wire::QueueT& queue, const ConsumerLevel& level,
                std::span<const wire::PresenceT> fleet) {
  const Placement placement = place(*queue.requirements, wire::Role::worker, fleet);
  const bool is_shared = holds_commands(queue);
  const std::string why = level.waiting > 0 ? why_tasks_wait(queue, placement) : "";
  Json json;
  json["queue"] = queue.name;
  json["job"] = is_shared ? Json() : Json(queue.job);
  json["name"] = is_shared ? Json() : Json(queue.job_name);
  json["kind"] = is_shared ? "commands" : queue.name.substr(queue.name.rfind('_') + 1);
  json["class"] = queue.requirements->resource_class;
  json["demand"] = describe(queue.requirements->demand);
  json["priority"] = queue.priority;
  json["waiting"] = level.waiting;
  json["running"] = level.held;
  json["workers"] = placement.able.size();
  json["why"] = why.empty() ? Json() : Json(why);
  return json;
}

}  // namespace

Json queue_levels(Broker& broker, std::span<const wire::PresenceT> fleet) {
  Json levels = Json::array();
  const auto list = [&](const Stream& stream, const std::vector<wire::QueueT>& queues) {
    for (const wire::QueueT& queue : queues) {
      const auto level = consumer_level(broker.control(), stream, queue.name);
      if (level) levels.push_back(level_json(queue, *level, fleet));
    }
  };
  // Workers say so in their own logs if a listing is damaged.
  list(broker.names().tasks, listed_queues(broker, [](const std::string&) {}));
  list(broker.names().commands, busy_command_queues(broker));
  return levels;
}

}  // namespace rollq
