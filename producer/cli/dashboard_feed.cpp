#include "producer/cli/dashboard_feed.h"

#include "lib/dashboard/queue_levels.h"
#include "producer/cli/fleet_view.h"
#include "producer/cli/job_kind.h"

namespace rollq {
namespace {

Json status_for_page(Client& client, const JobEntry& entry) {
  try {
    return kind_of(entry).summary(client, entry).data;
  } catch (const FormatError& error) {
    return {{"job", entry.job.id}, {"name", ""}, {"status", "unknown"}, {"error", error.what()}};
  }
}

std::shared_ptr<const ShownJob> shown_job(Client& client, const JobEntry& entry) {
  Json data = status_for_page(client, entry);
  const JobKind* kind = &kind_of(entry);
  data["fetched"] = entry.fetched;
  data["kind"] = kind == &study_jobs() ? "study" : kind == &command_jobs() ? "program" : "training";
  data["submitted"] = entry.job.submitted;
  // A program that was told to stop counts as cancelled before it has ended.
  const bool ended =
      kind == &command_jobs() ? !data.value("ending", Json()).is_null() : has_ended(entry.status);
  return std::make_shared<ShownJob>(
      ShownJob{std::move(data), entry.submission, entry.revision, ended, Clock::now()});
}

bool is_settled(const ShownJob& shown, const JobEntry& entry) {
  return shown.has_ended && shown.submission == entry.submission &&
         shown.revision == entry.revision && shown.data.at("fetched").get<bool>() == entry.fetched;
}

}  // namespace

Json BrokerView::overview() const {
  Json json = fleet;
  json["broker"] = broker;
  json["problem"] = problem.empty() ? Json() : Json(problem);
  json["time"] = time;
  json["loading"] = is_loading;
  json["queues"] = queues;
  json["queues_problem"] = queues_problem.empty() ? Json() : Json(queues_problem);
  std::map<std::string, int> counts = {
      {"queued", 0}, {"running", 0}, {"done", 0}, {"failed", 0}, {"cancelled", 0}};
  std::map<std::tuple<bool, bool, std::uint64_t>, const Json*, std::greater<>> ordered;
  for (const auto& [id, job] : jobs) {
    const auto status = job->data.at("status").get<std::string>();
    ++counts[status];
    ordered[{status == "running", !job->has_ended, job->submission}] = &job->data;
  }
  json["counts"] = counts;
  Json& listed = json["jobs"] = Json::array();
  for (const auto& [rank, data] : ordered) {
    if (listed.size() == kMaxJobsListed) break;
    listed.push_back(*data);
  }
  return json;
}

DashboardFeed::DashboardFeed(Client& client) : client_(client), index_(client.broker()) {
  show({.broker = client.broker().profile().server});
}

void DashboardFeed::refresh() {
  Broker& broker = client_.broker();
  broker.require_ready(broker.timing().heartbeat() / 2);
  BrokerView next{.broker = broker.profile().server, .problem = "", .time = wall_time()};
  next.fleet = fleet_output(client_).data;
  look_at_jobs(next);
  try {
    next.queues = queue_levels(broker, client_.roster().members());
  } catch (const InputError& refusal) {
    next.queues_problem = refusal.what();
  }
  show(std::move(next));
}

void DashboardFeed::look_at_jobs(BrokerView& next) {
  const std::map<std::string, JobEntry>& entries = index_.refresh();
  index_.forget_removed();
  const std::shared_ptr<const BrokerView> last = view();
  std::multimap<Time, const JobEntry*> due;
  for (const auto& [id, entry] : entries) {
    if (!entry.submitted) continue;
    const auto known = last->jobs.find(id);
    const bool is_new = known == last->jobs.end();
    if (!is_new) next.jobs.insert(*known);
    if (is_new || !is_settled(*known->second, entry)) {
      due.emplace(is_new ? Time() : known->second->looked, &entry);
    }
  }
  // Each job costs a round trip, so with very many they take turns.
  const Time deadline = Clock::now() + client_.broker().timing().heartbeat();
  for (const auto& [looked, entry] : due) {
    if (Clock::now() > deadline) {
      next.is_loading = looked == Time();
      break;
    }
    next.jobs[entry->job.id] = shown_job(client_, *entry);
  }
}

void DashboardFeed::note_problem(const std::string& problem) {
  BrokerView next = *view();
  next.problem = problem;
  show(std::move(next));
}

void DashboardFeed::show(BrokerView next) {
  const std::lock_guard lock(mutex_);
  view_ = std::make_shared<BrokerView>(std::move(next));
}

std::shared_ptr<const BrokerView> DashboardFeed::view() const {
  const std::lock_guard lock(mutex_);
  return view_;
}

}  // namespace rollq
