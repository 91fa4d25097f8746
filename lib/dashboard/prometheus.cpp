#include "lib/dashboard/prometheus.h"

#include <fmt/format.h>

#include <map>
#include <span>

namespace rollq {
namespace {

/// A gauge whose value is the member `key` of a job, host or queue. If that is an object, each of
/// its members is a sample, told apart by `label`.
struct Gauge {
  const char* name;
  const char* key;
  const char* help;
  const char* label = nullptr;
};

constexpr std::array kJobGauges = {
    Gauge{"job_steps", "steps", "Environment steps so far"},
    Gauge{"job_updates", "updates", "Updates so far"},
    Gauge{"job_seconds", "seconds", "How long it has run"},
    Gauge{"job_steps_per_second", "steps_per_second", "Lately, or of the whole run at its end"},
    Gauge{"job_return_mean", "return_mean", "Of the last 100 training episodes"},
    Gauge{"job_evaluation_return", "evaluation_return", "Of the last evaluation"},
    Gauge{"job_workers", "workers", "Workers that sample for it"},
    Gauge{"job_time_seconds", "time", "Seconds an update in each part", "part"},
    Gauge{"job_metric", "metrics", "The metrics of its last update", "metric"},
    Gauge{"study_trials", "counts", "Trials in each state; 'trials' is how many are planned",
          "state"}};

constexpr std::array kHostGauges = {
    Gauge{"host_cpus", "cpus", "Cores that it offers"},
    Gauge{"host_free_cpus", "free_cpus", "Cores that are free"},
    Gauge{"host_gpus", "gpus", "GPUs that it offers"},
    Gauge{"host_free_gpus", "free_gpus", "GPUs that are free"},
    Gauge{"host_round_trip_seconds", "round_trip_seconds", "To the broker and back"}};

constexpr std::array kQueueGauges = {
    Gauge{"queue_waiting", "waiting", "Tasks that no worker has taken yet"},
    Gauge{"queue_running", "running", "Tasks that workers hold"},
    Gauge{"queue_workers", "workers", "Workers that could take its tasks"}};

std::string label_of(std::string_view name, const Json& value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : value.is_string() ? value.get<std::string>() : "") {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + '"';
}

/// Keeps each gauge's samples together, as the format demands.
class Exposition {
 public:
  void add(std::string_view name, std::string_view help, const std::string& labels,
           const Json& value) {
    if (!value.is_number()) return;
    std::string& text = families_[std::string(name)];
    if (text.empty())
      text = fmt::format("# HELP rollq_{0} {1}\n# TYPE rollq_{0} gauge\n", name, help);
    text += fmt::format("rollq_{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}",
                        value.get<double>());
  }

  void add(std::span<const Gauge> gauges, const std::string& labels, const Json& thing) {
    for (const Gauge& gauge : gauges) {
      const Json value = thing.value(gauge.key, Json());
      add(gauge.name, gauge.help, labels, value);
      if (gauge.label == nullptr || !value.is_object()) continue;
      for (const auto& part : value.items()) {
        add(gauge.name, gauge.help, labels + "," + label_of(gauge.label, part.key()), part.value());
      }
    }
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, text] : families_) all += text;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

void expose_job(Exposition& out, const Json& job) {
  // Prometheus keeps the label "job" for the target that it scrapes.
  const std::string labels = label_of("id", job.at("job")) + "," + label_of("name", job.at("name"));
  out.add("job_info", "Always 1",
          fmt::format("{},{},{}", labels, label_of("kind", job.at("kind")),
                      label_of("status", job.at("status"))),
          1);
  out.add("job_waiting", "1 while it gives a reason for not moving", labels,
          job.value("waiting", Json()).is_null() ? 0 : 1);
  out.add(kJobGauges, labels, job);
  if (const Json best = job.value("best", Json()); best.is_object()) {
    out.add("study_best_value", "Of its best trial", labels, best.at("value"));
  }
}

void expose_hosts(Exposition& out, const char* role, const Json& hosts) {
  out.add("hosts", "Connected workers and learners", label_of("role", role), hosts.size());
  for (const Json& host : hosts) {
    const std::string labels =
        fmt::format("{},{},{},{}", label_of("role", role), label_of("id", host.at("id")),
                    label_of("name", host.at("name")), label_of("host", host.at("host")));
    out.add(kHostGauges, labels, host);
    out.add("host_tasks", "Tasks or jobs that it runs, up to 64", labels, host.at("tasks").size());
  }
}

}  // namespace

std::string prometheus_text(const Json& overview) {
  // Labels must be UTF-8, which JSON text is.
  const Json all = Json::parse(json_text(overview));
  const bool is_up = all.at("problem").is_null();
  Exposition out;
  out.add("broker_up", "Whether the dashboard reaches the broker", "", is_up ? 1 : 0);
  if (!is_up) return out.text();
  for (const auto& count : all.at("counts").items()) {
    out.add("jobs", "Jobs in the broker", label_of("status", count.key()), count.value());
  }
  for (const Json& job : all.at("jobs")) expose_job(out, job);
  expose_hosts(out, "worker", all.at("workers"));
  expose_hosts(out, "learner", all.at("learners"));
  for (const Json& queue : all.at("queues")) {
    out.add(kQueueGauges,
            fmt::format("{},{},{},{}", label_of("queue", queue.at("queue")),
                        label_of("id", queue.at("job")), label_of("kind", queue.at("kind")),
                        label_of("class", queue.at("class"))),
            queue);
  }
  return out.text();
}

}  // namespace rollq
