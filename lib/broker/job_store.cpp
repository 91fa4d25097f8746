#include "lib/broker/job_store.h"

#include <array>
#include <set>

#include "lib/broker/blobs.h"
#include "lib/broker/jetstream.h"
#include "lib/broker/leftovers.h"
#include "lib/broker/storage.h"
#include "lib/broker/study_ids.h"
#include "lib/broker/subjects.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

constexpr std::string_view kSpecRecord = "spec";
constexpr std::string_view kStatusRecord = "status";
constexpr std::string_view kCancelRecord = "cancel";
constexpr std::string_view kFetchedRecord = "fetched";
/// The job goes first on removal, so that a removal cut short leaves nothing that looks queued.
constexpr std::array kJobRecords = {kSpecRecord, kStatusRecord, kCancelRecord, kFetchedRecord};

/// Submitters that work at once can each pass the limit on records by this many.
constexpr std::int64_t kJobsBetweenCounts = 100;

std::string record_subject(const Broker& broker, std::string_view record, std::string_view id) {
  return broker.names().jobs.subject(fmt::format("{}{}.{}", branch_of(id), record, id));
}

void absorb(JobEntry& entry, const Broker& broker, const std::string& id, const Message& message) {
  const auto is = [&](std::string_view record) {
    return message.stored_subject == record_subject(broker, record, id);
  };
  entry.cancel |= is(kCancelRecord);
  entry.fetched |= is(kFetchedRecord);
  try {
    if (is(kSpecRecord)) {
      // The id of a job that was removed may be used again.
      if (entry.submission != 0) entry = {};
      entry.submitted = true;
      entry.submission = message.sequence;
      entry.job = decode<wire::JobT>(message.data);
    } else if (is(kStatusRecord)) {
      entry.revision = message.sequence;
      entry.status = decode<wire::JobStatusT>(message.data);
    }
  } catch (const FormatError& error) {
    entry.damage = error.what();
  }
  entry.job.id = id;
  entry.status.job = id;
}

void announce(Broker& broker, const std::string& id) {
  broker.control().publish(broker.names().job_notice(id), {});
}

void remove_history(Broker& broker, const std::string& id) {
  const Names& names = broker.names();
  delete_matching(broker.bulk(), names.reports, names.reports.subject(id + ".*"));
  purge(broker.control(), names.events, events_subject(names, id));
}

void remove_records(Broker& broker, const std::string& id,
                    std::span<const std::string_view> records) {
  for (const std::string_view record : records) {
    purge(broker.control(), broker.names().jobs, record_subject(broker, record, id));
  }
}

}  // namespace

bool has_ended(const wire::JobStatusT& status) {
  return status.state != wire::JobState::queued && status.state != wire::JobState::running;
}

std::string new_job_id() { return fmt::format("job-{}", random_hex(5)); }

std::string spec_subject(const Broker& broker, std::string_view id) {
  return record_subject(broker, kSpecRecord, id);
}

void JobSubmitter::take_room() {
  if (room_ <= 0 || Clock::now() > room_until_) {
    const StreamState state =
        stream_state(broker_.control(), broker_.names().jobs).value_or(StreamState());
    stock_reserve(broker_);
    room_ = std::min(kMaxJobRecords - state.messages, kJobsBetweenCounts);
    room_until_ = Clock::now() + broker_.timing().heartbeat();
  }
  if (room_-- > 0) return;
  throw Error(fmt::format(
      "the broker is at its limit of {} job records; fetch finished jobs, then run: rollq clean",
      with_commas(kMaxJobRecords)));
}

void JobSubmitter::submit(const wire::JobT& job, bool has_blobs) {
  // A sweep can take nothing from a job without blobs.
  const auto was_swept = [&] { return has_blobs && found(ask_if_swept(broker_, job.id).get()); };
  take_room();
  if (was_swept() && !read_job(broker_, job.id)) start_upload_over(broker_, job.id);
  if (store_after(broker_.control(), spec_subject(broker_, job.id), encode(job), 0) &&
      was_swept()) {
    start_upload_over(broker_, job.id);
  }
  // It wakes the learners, and a program needs none.
  if (job.command.empty()) announce(broker_, job.id);
}

