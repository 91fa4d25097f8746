#pragma once

#include "consumer/attempt.h"
#include "consumer/held.h"
#include "lib/command/history.h"

namespace rollq {

/// A command, which has no driver: this claims its next attempt in its history, runs that, and
/// reports there as it goes.
class HeldCommand : public Held {
 public:
  /// Throws FormatError for a damaged command.
  HeldCommand(Broker& broker, const Message& delivery, std::string queue,
              const wire::PresenceT& worker, CommandHost& host);

  void perform(const std::function<void()>& computed) override;
  Duration time_to_stop() const override { return broker_.timing().lease; }
  void hear_of_stop() override { is_nudged_ = true; }

 private:
  /// The history has gone on without this attempt.
  struct Replaced {};

  wire::ActivityT identity() const override;

  bool try_broker(const std::function<void()>& work);
  void insist(const std::function<void()>& work);

  bool claim();
  bool is_free_to_claim();
  void run_attempt(const std::function<void()>& computed);
  bool prepare(std::optional<Attempt>& attempt, wire::ReportT& ended);
  void attend(Attempt& attempt);
  bool exchange_news(AttemptOutput& output);
  void settle(wire::ReportT& ended, bool has_run) const;
  bool catch_up();
  void send_pending();

  wire::CommandT command_;
  CommandHost& host_;
  /// With this worker's own fields.
  wire::ReportT signature_;
  History history_;
  Challenge challenge_;
  /// Made, but not known to be stored.
  std::optional<wire::ReportT> pending_;
  Reminder trouble_;
  std::atomic<bool> is_nudged_ = false;
  bool is_challenged_ = false;
  Time caught_up_;
};

}  // namespace rollq
