#include "consumer/commands/leased_command.h"

#include <csignal>

#include "lib/broker/placement.h"
#include "lib/command/command_settings.h"
#include "lib/core/hash.h"
#include "lib/core/program.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

using wire::ReportKind;

/// How often a running program's output and metrics are looked at.
constexpr auto kOutputPeriod = std::chrono::milliseconds(50);
constexpr std::size_t kLongestCommandError = 4000;

/// As a shell counts them, so that a script which passes its child's status on is included.
bool may_be_preempted(const wire::ReportT& ended) {
  constexpr int kSignalBase = 128;
  return ended.ending == wire::CommandEnding::lost ||
         holds(std::array{SIGTERM, SIGHUP, SIGINT, SIGKILL}, ended.exit_status - kSignalBase);
}

}  // namespace

LeasedCommand::LeasedCommand(Broker& broker, const Message& delivery, std::string queue,
                             const wire::PresenceT& worker, CommandHost& host)
    : Lease(broker, delivery, std::move(queue)),
      command_(decode_command(delivery.data)),
      host_(host),
      history_(broker, command_),
      trouble_(broker.timing().reminder()),
      has_others_behind_(parse_receipt(delivery.reply).value_or(Receipt()).waiting > 0) {
  signature_.claim = random_hex(8);
  signature_.worker = worker.id;
  signature_.worker_name = worker.name;
  signature_.host = worker.host;
}

wire::ActivityT LeasedCommand::identity() const {
  wire::ActivityT activity;
  activity.job = command_.job;
  activity.job_name = command_.arguments.front();
  activity.kind = capability::kCommand;
  return activity;
}

void LeasedCommand::perform(const std::function<void()>& computed) {
  bool has_slot = true;
  const auto give_up_slot = [&] {
    if (std::exchange(has_slot, false)) computed();
  };
  try {
    if (!slot_ || stop_ != Stop::no) {
      answer_broker(Acknowledgement::again);
    } else if (claim()) {
      run_attempt(give_up_slot);
    }
  } catch (const Replaced&) {
    say("a command of {} was given up here: it has gone on elsewhere, or has been removed",
        command_.job);
  } catch (const std::exception& error) {
    // Unacknowledged, it comes to a worker again, which finds its history as it stands.
    say("a command of {} was given up here: {}", command_.job, error.what());
  }
  give_up_slot();
}

bool LeasedCommand::try_broker(const std::function<void()>& work) {
  try {
    work();
    is_refused_ = false;
    return true;
  } catch (const UnavailableError& error) {
    // A command of the first release waits for its files: see migrate_bundle.
    if (dynamic_cast<const MissingBlob*>(&error) != nullptr && !command_.secret.empty()) throw;
    is_refused_ = dynamic_cast<const BrokerRefused*>(&error) != nullptr;
    if (stop_ == Stop::no) {
      trouble_.say(
          fmt::format("waiting: a command of {} cannot report: {}", command_.job, error.what()));
    }
    return false;
  }
}

void LeasedCommand::insist(const std::function<void()>& work) {
  while (!try_broker(work)) {
    throw_if_stopped();
    stopped_.wait_for(broker_.timing().heartbeat() / 4);
  }
}

bool LeasedCommand::claim() {
  signature_.device = host_.device(slot_->gpu);
  bool is_claimed = false;
  // Most often nothing has been written since it was queued, so it is worth trying unread.
  bool is_free = command_.queued_at != 0;
  while (!is_claimed) {
    if (!is_free && !is_free_to_claim()) return history_.latest().claim == signature_.claim;
    wire::ReportT started = history_.next_entry(ReportKind::started);
    // One whose program never started was no attempt.
    const wire::ReportT& before = history_.latest();
    if (before.ending != wire::CommandEnding::not_started && !before.is_preparing)
      ++started.attempt;
    started.is_preparing = started.is_paused = false;
    started.claim = signature_.claim;
    started.worker = signature_.worker;
    started.worker_name = signature_.worker_name;
    started.host = signature_.host;
    started.device = signature_.device;
    insist([&] { is_claimed = history_.append(started); });
    is_free = false;
  }
  return true;
}

/// False if it is over, runs elsewhere, or is this one's already because only an answer was lost.
bool LeasedCommand::is_free_to_claim() {
  phase_ = Phase::checking;
  while (true) {
    bool is_stored = false;
    insist([&] { is_stored = history_.skip_to_end(); });
    if (!is_stored || is_over(history_.latest())) {
      answer_broker(Acknowledgement::done);
      return false;
    }
    if (holds(history_.latest().set_aside, signature_.worker) && !is_running(history_.latest())) {
      leave_to_others();
      return false;
    }
    if (!is_running(history_.latest())) return true;
    if (history_.latest().claim == signature_.claim) return false;
    auto verdict = Challenge::Verdict::open;
    insist([&] { verdict = challenge_.pursue(broker_, history_, command_); });
    if (verdict == Challenge::Verdict::alive || stop_ != Stop::no) return false;
    if (verdict == Challenge::Verdict::open) stopped_.wait_for(broker_.timing().heartbeat() / 2);
  }
}

/// The broker hands such a command out first, so it must step aside for this worker to get on.
void LeasedCommand::leave_to_others() {
  makes_way_ = !has_others_behind_;
  if (has_others_behind_) return hand_back_after(broker_.timing().heartbeat());
  answer_broker(Acknowledgement::again);
}

