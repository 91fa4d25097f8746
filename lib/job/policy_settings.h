// [policies.NAME] and [agents]: a job's policies, and who plays which agent.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/model/model_settings.h"

namespace rollq {

/// Every job has this one, unless it defines its own of that name.
inline const std::string kRandomPolicy = "random";

struct PolicyTraining;

struct PolicySettings {
  std::string name;
  bool train = true;
  bool random = false;
  /// If not empty, it is a pool of that policy's past versions.
  std::string versions_of;
  /// Updates between two versions of a pool, and how many it holds.
  int every = 10;
  int keep = 8;
  /// The policy in model.init_from; empty for the one of the same name, or the only one that
  /// trains.
  std::string init_policy;
  /// The job's [model], with the policy's own keys laid over it.
  ModelSettings model;
  /// If not empty, it is the Python function of this "file.py:name".
  std::string function;
  /// Null unless it has keys of [train] of its own. See policies.h.
  std::shared_ptr<const PolicyTraining> training;

  bool is_pool() const { return !versions_of.empty(); }
  bool is_function() const { return !function.empty(); }
  bool has_model() const { return !random && !is_pool() && !is_function(); }
};

/// For each agent, or "*" for all others, the policies from which its player is drawn.
using AgentMapping = std::map<std::string, std::vector<std::string>>;

}  // namespace rollq
