// A command in a worker, from its delivery to the end of one attempt.
#pragma once

#include "consumer/commands/attempt.h"
#include "consumer/commands/attempt_reporter.h"
#include "consumer/lease.h"

namespace rollq {

/// A command, which has no driver: this claims its next attempt in its history, runs that, and
/// reports there as it goes.
class LeasedCommand : public Lease {
 public:
  /// Throws FormatError for a damaged command.
  LeasedCommand(Broker& broker, const Message& delivery, std::string queue,
                const wire::PresenceT& worker, CommandHost& host);

  void perform(const std::function<void()>& computed) override;
  Duration time_to_stop() const override { return broker_.timing().lease; }
  void hear_of_stop() override { is_nudged_ = true; }

 private:
  wire::ActivityT identity() const override;

  bool try_broker(const std::function<void()>& work);
  void insist(const std::function<void()>& work);

  bool claim();
  bool is_free_to_claim();
  void leave_to_others();
  void run_attempt(const std::function<void()>& computed);
  bool prepare(std::optional<Attempt>& attempt, AttemptReporter& reporter, wire::ReportT& ended);
  void attend(Attempt& attempt, AttemptReporter& reporter);
  void settle(wire::ReportT& ended, const Attempt* run);
  bool send_rest(AttemptOutput& output, AttemptReporter& reporter);
  bool deliver(AttemptReporter& reporter);
  void exchange(AttemptReporter& reporter);
  bool is_ending() const { return stop_ != Stop::no || history_.latest().stopping; }

  wire::CommandT command_;
  CommandHost& host_;
  /// With this worker's own fields.
  wire::ReportT signature_;
  History history_;
  Challenge challenge_;
  Reminder trouble_;
  std::atomic<bool> is_nudged_ = false;
  /// Whether commands that no worker has seen wait behind it.
  bool has_others_behind_;
};

}  // namespace rollq
