// Each command gathers its data, and main prints that as text or as JSON.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/broker/host_flags.h"
#include "lib/broker/profile.h"
#include "lib/broker/status_json.h"

namespace rollq {

struct Options {
  /// The command's argument: a file, a folder, a job or a worker.
  std::string target;
  std::vector<std::string> overrides;
  std::string out;
  /// As typed, such as "1-5".
  std::string seeds;
  bool resume = false;
  bool detach = false;
  bool follow = false;
  bool best = false;
  std::optional<int> episodes;
  std::string video;
  /// The logs that an estimate is made on, and the policy that it judges.
  std::string data;
  std::string policy;
  bool json = false;

  BrokerFlags broker;
  std::optional<std::string> wait_limit;

  /// For a local run.
  bool local = false;
  std::optional<int> workers;
  HostFlags host;
};

struct Output {
  Json data;
  std::string text;
  int status = 0;
};

/// The argument, or with --best that run folder's best checkpoint. Throws InputError.
std::filesystem::path chosen_checkpoint(const Options& options);

Output train_command(const Options& options);
Output tune_command(const Options& options);

Output status_command(const Options& options);
Output logs_command(const Options& options);
Output wait_command(const Options& options);
Output cancel_command(const Options& options);
Output fetch_command(const Options& options);
Output clean_command(const Options& options);

Output workers_command(const Options& options);
Output drain_command(const Options& options);

Output check_command(const Options& options);
Output check_study_command(const Options& options);
Output eval_command(const Options& options);
Output estimate_command(const Options& options);

constexpr int kDashboardPort = 7450;

/// Serves until a signal comes. `on_ready` gets the page's address.
void run_dashboard(const Options& options, int port,
                   const std::function<void(const Output&)>& on_ready);

/// Throws InputError unless it ends in .html, so that a slip cannot replace a file of a run.
void require_page_name(const std::filesystem::path& out);

Output report_command(const Options& options);

struct CompareOptions {
  std::vector<std::string> folders;
  std::string metric;
  std::optional<double> steps;
};

Output compare_command(const Options& options, const CompareOptions& compare);

}  // namespace rollq
