#include <list>

#include "lib/core/hash.h"
#include "lib/dashboard/live_details.h"
#include "lib/dashboard/loopback_server.h"
#include "lib/dashboard/page.h"
#include "lib/dashboard/prometheus.h"
#include "producer/cli/commands.h"
#include "producer/cli/dashboard_feed.h"

namespace rollq {
namespace {

WebAnswer json_answer(const Json& value) { return {json_text(value), "application/json"}; }

/// Answers browsers and Prometheus, on any thread. A job's history is read only when asked for.
class DashboardSite {
 public:
  DashboardSite(Broker& broker, const DashboardFeed& feed) : broker_(broker), feed_(feed) {}

  /// Starts every path but that of the metrics. Other users of this machine can reach the port too.
  const std::string& root() const { return root_; }

  WebAnswer answer(WebRequest request) {
    if (request.path != "/metrics") {
      if (sha256(bytes_of(request.path.substr(0, root_.size()))) != sha256(bytes_of(root_))) {
        return {.body = "open the whole address that `rollq dashboard` printed\n", .status = 403};
      }
      request.path.erase(0, root_.size() - 1);
    }
    if (request.path == "/") return {dashboard_page(), "text/html; charset=utf-8"};
    if (request.path == "/api/overview") return json_answer(feed_.view()->overview());
    if (request.path == "/api/job") {
      return json_answer(job_answer(request.query["id"], request.query["seen"]));
    }
    if (request.path == "/metrics") {
      return {prometheus_text(feed_.view()->overview()),
              "text/plain; version=0.0.4; charset=utf-8"};
    }
    return {.body = "there is no such page\n", .status = 404};
  }

 private:
  static constexpr std::size_t kMaxFollowed = 16;
  static constexpr auto kLongestRead = std::chrono::milliseconds(500);

  struct Followed {
    std::string job;
    std::uint64_t submission;
    /// A broker that was restarted may have other messages under the same numbers.
    std::uint64_t dial;
    LiveDetails reader;
    std::string token = random_hex(4);
  };

  /// Without `details` if they are still as at the version `seen`.
  Json job_answer(const std::string& id, const std::string& seen) {
    const std::shared_ptr<const BrokerView> view = feed_.view();
    const auto found = view->jobs.find(id);
    Json answer = {{"job", nullptr}, {"loading", true}};
    if (found == view->jobs.end()) return answer;
    const ShownJob& job = *found->second;
    answer["job"] = job.data;
    if (!view->problem.empty()) return answer;

    const std::lock_guard lock(mutex_);
    try {
      Followed* followed = follow(id, job.submission);
      if (followed == nullptr) return answer;
      LiveDetails& reader = followed->reader;
      answer["loading"] = !reader.catch_up(Clock::now() + kLongestRead);
      const bool runs = !job.has_ended;
      const std::string version = fmt::format("{}-{}-{}", followed->token, reader.version(), runs);
      answer["version"] = version;
      if (version != seen) answer["details"] = reader.details().json(runs);
    } catch (const UnavailableError& error) {
      answer["problem"] = error.what();
    }
    return answer;
  }

  /// Null if the job has just been removed.
  Followed* follow(const std::string& id, std::uint64_t submission) {
    const std::uint64_t dial = broker_.control().dials();
    followed_.remove_if([&](const Followed& old) {
      return old.dial != dial || (old.job == id && old.submission != submission);
    });
    if (const auto known = std::ranges::find(followed_, id, &Followed::job);
        known != followed_.end()) {
      followed_.splice(followed_.begin(), followed_, known);
      return &*known;
    }
    std::optional<JobEntry> entry = read_job(broker_, id);
    if (!entry) return nullptr;
    if (followed_.size() == kMaxFollowed) followed_.pop_back();
    followed_.push_front({id, entry->submission, dial, {broker_, std::move(entry->job)}});
    return &followed_.front();
  }

  Broker& broker_;
  const DashboardFeed& feed_;
  std::string root_ = fmt::format("/{}/", random_hex(16));
  std::mutex mutex_;
  /// The most recently asked for come first.
  std::list<Followed> followed_;
};

void keep_feeding(Client& client, DashboardFeed& feed, std::optional<Duration> wait_limit) {
  Broker& broker = client.broker();
  Reminder reminder(broker.timing().reminder());
  for (Time reached = Clock::now(); !client.is_interrupted(); client.pause()) {
    try {
      feed.refresh();
      reached = Clock::now();
      if (reminder.clear()) say("connected");
    } catch (const Interrupted&) {
      return;
    } catch (const UnavailableError& error) {
      broker.doubt();
      if (broker.is_dialling()) continue;
      if (wait_limit && Clock::now() - reached >= *wait_limit) throw;
      feed.note_problem(error.what());
      reminder.say(fmt::format("waiting: {}", error.what()));
    }
  }
}

}  // namespace

void run_dashboard(const Options& options, int port,
                   const std::function<void(const Output&)>& on_ready) {
  const std::optional<Duration> wait_limit = wait_limit_of(options, Patience::endless);
  StopSignals signals;
  // It waits for nothing, so that the page can say at once what is wrong.
  Client client(required_profile(options), signals, Duration::zero());
  DashboardFeed feed(client);
  DashboardSite site(client.broker(), feed);
  const LoopbackServer server(port,
                              [&](const WebRequest& request) { return site.answer(request); });
  const std::string origin = fmt::format("http://127.0.0.1:{}", server.port());
  const std::string url = origin + site.root();
  on_ready({{{"url", url}}, url + "\n"});
  say("the dashboard is at {}, and Prometheus's metrics at {}/metrics; Ctrl-C ends it", url,
      origin);
  keep_feeding(client, feed, wait_limit);
}

}  // namespace rollq
