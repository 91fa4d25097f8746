#include "producer/cli/storage_view.h"

#include <fmt/ranges.h>

#include "lib/broker/jetstream.h"
#include "lib/broker/job_store.h"
#include "lib/broker/storage.h"
#include "lib/broker/subjects.h"
#include "lib/command/command_settings.h"
#include "lib/command/history.h"
#include "lib/core/memory.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxJobsNamed = 3;
/// Only the longest histories are read for their sizes.
constexpr std::size_t kMaxHistoriesRead = 32;

using BytesByJob = std::map<std::string, std::int64_t>;

template <class Counts>
auto largest_of(const Counts& counts, std::size_t most) {
  std::vector<std::pair<std::string, std::int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& item) { return item.second; });
  sorted.resize(std::min(sorted.size(), most));
  return sorted;
}

std::string owner_in(const Stream& stream, const std::string& subject) {
  const std::size_t start = stream.root.size() + 1;
  return subject.substr(start, subject.find('.', start) - start);
}

/// The parts of large blobs, which are what counts, all have one size.
void add_blobs(Broker& broker, const Stream& stream, const StreamState& state, BytesByJob& jobs) {
  for (const std::string& subject : subjects_in(broker.bulk(), stream)) {
    jobs[owner_in(stream, subject)] += state.bytes / std::max<std::int64_t>(state.messages, 1);
  }
}

void add_histories(Broker& broker, const StreamState& state, BytesByJob& jobs) {
  const Stream& stream = broker.names().reports;
  const SubjectCounts entries = count_subjects(broker.bulk(), stream, stream.subject(">"));
  for (const auto& [subject, count] : largest_of(entries, kMaxHistoriesRead)) {
    const std::optional<JobEntry> entry = read_job(broker, owner_in(stream, subject));
    if (!entry) continue;
    History history(
        broker, stored_command(entry->job, std::strtoll(last_token(subject).c_str(), nullptr, 10)));
    history.skip_to_end();
    // A history does not count the bytes of its metrics.
    const std::int64_t counted = history.latest().output_bytes + history.latest().file_bytes;
    jobs[entry->job.id] +=
        counted > 0 ? counted : count * state.bytes / std::max<std::int64_t>(state.messages, 1);
  }
}

std::string describe_storage(Broker& broker, const std::string& flags) {
  const Names& names = broker.names();
  std::vector<std::string> kinds;
  BytesByJob jobs;
  const auto add = [&](const Stream& stream, std::string_view content) {
    StreamState state = stream_state(broker.control(), stream).value_or(StreamState());
    if (state.bytes > 0)
      kinds.push_back(fmt::format("{} of {}", format_bytes(state.bytes), content));
    return state;
  };
  add_blobs(broker, names.blobs, add(names.blobs, "checkpoints, samples and data"), jobs);
  add_blobs(broker, names.files, add(names.files, "files for programs"), jobs);
  add_histories(broker, add(names.reports, "programs' output and results"), jobs);
  add(names.events, "metrics and logs");
  add(names.jobs, "job records");

  std::vector<std::string> largest;
  for (const auto& [job, bytes] : largest_of(jobs, kMaxJobsNamed)) {
    largest.push_back(fmt::format(
        "{} (about {}{})", printable(job), format_bytes(bytes),
        read_job(broker, job) ? ""
                              : ", of an upload that `rollq clean` removes if it has stopped"));
  }
  const std::optional<std::int64_t> limit = storage_limit(broker);
  return fmt::format(
      "On its disk{0} the broker holds {1}{2}. Restart `rollq broker` with a larger "
      "--storage, which loses nothing. Or `rollq fetch JOB{3}` for a job that has ended, or `rollq "
      "cancel JOB{3}` for one that is not needed, and then `rollq clean JOB{3}`",
      limit ? fmt::format(", of at most {},", format_bytes(*limit)) : "", fmt::join(kinds, ", "),
      largest.empty() ? "" : fmt::format("; the most is for {}", fmt::join(largest, ", ")), flags);
}

}  // namespace

std::string what_fills(Broker& broker, const std::string& flags) {
  try {
    return describe_storage(broker, flags);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace rollq
