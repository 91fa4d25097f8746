#include "consumer/commands/attempt_reporter.h"

namespace rollq {
namespace {

/// About what the broker stores for an entry besides its payload.
constexpr std::int64_t kEntryBytes = 400;
/// A person may leave a pager open for long, but a reader that was killed never comes back.
constexpr int kLeasesForReader = 360;

bool has_payload(const wire::ReportT& entry) {
  return !entry.output.empty() || !entry.errors.empty() || !entry.metric_names.empty() ||
         !entry.files.empty() || !entry.notes.empty() || !entry.metric_error.empty();
}

void count_bytes(const wire::ReportT& before, wire::ReportT& entry) {
  entry.output_bytes = before.output_bytes + std::ssize(entry.output) + std::ssize(entry.errors);
  if (entry.output_bytes > before.output_bytes) entry.output_bytes += kEntryBytes;
  entry.file_bytes = before.file_bytes;
  for (const auto& part : entry.files) entry.file_bytes += std::ssize(part->data);
}

}  // namespace

AttemptReporter::AttemptReporter(Broker& broker, const wire::CommandT& command, History& history)
    : broker_(broker),
      command_(command),
      history_(history),
      claim_(history.latest().claim),
      is_challenged_(history.latest().kind != wire::ReportKind::started) {}

void AttemptReporter::listen(bool is_nudged) {
  if (is_nudged || Clock::now() - caught_up_ >= broker_.timing().renewal()) catch_up();
}

bool AttemptReporter::is_at_limit() const {
  return command_.output_limit > 0 && history_.latest().output_bytes >= command_.output_limit;
}

bool AttemptReporter::must_wait_for_reader(bool is_ending) const {
  if (!is_at_limit() || !command_.is_followed || tail_.is_used()) return false;
  const Timing& timing = broker_.timing();
  return !history_.latest().is_paused ||
         Clock::now() - paused_ < (is_ending ? timing.silence() : kLeasesForReader * timing.lease);
}

bool AttemptReporter::gather(AttemptOutput& output, bool is_ending) {
  if (pending_) return true;
  // A reader removes all that it has read, which must not include files.
  if (!output.is_output_read() && must_wait_for_reader(is_ending)) {
    if (history_.latest().is_paused) return false;
    paused_ = Clock::now();
    pending().is_paused = true;
    return false;
  }
  constexpr std::size_t kManyValues = 500;
  const std::size_t room = broker_.bulk().paced_size();
  wire::ReportT progress = history_.next_entry(wire::ReportKind::progress);
  output.fill(progress, room);
  const bool is_much = progress.output.size() + progress.errors.size() > room / 4 ||
                       progress.metric_names.size() > kManyValues || !progress.files.empty();
  if (is_at_limit() || tail_.is_used()) tail_.divert(progress, broker_.bulk().part_size() / 2);
  if (has_payload(progress)) pending_ = std::move(progress);
  return is_much;
}

wire::ReportT& AttemptReporter::pending() {
  if (!pending_) pending_ = history_.next_entry(wire::ReportKind::progress);
  return *pending_;
}

void AttemptReporter::drop_payload() {
  pending_ = without_payload(pending());
  tail_ = {};
}

/// Returns whether the history has moved on.
bool AttemptReporter::catch_up() {
  using Kind = wire::ReportKind;
  const std::uint64_t before = history_.position();
  while (const std::optional<wire::ReportT> entry = history_.read_next()) {
    if (entry->claim != claim_) throw Replaced();
    is_challenged_ =
        entry->kind == Kind::challenge || entry->kind == Kind::stop || entry->kind == Kind::taken;
    // Its own, so only the broker's answer was lost.
    if (!is_challenged_) pending_.reset();
    if (entry->kind == Kind::ended) return true;
  }
  if (history_.position() == before && !history_.is_stored()) throw Replaced();
  caught_up_ = Clock::now();
  return history_.position() != before;
}

bool AttemptReporter::send() {
  bool has_sent = false;
  while (pending_ || is_challenged_) {
    wire::ReportT& entry = pending();
    entry.stopping = history_.latest().stopping;
    entry.last |= entry.kind == wire::ReportKind::ended && entry.stopping;
    count_bytes(history_.latest(), entry);
    entry.is_paused &= is_at_limit();
    if (history_.append(entry)) {
      pending_.reset();
      is_challenged_ = false;
      has_sent = true;
    } else if (!catch_up()) {
      throw Replaced();
    }
  }
  return has_sent;
}

}  // namespace rollq
