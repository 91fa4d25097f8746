// The commands that look at or act on jobs in a broker.
#include "lib/broker/leftovers.h"
#include "lib/broker/placement.h"
#include "lib/broker/storage.h"
#include "lib/core/duration.h"
#include "lib/core/text.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/storage_view.h"
#include "producer/cli/table.h"
#include "producer/studies/study_job.h"

namespace rollq {
namespace {

std::vector<JobEntry> all_jobs(Client& client) {
  std::vector<JobEntry> jobs;
  client.patiently([&] {
    JobIndex index(client.broker());
    for (const auto& [id, entry] : index.refresh()) {
      if (entry.submitted) jobs.push_back(entry);
    }
  });
  std::ranges::stable_sort(jobs, {}, [](const JobEntry& entry) { return entry.job.submitted; });
  return jobs;
}

bool is_broker_full(Client& client) {
  bool is_it = false;
  client.patiently([&] { is_it = is_full(client.broker()); });
  return is_it;
}

Output job_list(Client& client) {
  Output output;
  Json& listed = output.data["jobs"] = Json::array();
  std::vector<TableRow> rows = {{"JOB", "NAME", "STATUS", "STEPS", "RETURN", "NOTE"}};
  for (const JobEntry& entry : all_jobs(client)) {
    const JobKind& kind = kind_of(entry);
    JobSummary job = kind.summary(client, entry);
    listed.push_back(std::move(job.data));
    listed.back()["fetched"] = entry.fetched;
    if (job.note.empty() && !entry.fetched && kind.has_ended(client, entry))
      job.note = "not fetched yet";
    rows.push_back(
        {entry.job.id, shortened(job.name, 40), job.state, job.steps, job.score, job.note});
  }
  output.text = listed.empty() ? "no jobs\n" : render_table(rows);
  if (is_broker_full(client))
    say("the broker is full. {}", what_fills(client.broker(), client.flags));
  return output;
}

Output whatever_became_of_it(Output output) {
  output.status = 0;
  return output;
}

/// Its study reads its last metrics from it, and would run it again if it were gone.
void refuse_needed_trial(Client& client, const std::string& id) {
  if (!id.starts_with("trial-") || branch_of(id).empty()) return;
  const std::string study = "study" + id.substr(id.find('-'), id.rfind('-') - id.find('-'));
  std::optional<JobEntry> entry;
  client.patiently([&] { entry = read_job(client.broker(), study); });
  if (!entry || kind_of(*entry).has_ended(client, *entry)) return;
  throw InputError(
      fmt::format("{0} is a trial of {1}, which has not ended; first run: rollq cancel {1}{2}", id,
                  study, client.flags));
}

std::vector<std::string> clean_leftovers(Client& client) {
  const Duration quiet = shortest_quiet(client.broker().timing());
  Leftovers leftovers(client.broker());
  std::vector<std::string> removed;
  const auto sweep = [&] {
    client.patiently([&] { std::ranges::copy(leftovers.sweep(quiet), back_inserter(removed)); });
  };
  try {
    sweep();
  } catch (const InputError& refusal) {
    say("files that belong to no job were not looked for: {}", refusal.what());
    return removed;
  }
  if (leftovers.count() == 0) return removed;
  say("watching files that belong to no job for {}, in case they are still being sent",
      format_duration(seconds(quiet)));
  const Time end = Clock::now() + quiet;
  for (bool is_last = false; !is_last && leftovers.count() > 0; sweep()) {
    client.pause();
    client.throw_if_interrupted();
    is_last = Clock::now() >= end;
  }
  return removed;
}

}  // namespace

const JobKind& kind_of(const JobEntry& entry) {
  static const TrainJobs kTraining;
  if (entry.job.kind == capability::kCommand && entry.damage.empty()) return command_jobs();
  if (is_study(entry.job) && entry.damage.empty()) return study_jobs();
  return kTraining;
}

Output status_command(const Options& options) {
  RemoteClient remote(options, Patience::brief);
  if (options.target.empty()) return job_list(remote.client);
  const JobEntry entry = remote.client.find_job(options.target);
  Output output = kind_of(entry).status(remote.client, entry);
  output.data["fetched"] = entry.fetched;
  return whatever_became_of_it(std::move(output));
}

Output logs_command(const Options& options) {
  RemoteClient remote(options, options.follow ? Patience::endless : Patience::brief);
  const JobEntry entry = remote.client.find_job(options.target);
  return whatever_became_of_it(kind_of(entry).logs(remote.client, entry, options));
}

Output wait_command(const Options& options) {
  RemoteClient remote(options, Patience::endless);
  const JobEntry entry = remote.client.find_job(options.target);
  return kind_of(entry).wait(remote.client, entry);
}

Output cancel_command(const Options& options) {
  RemoteClient remote(options, Patience::brief);
  const JobEntry entry = remote.client.find_job(options.target);
  return whatever_became_of_it(kind_of(entry).cancel(remote.client, entry));
}

Output fetch_command(const Options& options) {
  RemoteClient remote(options, Patience::brief);
  const JobEntry entry = remote.client.find_job(options.target);
  return whatever_became_of_it(kind_of(entry).fetch(remote.client, entry, options));
}

Output clean_command(const Options& options) {
  RemoteClient remote(options, Patience::brief);
  Client& client = remote.client;
  Output output;
  Json& removed = output.data["removed"] = Json::array();
  std::int64_t unfetched = 0;
  for (const JobEntry& entry :
       options.target.empty() ? all_jobs(client) : std::vector{client.find_job(options.target)}) {
    const bool ended = kind_of(entry).has_ended(client, entry);
    // On a full broker a job cannot record its end. It stops when it finds itself removed.
    if (!options.target.empty() && !ended && entry.damage.empty() && !is_broker_full(client)) {
      throw InputError(fmt::format("{0} has not ended; first run: rollq cancel {0}{1}",
                                   entry.job.id, client.flags));
    }
    if (!options.target.empty() && !entry.fetched) refuse_needed_trial(client, entry.job.id);
    if (options.target.empty() && !(ended && entry.fetched)) {
      unfetched += ended ? 1 : 0;
      continue;
    }
    client.patiently([&] { kind_of(entry).remove(client.broker(), entry); });
    removed.push_back(entry.job.id);
  }
  output.text = fmt::format("removed {}\n", counted(std::ssize(removed), "job"));
  output.data["not_fetched"] = unfetched;
  if (unfetched > 0) {
    output.text += fmt::format("kept {} that nobody has fetched; `rollq clean JOB{}` removes one\n",
                               counted(unfetched, "ended job"), client.flags);
  }
  const auto abandoned =
      options.target.empty() ? clean_leftovers(client) : std::vector<std::string>();
  client.patiently([&] { stock_reserve(client.broker()); });
  output.data["abandoned"] = abandoned;
  if (!abandoned.empty()) {
    output.text += fmt::format("removed what was left of {}\n",
                               counted(std::ssize(abandoned), "abandoned job"));
  }
  return output;
}

}  // namespace rollq
