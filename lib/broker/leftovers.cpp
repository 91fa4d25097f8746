#include "lib/broker/leftovers.h"

#include <set>

#include "lib/broker/blobs.h"
#include "lib/broker/jetstream.h"
#include "lib/broker/job_store.h"
#include "lib/broker/study_ids.h"
#include "lib/broker/subjects.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

/// A submitter may wake up after any time, so marks leave only when there are many.
constexpr std::int64_t kMaxSweepMarks = 1000;

std::string sweep_mark(const Broker& broker, std::string_view id) {
  return broker.names().blobs.subject(fmt::format("{}.swept.0", id));
}

struct UploadCounts {
  /// Blob parts, histories and records, by the id that has no job.
  std::map<std::string, std::int64_t> unowned;
  std::int64_t marks = 0;
};

UploadCounts take_census(Broker& broker) {
  const Names& names = broker.names();
  UploadCounts census;
  for (const Stream* stream : {&names.blobs, &names.files, &names.reports}) {
    const std::size_t start = stream->root.size() + 1;
    for (const std::string& subject : subjects_in(broker.bulk(), *stream)) {
      const std::string id = subject.substr(start, subject.find('.', start) - start);
      if (!is_word(id)) continue;
      ++(subject == sweep_mark(broker, id) ? census.marks : census.unowned[id]);
    }
  }
  for (const std::string& subject : subjects_in(broker.bulk(), names.events)) {
    const std::string id = last_token(subject);
    if (is_word(id) && subject == events_subject(names, id)) ++census.unowned[id];
  }
  std::set<std::string> jobs;
  for (const std::string& subject : subjects_in(broker.bulk(), names.jobs)) {
    const std::string id = last_token(subject);
    if (subject == spec_subject(broker, id)) jobs.insert(id);
    if (is_word(id)) ++census.unowned[id];
  }
  std::erase_if(census.unowned, [&](const auto& owner) { return jobs.contains(owner.first); });
  return census;
}

void drop_oldest_marks(Broker& broker, std::int64_t count) {
  const Stream& blobs = broker.names().blobs;
  for (std::uint64_t after = 0; count > 0; --count) {
    const auto mark = read_next(broker.bulk(), blobs, sweep_mark(broker, "*"), after);
    if (!mark) return;
    after = mark->sequence;
    delete_soon(broker.bulk(), blobs, after);
  }
}

void clear_upload(Broker& broker, const std::string& id) {
  BlobStore::of_program(broker, id).clear();
  BlobStore::of_job(broker, id).clear();
}

/// The mark's sequence number; empty if another sweep or the job has got there first.
std::optional<std::uint64_t> store_sweep_mark(Broker& broker, const std::string& id) {
  Connection& link = broker.bulk();
  const Stream& blobs = broker.names().blobs;
  const std::string mark = sweep_mark(broker, id);
  // The mark of an earlier sweep would not cover what has come since.
  delete_matching(link, blobs, mark);
  const auto try_to_store = [&] { return stored_as(link.request(mark, bytes_of("1")).get()); };
  try {
    return try_to_store();
  } catch (const BrokerRefused&) {
    // A full broker takes no job either, so this upload's submitter must send all again anyway.
    if (read_job(broker, id)) return std::nullopt;
    clear_upload(broker, id);
    remove_traces(broker, id);
    return try_to_store();
  }
}

/// False if its job has come after all.
bool remove_unowned(Broker& broker, const std::string& id) {
  Connection& link = broker.bulk();
  const Stream& blobs = broker.names().blobs;
  const Stream& files = broker.names().files;
  // What comes after the mark may be the new start of a submitter that has seen it.
  const auto last_file = found(ask_for_last(link, files, files.subject(id + ".>")).get());
  const std::optional<std::uint64_t> marked = store_sweep_mark(broker, id);
  if (!marked) return false;
  if (read_job(broker, id)) {
    delete_soon(link, blobs, *marked);
    return false;
  }
  delete_matching(link, blobs, blobs.subject(id + ".>"), *marked);
  if (last_file) delete_matching(link, files, files.subject(id + ".>"), last_file->sequence + 1);
  if (!read_job(broker, id)) remove_traces(broker, id);
  return true;
}

}  // namespace

std::vector<std::string> Leftovers::sweep(Duration quiet) {
  // While the broker was away, no upload could go on.
  const std::uint64_t dial = broker_.control().dials();
  if (std::exchange(dial_, dial) != dial) seen_.clear();
  const Time before = Clock::now();
  const UploadCounts census = take_census(broker_);
  const Time after = Clock::now();
  std::erase_if(seen_, [&](const auto& owner) { return !census.unowned.contains(owner.first); });
  drop_oldest_marks(broker_, census.marks - kMaxSweepMarks);

  std::vector<std::string> removed;
  for (const auto& [id, messages] : census.unowned) {
    Seen& seen = seen_[id];
    if (seen.messages != messages) {
      seen = {messages, after};
    } else if (before - seen.since >= quiet) {
      if (remove_unowned(broker_, id)) removed.push_back(id);
      seen_.erase(id);
    }
  }
  return removed;
}

Reply ask_if_swept(Broker& broker, const std::string& id) {
  return ask_for_last(broker.control(), broker.names().blobs, sweep_mark(broker, id));
}

void start_upload_over(Broker& broker, const std::string& id) {
  clear_upload(broker, id);
  throw UnavailableError(fmt::format(
      "the upload of {} stood still for so long that its files were removed; sending them again",
      id));
}

}  // namespace rollq
