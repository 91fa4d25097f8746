// What a host is started with: its files, its command and its variables.
#pragma once

#include <filesystem>
#include <memory>

#include "lib/hosted/env_factory.h"

namespace rollq {

class HostTemplate;

/// All that decides how a job's hosts are started.
struct HostPlan {
  /// Without its source.
  wire::EnvironmentT env;
  /// A sealed file bundle, or null.
  std::shared_ptr<const Bytes> source;
  HostingOptions options;
  double seconds_to_close = 0;
  /// Null unless its hosts are forked.
  std::shared_ptr<HostTemplate> forks_from;
  bool is_template = false;
  /// It serves lib/backends/python, and has no environment.
  bool runs_modules = false;

  /// Whether the worker applies max_episode_steps, which a command's host knows nothing of. It can
  /// only reset all of a host's environments together, so each then has a host to itself.
  bool worker_applies_limit() const;

  bool is_python() const {
    return env.kind != wire::EnvKind::library && env.kind != wire::EnvKind::command;
  }
};

struct HostLaunch {
  std::vector<std::string> command;
  /// NAME=VALUE: this process's own but for rollq's, which may hold credentials.
  std::vector<std::string> variables;
  /// Where it starts, among the user's files.
  std::filesystem::path start;
};

/// Lays out the user's files, and the Python host, in `folder`.
HostLaunch prepare_launch(const HostPlan& plan, const std::filesystem::path& folder);

}  // namespace rollq