void LeasedCommand::run_attempt(const std::function<void()>& computed) {
  AttemptReporter reporter(broker_, command_, history_);
  std::optional<Attempt> attempt;
  wire::ReportT ended = history_.next_entry(ReportKind::ended);
  const bool has_run = prepare(attempt, reporter, ended);
  if (has_run) {
    attend(*attempt, reporter);
    attempt->describe_ending(ended);
  }
  settle(ended, has_run && ended.ending != wire::CommandEnding::not_started ? &*attempt : nullptr);
  computed();
  phase_ = Phase::sending;
  bool is_whole = deliver(reporter);
  if (has_run && is_whole) {
    attempt->output().finish(ended.last);
    is_whole = send_rest(attempt->output(), reporter);
  }
  do {
    wire::ReportT& last = reporter.pending();
    last.kind = ReportKind::ended;
    last.ending = is_whole ? ended.ending : wire::CommandEnding::stopped;
    last.exit_status = is_whole ? ended.exit_status : kExitFailed;
    last.error = is_whole ? shortened(ended.error, kLongestCommandError)
                          : "it was stopped while the broker had no room for its output and files";
    last.seconds = ended.seconds;
    last.failures = ended.failures;
    last.losses = ended.losses;
    last.set_aside = ended.set_aside;
    last.last = ended.last;
    if (!is_whole) last.claim.clear();
  } while (!(is_whole = deliver(reporter)));
  answer_broker(is_over(history_.latest()) ? Acknowledgement::done : Acknowledgement::again);
}

/// Whether its program was handed to a supervisor. If not, `ended` says why.
bool LeasedCommand::prepare(std::optional<Attempt>& attempt, AttemptReporter& reporter,
                            wire::ReportT& ended) {
  phase_ = Phase::fetching;
  const Time start = Clock::now();
  const auto report = [&](bool is_preparing) {
    if (is_preparing != history_.latest().is_preparing)
      reporter.pending().is_preparing = is_preparing;
    ++parts_;
    throw_if_stopped();
    exchange(reporter);
    if (history_.latest().stopping) throw Error("it was stopped");
  };
  // An entry for it costs two round trips, which only a long fetch is worth.
  const auto on_part = [&] { report(Clock::now() - start > broker_.timing().heartbeat()); };
  try {
    attempt.emplace(host_, command_);
    BlobStore blob_store = BlobStore::of_program(broker_, command_.job);
    insist([&] {
      on_part();
      attempt->fetch_files(blob_store, on_part);
    });
    insist([&] {
      // The last try may have left an entry that is stored, though its answer was lost.
      exchange(reporter);
      report(/*is_preparing=*/false);
    });
    attempt->start(history_.latest());
    phase_ = Phase::running;
    return true;
  } catch (const std::exception& error) {
    ended.ending = is_ending() ? wire::CommandEnding::stopped : wire::CommandEnding::not_started;
    ended.exit_status = kExitFailed;
    ended.error = fmt::format("on host {}, it could not be set up: {}", ended.host, error.what());
    return false;
  }
}

void LeasedCommand::exchange(AttemptReporter& reporter) {
  reporter.listen(is_nudged_.exchange(false));
  if (reporter.send()) ++parts_;
}

void LeasedCommand::attend(Attempt& attempt, AttemptReporter& reporter) {
  for (Duration pause = kOutputPeriod; !attempt.wait_for(pause);) {
    const bool has_more = reporter.gather(attempt.output(), is_ending());
    const std::int64_t parts = parts_;
    const bool is_sent = try_broker([&] { exchange(reporter); });
    if (parts_ != parts) ++steps_;
    if (is_ending()) attempt.stop();
    pause = has_more && is_sent ? Duration() : kOutputPeriod;
  }
}

/// Decides whose fault the ending is, and whether another attempt follows. `run` is null if the
/// program never started.
void LeasedCommand::settle(wire::ReportT& ended, const Attempt* run) {
  ended.stopping = history_.latest().stopping;
  if (has_succeeded(ended) || ended.stopping) return count_attempt(command_, ended);
  // A scheduler signals a job's processes one by one, and the program's turn may come first.
  if (run != nullptr && stop_ == Stop::no && may_be_preempted(ended)) {
    stopped_.wait_for(broker_.timing().heartbeat() / 2);
  }
  if (stop_ != Stop::no) {
    ended.ending = wire::CommandEnding::lost;
    ended.exit_status = kExitFailed;
    ended.error =
        fmt::format("its worker {} on host {} was shut down", ended.worker_name, ended.host);
  } else if (run == nullptr || run->is_disk_full()) {
    if (run != nullptr) ended.error += ". The worker's disk is full";
    ended.set_aside.push_back(signature_.worker);
    makes_way_ = true;
    trouble_.say(fmt::format("set aside for a command of {}: {}", command_.job, ended.error));
  } else {
    return count_attempt(command_, ended);
  }
  excuse_attempt(command_, run != nullptr, ended);
}

/// Leaves the last of it pending, to go with the ending. False if not all could be stored.
bool LeasedCommand::send_rest(AttemptOutput& output, AttemptReporter& reporter) {
  while (true) {
    const bool has_more = reporter.gather(output, is_ending());
    if (output.is_exhausted() && !reporter.has_tail()) return true;
    if (!deliver(reporter)) return false;
    if (output.is_exhausted()) break;
    if (!has_more && history_.latest().is_paused) stopped_.wait_for(kOutputPeriod);
  }
  reporter.gather_tail();
  return true;
}

/// Stores what is pending. False if that was dropped, so that a full broker holds up no stop.
bool LeasedCommand::deliver(AttemptReporter& reporter) {
  const Time start = Clock::now();
  while (!try_broker([&] { exchange(reporter); })) {
    throw_if_stopped();
    if (is_refused_ && history_.latest().stopping &&
        Clock::now() - start > broker_.timing().silence()) {
      reporter.drop_payload();
      return false;
    }
    stopped_.wait_for(broker_.timing().heartbeat() / 4);
  }
  return true;
}

}  // namespace rollq
