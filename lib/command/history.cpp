#include "lib/command/history.h"

#include "lib/broker/host_flags.h"
#include "lib/broker/jetstream.h"
#include "lib/broker/storage.h"
#include "lib/command/sealing.h"
#include "lib/core/duration.h"
#include "lib/core/program.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

using Kind = wire::ReportKind;

wire::ReportT carried_on(const wire::ReportT& before, Kind kind) {
  wire::ReportT entry;
  entry.task = before.task;
  entry.kind = kind;
  entry.attempt = before.attempt;
  entry.claim = before.claim;
  entry.worker = before.worker;
  entry.worker_name = before.worker_name;
  entry.host = before.host;
  entry.device = before.device;
  entry.failures = before.failures;
  entry.losses = before.losses;
  entry.stopping = before.stopping;
  entry.set_aside = before.set_aside;
  entry.is_preparing = before.is_preparing;
  entry.output_bytes = before.output_bytes;
  entry.file_bytes = before.file_bytes;
  entry.is_paused = before.is_paused;
  return entry;
}

wire::ReportT decode_report(ByteView bytes) {
  auto entry = decode<wire::ReportT>(bytes);
  const std::size_t metrics = entry.metric_names.size();
  if (entry.metric_steps.size() != metrics || entry.metric_values.size() != metrics ||
      (!entry.worker.empty() && !is_word(entry.worker))) {
    throw FormatError("damaged report: its metrics do not add up, or its worker is not one word");
  }
  entry.worker_name = shortened(entry.worker_name, kLongestHostName);
  return entry;
}

wire::ReportT written_off(const History& history, const wire::CommandT& command, Duration grace) {
  wire::ReportT ended = history.next_entry(Kind::ended);
  ended.claim.clear();
  ended.ending = wire::CommandEnding::lost;
  ended.exit_status = kExitFailed;
  ended.error = fmt::format("its worker {} on host {} was lost, and was not back within {}",
                            ended.worker_name, ended.host, format_duration(seconds(grace)));
  ended.is_preparing ? excuse_attempt(command, /*has_run=*/false, ended)
                     : count_attempt(command, ended);
  return ended;
}

}  // namespace

bool is_running(const wire::ReportT& entry) {
  return entry.kind != Kind::queued && entry.kind != Kind::ended;
}

bool is_over(const wire::ReportT& entry) { return entry.kind == Kind::ended && entry.last; }

bool has_succeeded(const wire::ReportT& entry) {
  return entry.kind == Kind::ended && entry.ending == wire::CommandEnding::exited &&
         entry.exit_status == 0;
}

bool has_set_aside(const wire::ReportT& entry) {
  return entry.kind == Kind::ended && holds(entry.set_aside, entry.worker);
}

wire::ReportT without_payload(const wire::ReportT& entry) {
  wire::ReportT bare = carried_on(entry, entry.kind);
  bare.ending = entry.ending;
  bare.exit_status = entry.exit_status;
  bare.error = entry.error;
  bare.seconds = entry.seconds;
  bare.last = entry.last;
  return bare;
}

History::History(Broker& broker, const wire::CommandT& command)
    : broker_(broker),
      job_(command.job),
      subject_(broker.names().reports.subject(fmt::format("{}.{}", command.job, command.task))),
      secret_(command.secret),
      position_(command.queued_at) {
  latest_.task = command.task;
}

void History::stand_on(const wire::ReportT& entry, std::uint64_t position) {
  latest_ = without_payload(entry);
  position_ = position;
}

std::optional<wire::ReportT> History::move_to(const Message& message) {
  try {
    wire::ReportT entry = decode_report(unseal(message.data, secret_));
    entry.task = latest_.task;
    stand_on(entry, message.sequence);
    return entry;
  } catch (const FormatError& error) {
    say("refused a message about {}: {}", job_, error.what());
    return std::nullopt;
  }
}

std::optional<wire::ReportT> History::read_next() {
  while (const auto message =
             rollq::read_next(broker_.bulk(), broker_.names().reports, subject_, position_)) {
    if (auto entry = move_to(*message)) return entry;
    position_ = message->sequence;
  }
  return std::nullopt;
}

bool History::skip_to_end() {
  const auto message = found(ask_for_last(broker_.bulk(), broker_.names().reports, subject_).get());
  if (message && message->sequence != position_ && !move_to(*message)) {
    while (read_next()) {
    }
  }
  return message.has_value();
}

