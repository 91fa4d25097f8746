#include "lib/broker/status_json.h"

namespace rollq {
namespace {

Json or_null(const std::optional<double>& number) { return number ? Json(*number) : Json(); }
Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

std::string state_name(wire::JobState state) {
  const std::string name = wire::EnumNameJobState(state);
  return name.empty() ? "unknown" : name;
}

Json status_json(const wire::JobStatusT& status) {
  Json metrics = Json::object();
  for (const auto& metric : status.metrics) metrics[metric->name] = metric->value;
  Json checkpoints = Json::array();
  for (const auto& checkpoint : status.checkpoints) checkpoints.push_back(checkpoint->updates);

  Json json;
  json["job"] = status.job;
  json["name"] = status.name;
  json["status"] = state_name(status.state);
  json["error"] = or_null(status.error);
  json["stopped_by"] = or_null(status.stopped_by);
  json["steps"] = status.steps;
  json["updates"] = status.updates;
  json["seconds"] = status.seconds;
  json["steps_per_second"] = status.steps_per_second;
  json["return_mean"] = or_null(status.return_mean);
  json["evaluation_return"] = or_null(status.evaluation_return);
  json["best_return"] = or_null(status.best_return);
  json["weights_hash"] = or_null(status.weights_hash);
  json["reproducible"] = status.irreproducible.empty();
  json["not_reproducible_because"] = or_null(status.irreproducible);
  json["metrics"] = metrics;
  Json& time = json["time"];
  time["environment"] = status.time.environment();
  time["inference"] = status.time.inference();
  time["queue"] = status.time.queue();
  time["transfer"] = status.time.transfer();
  time["learning"] = status.time.learning();
  const wire::Usage& usage = status.usage;
  json["cpu_seconds"] = {{"environment", usage.environment_cpu()},
                         {"inference", usage.inference_cpu()},
                         {"transfer", usage.transfer_cpu()},
                         {"learning", usage.learning_cpu()}};
  json["device_seconds"] = {{"inference", usage.inference_device()},
                            {"learning", usage.learning_device()}};
  json["bottleneck"] = or_null(status.bottleneck);
  json["advice"] = or_null(status.advice);
  json["waiting"] = or_null(status.waiting);
  json["working"] = or_null(status.state == wire::JobState::running ? status.working : "");
  json["notes"] = status.notes;
  json["workers"] = status.workers;
  json["learner"] = or_null(status.learner_name);
  json["epoch"] = status.epoch;
  json["checkpoints"] = checkpoints;
  return json;
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace rollq
