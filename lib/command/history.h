// One command's reports in the broker. Calls throw UnavailableError, and can be repeated.
#pragma once

#include <optional>

#include "lib/broker/broker.h"
#include "schema/command_generated.h"
#include "schema/report_generated.h"

namespace rollq {

/// Whether, after this entry, an attempt is under way; whether none is and none will be.
bool is_running(const wire::ReportT& entry);
bool is_over(const wire::ReportT& entry);

bool has_succeeded(const wire::ReportT& entry);

/// Whether its program could not start on the worker, or lacked room there.
bool has_set_aside(const wire::ReportT& entry);

/// Without output, metrics, files and notes.
wire::ReportT without_payload(const wire::ReportT& entry);

/// One thread uses it at a time.
class History {
 public:
  /// Stands before the first entry, or on it if the command says where that is.
  History(Broker& broker, const wire::CommandT& command);

  /// The entry that it stands on, without its payload.
  const wire::ReportT& latest() const { return latest_; }
  /// Its sequence number; 0 before the first.
  std::uint64_t position() const { return position_; }

  const std::string& subject() const { return subject_; }

  /// Moves on by one entry, if there is one. It passes over those that are forged or damaged.
  std::optional<wire::ReportT> read_next();

  /// Moves to the newest entry. False if the broker has none.
  bool skip_to_end();

  /// Whether the broker has it. This reads only the first entry, since the last may be large.
  bool is_stored() const;
  /// Pass the answer to `found`.
  Reply ask_for_entry_after(std::uint64_t position) const;

  /// An entry of that kind, with the fields that are carried on from the latest.
  wire::ReportT next_entry(wire::ReportKind kind) const;

  /// Stores it and moves to it. False if the latest is not the newest, and then stores nothing.
  bool append(const wire::ReportT& entry);

  /// Removes the output and files that have been read, and lets the worker send more.
  void take_output();

  /// Ends a command that waits, and tells the worker of one that runs to end it.
  void stop();

 private:
  /// Empty, and leaves this as it is, if the message is no entry.
  std::optional<wire::ReportT> move_to(const Message& message);
  void stand_on(const wire::ReportT& entry, std::uint64_t position);

  Broker& broker_;
  std::string job_;
  std::string subject_;
  std::string secret_;
  wire::ReportT latest_;
  std::uint64_t position_;
};

/// Counts an attempt that has `ended` against the command's retries, and sets `last`.
void count_attempt(const wire::CommandT& command, wire::ReportT& ended);

/// Settles an attempt that its worker's machine has ended, which uses up no retry.
void excuse_attempt(const wire::CommandT& command, bool has_run, wire::ReportT& ended);

/// Asks a worker that seems to be gone whether it is, and ends its attempt if it does not answer
/// within the command's grace. Only time in touch with the broker counts.
class Challenge {
 public:
  enum class Verdict : std::uint8_t { open, alive, ended };

  /// Call it often, on a history of its own.
  Verdict pursue(Broker& broker, History& history, const wire::CommandT& command);

 private:
  /// Where the question stands in the history.
  std::uint64_t asked_at_ = 0;
  std::uint64_t dial_ = 0;
  Time since_;
  Time heard_;
};

Duration grace_of(const wire::CommandT& command, const Timing& timing);

}  // namespace rollq
