// Writes one attempt's entries into its command's history, and hears what others write there.
#pragma once

#include "consumer/commands/attempt_output.h"
#include "consumer/commands/output_tail.h"
#include "lib/command/history.h"

namespace rollq {

/// The history has gone on without this attempt.
struct Replaced {};

/// One thread uses it. Calls that reach the broker throw UnavailableError or Replaced, and can be
/// repeated.
class AttemptReporter {
 public:
  /// `history` stands on the attempt's claim. The references are kept.
  AttemptReporter(Broker& broker, const wire::CommandT& command, History& history);

  /// Reads what others have written, if `is_nudged` or if it has not looked for a while.
  void listen(bool is_nudged);

  /// Makes the next entry of what the program has written, unless one is still to be sent.
  /// Returns whether more is likely waiting. With `is_ending`, a reader gets little time to make
  /// room.
  bool gather(AttemptOutput& output, bool is_ending);

  /// Whether output was over the limit. Then `gather_tail` makes the next entry of its end.
  bool has_tail() const { return tail_.is_used(); }
  void gather_tail() { std::exchange(tail_, {}).flush(pending()); }

  /// The entry that `send` is to store; a new one if there is none.
  wire::ReportT& pending();

  /// Stores that entry, or an answer to a challenge. Returns whether it stored anything.
  bool send();

  /// Takes from that entry what a full broker has no room for.
  void drop_payload();

 private:
  bool catch_up();
  bool must_wait_for_reader(bool is_ending) const;
  bool is_at_limit() const;

  Broker& broker_;
  const wire::CommandT& command_;
  History& history_;
  std::string claim_;
  /// Made, but not known to be stored.
  std::optional<wire::ReportT> pending_;
  bool is_challenged_;
  Time caught_up_ = Clock::now();
  Time paused_;
  OutputTail tail_;
};

}  // namespace rollq
