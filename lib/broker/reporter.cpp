#include "lib/broker/reporter.h"

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

/// Together these keep a message far under the broker's limit.
constexpr std::size_t kRowsInEvent = 256;
constexpr std::size_t kValuesInEvent = 4096;
constexpr std::size_t kLinesInEvent = 16;
constexpr std::size_t kLongestLogLine = 4000;

template <class T>
std::vector<T> take_first(std::deque<T>& items, std::size_t most) {
  const auto end = items.begin() + static_cast<std::ptrdiff_t>(std::min(most, items.size()));
  std::vector<T> taken(std::make_move_iterator(items.begin()), std::make_move_iterator(end));
  items.erase(items.begin(), end);
  return taken;
}

std::vector<MetricRow> take_rows(std::deque<MetricRow>& rows) {
  std::size_t count = 0;
  for (std::size_t values = 0;
       count < std::min(kRowsInEvent, rows.size()) && values < kValuesInEvent; ++count) {
    values += rows[count].values.size();
  }
  return take_first(rows, count);
}

}  // namespace

Reporter::Reporter(Broker& broker, const JobEntry& claimed, Listeners listeners)
    : broker_(broker),
      job_(claimed.status.job),
      epoch_(claimed.status.epoch),
      listeners_(std::move(listeners)),
      status_(claimed.status),
      revision_(claimed.revision),
      trouble_(broker.timing().reminder()),
      beats_(broker.timing().heartbeat(), [this] { beat(); }),
      cancel_checks_(broker.timing().lease / 2, [this] { look_for_cancel(); }),
      notices_(broker.control().subscribe(broker.names().job_notice(job_),
                                          [this](const Message&) { cancel_checks_.hurry(); })) {}

void Reporter::begin_at(std::int64_t update) {
  const std::lock_guard lock(mutex_);
  first_update_ = update;
}

void Reporter::change(const Change& edit) {
  const std::lock_guard lock(mutex_);
  edit(status_);
}

void Reporter::add_metrics(MetricRow row) {
  const std::lock_guard lock(mutex_);
  metrics_.push_back(std::move(row));
}

void Reporter::add_evaluation(MetricRow row) {
  const std::lock_guard lock(mutex_);
  evaluations_.push_back(std::move(row));
}

void Reporter::add_samples(wire::BlobRefT blob) {
  const std::lock_guard lock(mutex_);
  samples_.push_back(std::move(blob));
}

void Reporter::add_journal(std::string line) {
  const std::lock_guard lock(mutex_);
  journal_.push_back(std::move(line));
}

void Reporter::log(const std::string& line) {
  say_line(line);
  wire::LogLineT entry;
  entry.time = wall_time();
  entry.text = shortened(line, kLongestLogLine);
  const std::lock_guard lock(mutex_);
  log_.push_back(std::move(entry));
}

void Reporter::pack_history() {
  while (first_update_ && !(metrics_.empty() && evaluations_.empty() && log_.empty() &&
                            journal_.empty() && samples_.empty())) {
    wire::JobEventsT& events = unsent_.emplace_back();
    events.epoch = epoch_;
    events.number = ++events_made_;
    events.first_update = *first_update_;
    events.metrics = pack_rows(take_rows(metrics_));
    events.evaluations = pack_rows(take_rows(evaluations_));
    for (wire::LogLineT& line : take_first(log_, kLinesInEvent)) {
      events.log.push_back(boxed(std::move(line)));
    }
    for (const std::string& line : take_first(journal_, kLinesInEvent)) events.journal += line;
    for (wire::BlobRefT& blob : take_first(samples_, kRowsInEvent)) {
      events.samples.push_back(boxed(std::move(blob)));
    }
  }
}

/// The thread that would say why the job waits may be the one that is busy with a transfer.
void Reporter::explain_transfers(wire::JobStatusT& status) {
  if (std::exchange(updates_, status.updates) != status.updates) updated_ = Clock::now();
  if (status.state != wire::JobState::running || status.blocked ||
      Clock::now() - updated_ < broker_.timing().request()) {
    return;
  }
  if (const std::string progress = broker_.bulk().progress(); !progress.empty()) {
    status.waiting = fmt::format("its learner {} is {}", status.learner_name, progress);
  }
}

bool Reporter::flush() {
  const std::lock_guard writing(writing_);
  if (lost_) return false;
  broker_.require_ready();
  std::unique_lock lock(mutex_);
  wire::JobStatusT status = status_;
  pack_history();
  lock.unlock();
  explain_transfers(status);
  for (; !unsent_.empty(); unsent_.pop_front()) append_events(broker_, job_, unsent_.front());
  return write(status);
}

bool Reporter::write(const wire::JobStatusT& status) {
  while (true) {
    if (const auto revision = write_status(broker_, status, revision_)) {
      revision_ = *revision;
      return true;
    }
    const std::optional<JobEntry> entry = read_job(broker_, job_);
    if (!entry) {
      lose("the broker no longer has the job");
      return false;
    }
    if (entry->status.epoch != epoch_ || entry->status.learner != status.learner) {
      lose(fmt::format("learner {} has taken the job over", entry->status.learner_name));
      return false;
    }
    // An earlier write got there, though its answer did not get here.
    revision_ = entry->revision;
  }
}

void Reporter::beat() {
  try {
    flush();
    trouble_.clear();
  } catch (const Error& error) {
    trouble_.say(fmt::format("cannot report: {}", error.what()));
  }
}

void Reporter::look_for_cancel() {
  try {
    const std::optional<JobEntry> entry = read_job(broker_, job_);
    if (entry && entry->cancel) listeners_.cancelled();
  } catch (const Error& error) {
    // The beat says why, and this looks again at the next notice.
    static_cast<void>(error);
  }
}

void Reporter::lose(const std::string& why) {
  lost_ = true;
  listeners_.lost(why);
}

void Reporter::stop() {
  beats_.stop();
  cancel_checks_.stop();
}

}  // namespace rollq