Reply History::ask_for_entry_after(std::uint64_t position) const {
  return ask_for_next(broker_.bulk(), broker_.names().reports, subject_, position);
}

bool History::is_stored() const { return found(ask_for_entry_after(0).get()).has_value(); }

wire::ReportT History::next_entry(Kind kind) const { return carried_on(latest_, kind); }

bool History::append(const wire::ReportT& entry) {
  const auto position =
      store_after(broker_.bulk(), subject_, seal(encode(entry), secret_), position_);
  if (!position) return false;
  stand_on(entry, *position);
  if (entry.kind == Kind::queued) return true;
  broker_.control().publish(broker_.names().report_notice(job_),
                            bytes_of(std::to_string(entry.task)));
  return true;
}

void History::take_output() {
  delete_matching(broker_.bulk(), broker_.names().reports, subject_, position_);
  wire::ReportT taken = next_entry(Kind::taken);
  taken.output_bytes = 0;
  taken.is_paused = false;
  taken.notes = {
      fmt::format("the output{} before this went to the submitter, and {} no longer kept",
                  taken.file_bytes > 0 ? " and files" : "", taken.file_bytes > 0 ? "are" : "is")};
  if (append(taken)) broker_.control().publish(broker_.names().stop_notice(taken.worker), {});
}

void History::stop() {
  while (skip_to_end() && !is_over(latest_) && !latest_.stopping) {
    wire::ReportT entry = next_entry(is_running(latest_) ? Kind::stop : Kind::ended);
    entry.stopping = true;
    if (entry.kind == Kind::ended) {
      entry.ending = wire::CommandEnding::stopped;
      entry.exit_status = kExitFailed;
      entry.error = "it was stopped while it waited for a worker";
      entry.last = true;
    }
    bool is_stored = false;
    draw_on_reserve(broker_, [&] { is_stored = append(entry); });
    if (!is_stored) continue;
    if (entry.kind == Kind::stop) {
      broker_.control().publish(broker_.names().stop_notice(entry.worker), {});
    }
    return;
  }
}

void count_attempt(const wire::CommandT& command, wire::ReportT& ended) {
  if (has_succeeded(ended) || ended.stopping) {
    ended.last = true;
  } else if (ended.ending == wire::CommandEnding::lost && ended.losses < command.loss_retries) {
    ++ended.losses;
  } else {
    ended.last = ++ended.failures > command.retries;
  }
}

void excuse_attempt(const wire::CommandT& command, bool has_run, wire::ReportT& ended) {
  // Each entry names them all, and so many tries leave little doubt.
  constexpr std::size_t kMaxSetAside = 256;
  const bool runs_once = command.retries == 0 && command.loss_retries == 0;
  ended.last = ended.stopping || (has_run && runs_once) || ended.set_aside.size() >= kMaxSetAside;
}

Duration grace_of(const wire::CommandT& command, const Timing& timing) {
  constexpr double kLongestGrace = 1e9;
  if (!(command.grace > 0)) return 3 * timing.lease;
  // A worker looks at its commands' histories a few times in a lease.
  return std::max(timing.lease, from_seconds(std::min(command.grace, kLongestGrace)));
}

Challenge::Verdict Challenge::pursue(Broker& broker, History& history,
                                     const wire::CommandT& command) {
  if (!history.skip_to_end() || !is_running(history.latest())) return Verdict::ended;
  const Kind newest = history.latest().kind;
  if (asked_at_ != 0 && (newest == Kind::started || newest == Kind::progress)) {
    return Verdict::alive;
  }
  if (newest != Kind::challenge && !history.append(history.next_entry(Kind::challenge))) {
    return Verdict::open;
  }
  const Time now = Clock::now();
  const std::uint64_t dial = broker.bulk().dials();
  if (history.position() != asked_at_ || dial != dial_ || now - heard_ > broker.timing().lease) {
    since_ = now;
  }
  asked_at_ = history.position();
  dial_ = dial;
  heard_ = now;
  const Duration grace = grace_of(command, broker.timing());
  if (now - since_ < grace) return Verdict::open;
  return history.append(written_off(history, command, grace)) ? Verdict::ended : Verdict::open;
}

}  // namespace rollq