std::optional<JobEntry> read_job(Broker& broker, const std::string& id) {
  if (!is_word(id)) return std::nullopt;
  std::vector<Reply> replies;
  replies.reserve(kJobRecords.size());
  for (const std::string_view record : kJobRecords) {
    replies.push_back(
        ask_for_last(broker.control(), broker.names().jobs, record_subject(broker, record, id)));
  }
  JobEntry entry;
  for (Reply& reply : replies) {
    if (const auto message = found(reply.get())) absorb(entry, broker, id, *message);
  }
  if (!entry.submitted) return std::nullopt;
  return entry;
}

std::optional<std::uint64_t> write_status(Broker& broker, const wire::JobStatusT& status,
                                          std::uint64_t revision) {
  const auto written =
      store_after(broker.control(), record_subject(broker, kStatusRecord, status.job),
                  encode(status), revision);
  if (written) announce(broker, status.job);
  return written;
}

void mark_job(Broker& broker, const std::string& id, JobMark mark) {
  const std::string subject =
      record_subject(broker, mark == JobMark::cancel ? kCancelRecord : kFetchedRecord, id);
  draw_on_reserve(broker, [&] { store(broker.control(), subject, bytes_of("1")); });
  announce(broker, id);
}

void remove_job(Broker& broker, const std::string& id) {
  BlobStore::of_job(broker, id).clear();
  BlobStore::of_program(broker, id).clear();
  remove_history(broker, id);
  remove_records(broker, id, kJobRecords);
}

void remove_traces(Broker& broker, const std::string& id) {
  remove_history(broker, id);
  remove_records(broker, id, std::span(kJobRecords).subspan(1));
}

void JobIndex::forget_removed() {
  const Stream& stream = broker_.names().jobs;
  std::int64_t records = 0;
  for (const auto& [id, entry] : entries_) {
    records += std::ranges::count(
        std::array{entry.submitted, entry.revision != 0, entry.cancel, entry.fetched}, true);
  }
  if (stream_state(broker_.control(), stream).value_or(StreamState()).messages == records) return;
  std::set<std::string> subjects;
  std::set<std::string> ids;
  for (const std::string& subject : subjects_in(broker_.bulk(), stream)) {
    subjects.insert(subject);
    ids.insert(last_token(subject));
  }
  std::erase_if(entries_, [&](const auto& known) {
    return known.second.submitted ? !subjects.contains(spec_subject(broker_, known.first))
                                  : !ids.contains(known.first);
  });
}

const std::map<std::string, JobEntry>& JobIndex::refresh() {
  const Stream& stream = broker_.names().jobs;
  const std::uint64_t dial = broker_.control().dials();
  if (dial != dial_ || Clock::now() - checked_ > broker_.timing().renewal()) {
    const StreamState state = stream_state(broker_.control(), stream).value_or(StreamState());
    // A store that was wiped or put back has other sequence numbers.
    if (dial != dial_ || state.created != created_) {
      entries_.clear();
      after_ = 0;
    }
    dial_ = dial;
    created_ = state.created;
    checked_ = Clock::now();
  }
  std::set<std::string> seen;
  while (const auto message = read_next(broker_.control(), stream, stream.subject(">"), after_)) {
    after_ = message->sequence;
    const std::string id = last_token(message->stored_subject);
    if (is_word(id)) absorb(entries_[id], broker_, id, *message);
    // Running jobs may write as fast as a far reader reads. A record seen twice is a full round.
    if (!seen.insert(message->stored_subject).second) break;
  }
  return entries_;
}

}  // namespace rollq
