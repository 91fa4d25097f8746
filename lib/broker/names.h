// Every subject and stream. docs/protocol.md says what each carries and who may use it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rollq {

/// Who is dialling. Each may listen only to its own inboxes.
enum class Party : std::uint8_t { submitter, learner, worker };

std::string_view name_of(Party party);

/// A stream, which stores the subjects under `root`.
struct Stream {
  std::string name;
  std::string root;

  std::string subject(std::string_view rest) const;
};

/// A token that is put into one of these must pass is_word, or be a wildcard.
class Names {
 public:
  explicit Names(const std::string& prefix);

  /// CLASS.QUEUE
  Stream tasks;
  /// QUEUE: its listing.
  Stream queues;
  /// JOB.EPOCH.HASH.PART: policies, and payloads too large for a task.
  Stream inputs;
  /// The token that the task gives.
  Stream results;
  /// RECORD.JOB
  Stream jobs;
  /// JOB
  Stream events;
  /// JOB.HASH.PART: checkpoints, samples, logs, and what else only learners and submitters read.
  Stream blobs;
  /// JOB.HASH.PART: the files that travel with programs, which workers read.
  Stream files;
  /// CLASS.MILLICPUS.MILLIGPUS.PRIORITY: commands that wait or run.
  Stream commands;
  /// JOB.TASK: each command's history.
  Stream reports;

  std::string started(std::string_view results_token) const;
  std::string presence(std::string_view role, std::string_view id) const;
  std::string inbox(Party party) const;

  /// Notices only hurry things along: whoever misses one finds out by asking.
  std::string roll_call() const;
  std::string queue_notice() const;
  std::string work_notice(std::string_view queue) const;
  std::string withdrawal_notice() const;
  std::string job_notice(std::string_view job) const;
  std::string report_notice(std::string_view job) const;
  std::string stop_notice(std::string_view worker) const;
  std::string drain_notice(std::string_view worker) const;

 private:
  std::string prefix_;
};

}  // namespace rollq
