#include "consumer/held_command.h"

#include "lib/broker/placement.h"
#include "lib/command/command_settings.h"
#include "lib/core/hash.h"
#include "lib/core/program.h"

namespace rollq {
namespace {

using wire::ReportKind;

/// How often a running program's output and metrics are looked at.
constexpr auto kOutputPeriod = std::chrono::milliseconds(50);
constexpr std::size_t kLongestCommandError = 4000;

}  // namespace

HeldCommand::HeldCommand(Broker& broker, const Message& delivery, std::string queue,
                         const wire::PresenceT& worker, CommandHost& host)
    : Held(broker, delivery, std::move(queue)),
      command_(decode_command(delivery.data)),
      host_(host),
      history_(broker, command_),
      trouble_(broker.timing().reminder()) {
  signature_.claim = random_hex(8);
  signature_.worker = worker.id;
  signature_.worker_name = worker.name;
  signature_.host = worker.host;
}

wire::ActivityT HeldCommand::identity() const {
  wire::ActivityT activity;
  activity.job = command_.job;
  activity.job_name = command_.arguments.front();
  activity.kind = capability::kCommand;
  return activity;
}

void HeldCommand::perform(const std::function<void()>& computed) {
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

bool HeldCommand::try_broker(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const MissingBlob&) {
    throw;
  } catch (const UnavailableError& error) {
    if (stop_ == Stop::no) {
      trouble_.say(
          fmt::format("waiting: a command of {} cannot report: {}", command_.job, error.what()));
    }
    return false;
  }
}

void HeldCommand::insist(const std::function<void()>& work) {
  while (!try_broker(work)) {
    throw_if_stopped();
    stopped_.wait_for(broker_.timing().heartbeat() / 4);
  }
}

bool HeldCommand::claim() {
  signature_.device = host_.device(slot_->gpu);
  bool is_claimed = false;
  // Most often nothing has been written since it was queued, so it is worth trying unread.
  bool is_free = command_.queued_at != 0;
  while (!is_claimed) {
    if (!is_free && !is_free_to_claim()) return history_.latest().claim == signature_.claim;
    wire::ReportT started = history_.next_entry(ReportKind::started);
    ++started.attempt;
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
bool HeldCommand::is_free_to_claim() {
  phase_ = Phase::checking;
  while (true) {
    bool is_stored = false;
    insist([&] { is_stored = history_.skip_to_end(); });
    if (!is_stored || is_over(history_.latest())) {
      answer_broker(Acknowledgement::done);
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

void HeldCommand::run_attempt(const std::function<void()>& computed) {
  caught_up_ = Clock::now();
  is_challenged_ = history_.latest().kind != ReportKind::started;
  std::optional<Attempt> attempt;
  wire::ReportT ended = history_.next_entry(ReportKind::ended);
  const bool has_run = prepare(attempt, ended);
  if (has_run) {
    attend(*attempt);
    attempt->describe_ending(ended);
  }
  computed();
  phase_ = Phase::sending;
  insist([&] { send_pending(); });
  settle(ended, has_run);
  if (has_run) attempt->output().finish(ended.last);
  while (has_run) {
    pending_ = history_.next_entry(ReportKind::progress);
    attempt->output().fill(*pending_, broker_.bulk().paced_size());
    if (attempt->output().is_exhausted()) break;
    insist([&] { send_pending(); });
  }
  if (!pending_) pending_ = ended;
  pending_->kind = ReportKind::ended;
  pending_->ending = ended.ending;
  pending_->exit_status = ended.exit_status;
  pending_->error = shortened(ended.error, kLongestCommandError);
  pending_->seconds = ended.seconds;
  pending_->failures = ended.failures;
  pending_->losses = ended.losses;
  pending_->last = ended.last;
  insist([&] { send_pending(); });
  answer_broker(is_over(history_.latest()) ? Acknowledgement::done : Acknowledgement::again);
}

/// Whether the program was started. If not, `ended` says why.
bool HeldCommand::prepare(std::optional<Attempt>& attempt, wire::ReportT& ended) {
  phase_ = Phase::fetching;
  const auto on_part = [&] {
    ++parts_;
    throw_if_stopped();
    if (is_nudged_ || Clock::now() - caught_up_ >= broker_.timing().renewal()) catch_up();
    if (is_challenged_) send_pending();
    if (history_.latest().stopping) throw Error("it was stopped");
  };
  try {
    attempt.emplace(host_, command_);
    Shelf shelf = Shelf::of_job(broker_, command_.job);
    insist([&] {
      attempt->fetch_files(shelf, on_part);
      on_part();
    });
    attempt->start(history_.latest());
    phase_ = Phase::running;
    return true;
  } catch (const std::exception& error) {
    const bool is_asked = stop_ != Stop::no || history_.latest().stopping;
    ended.ending = is_asked ? wire::CommandEnding::stopped : wire::CommandEnding::not_started;
    ended.exit_status = kExitFailed;
    ended.error = fmt::format("on host {}, it could not be set up: {}", ended.host, error.what());
    return false;
  }
}

void HeldCommand::attend(Attempt& attempt) {
  for (Duration pause = kOutputPeriod; !attempt.wait_for(pause);) {
    bool has_sent = false;
    try_broker([&] { has_sent = exchange_news(attempt.output()); });
    if (stop_ != Stop::no || history_.latest().stopping) attempt.stop();
    pause = has_sent ? Duration() : kOutputPeriod;
  }
}

/// Whether so much was sent that more is likely waiting.
bool HeldCommand::exchange_news(AttemptOutput& output) {
  if (is_nudged_ || Clock::now() - caught_up_ >= broker_.timing().renewal()) catch_up();
  const std::size_t room = broker_.bulk().paced_size();
  if (!pending_) {
    wire::ReportT progress = history_.next_entry(ReportKind::progress);
    if (output.fill(progress, room)) {
      pending_ = std::move(progress);
      ++steps_;
    }
  }
  constexpr std::size_t kManyValues = 500;
  const bool is_much = pending_ && (pending_->output.size() + pending_->errors.size() > room / 4 ||
                                    pending_->metric_names.size() > kManyValues);
  send_pending();
  return is_much;
}

void HeldCommand::settle(wire::ReportT& ended, bool has_run) const {
  ended.stopping = history_.latest().stopping;
  if (ended.ending != wire::CommandEnding::stopped || ended.stopping) {
    return count_attempt(command_, ended);
  }
  // The worker is stopping, which costs no try. But without any retries a command runs only once.
  ended.ending = wire::CommandEnding::lost;
  ended.error =
      fmt::format("its worker {} on host {} was shut down", ended.worker_name, ended.host);
  ended.last = has_run && command_.retries == 0 && command_.loss_retries == 0;
}

/// Reads what others have written. Returns whether there was anything.
bool HeldCommand::catch_up() {
  is_nudged_ = false;
  const std::uint64_t before = history_.position();
  while (const std::optional<wire::ReportT> entry = history_.read_next()) {
    if (entry->claim != signature_.claim) throw Replaced();
    is_challenged_ = entry->kind == ReportKind::challenge || entry->kind == ReportKind::stop;
    // Its own, so only the broker's answer was lost.
    if (!is_challenged_) pending_.reset();
    if (entry->kind == ReportKind::ended) return true;
  }
  if (history_.position() == before && !history_.is_stored()) throw Replaced();
  caught_up_ = Clock::now();
  return history_.position() != before;
}

void HeldCommand::send_pending() {
  while (pending_ || is_challenged_) {
    if (!pending_) pending_ = history_.next_entry(ReportKind::progress);
    pending_->stopping = history_.latest().stopping;
    pending_->last |= pending_->kind == ReportKind::ended && pending_->stopping;
    if (history_.append(*pending_)) {
      pending_.reset();
      is_challenged_ = false;
      ++parts_;
    } else if (!catch_up()) {
      throw Replaced();
    }
  }
}

}  // namespace rollq
