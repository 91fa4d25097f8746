// Follows a program that `rollq run` has submitted.
#pragma once

#include "lib/command/dispatcher.h"
#include "producer/cli/client.h"

namespace rollq {

/// Reads one command's reports from the first on, and says why it waits.
class CommandFollower {
 public:
  CommandFollower(Client& client, wire::CommandT command, Dispatcher::OnReport on_report);

  /// Before `follow` or `stop`: `launch` for a new command, `join` for one that is in a stored job.
  void launch();
  void join();

  /// Until it is over. Throws Interrupted or WaitedTooLong, and can then be called again.
  void follow();

  /// Only what is there now.
  void catch_up();

  /// Asks it to stop, and follows it until it has.
  void stop();

  /// Without output, metrics and files.
  const wire::ReportT& latest() const { return latest_; }
  /// The last value of each metric of its latest attempt.
  const std::map<std::string, double>& metrics() const { return metrics_; }

  /// See Dispatcher::keeps_files.
  void set_keeps_files(bool keeps) { dispatcher_.keeps_files = keeps; }

 private:
  void take(const wire::ReportT& report);
  void say_why_it_waits();

  Client& client_;
  wire::CommandT command_;
  Dispatcher::OnReport on_report_;
  Dispatcher dispatcher_;
  wire::ReportT latest_;
  std::map<std::string, double> metrics_;
  Reminder quiet_;
};

class OutputFailed : public Error {
 public:
  using Error::Error;
};

/// Writes a report's output to this process's own two streams, or with `json` both to standard
/// error. Throws Interrupted if one is closed, and OutputFailed if it cannot be written.
void pass_output_on(const wire::ReportT& report, bool json);

/// What rollq has to say of a report: notes, and why an attempt is followed by another.
std::vector<std::string> remarks_on(const wire::ReportT& report);

}  // namespace rollq
