// One try at a command on this machine: its folder, its files and its process.
#pragma once

#include "consumer/commands/attempt_output.h"
#include "consumer/commands/command_host.h"
#include "lib/broker/blobs.h"
#include "lib/core/awake_clock.h"

namespace rollq {

class Attempt {
 public:
  /// Throws Error if its folder cannot be made.
  Attempt(CommandHost& host, const wire::CommandT& command);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  /// Ends what still runs, and removes the folder.
  ~Attempt();

  /// Lays out the shipped files. Throws UnavailableError, and can be repeated.
  void fetch_files(BlobStore& blob_store, const std::function<void()>& on_part);

  /// `report` says which attempt it is, and on which device.
  void start(const wire::ReportT& report);
  void stop();

  /// Whether it has ended by now, which its stall limit may bring about.
  bool wait_for(Duration limit);

  /// Fills in how it ended.
  void describe_ending(wire::ReportT& ended);

  /// Whether the disk under its folder is full, which is the machine's fault and not the program's.
  bool is_disk_full() const;

  AttemptOutput& output() { return output_; }

 private:
  std::vector<std::string> variables(const wire::ReportT& report) const;
  void require_room(std::int64_t bytes) const;
  void look_for_stall();

  CommandHost& host_;
  const wire::CommandT& command_;
  std::filesystem::path folder_;
  std::filesystem::path working_folder_;
  AttemptOutput output_;
  /// Only while the program runs.
  std::unique_ptr<Supervisor> supervisor_;
  bool is_stopping_ = false;
  bool has_stalled_ = false;
  std::int64_t activity_ = 0;
  AwakeClock silence_{std::chrono::milliseconds(100)};
  wire::ReportT ending_;
};

}  // namespace rollq
