// The commands that look at or act on jobs in a broker.
#include "lib/broker/placement.h"
#include "lib/core/text.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/table.h"
#include "producer/drivers/study_job.h"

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
  return output;
}

Output whatever_became_of_it(Output output) {
  output.status = 0;
  return output;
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
    if (!options.target.empty() && !ended && entry.damage.empty()) {
      throw InputError(fmt::format("{0} has not ended; first run: rollq cancel {0}", entry.job.id));
    }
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
    output.text += fmt::format("kept {} that nobody has fetched; `rollq clean JOB` removes one\n",
                               counted(unfetched, "ended job"));
  }
  return output;
}

}  // namespace rollq
