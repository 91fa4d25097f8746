// Whether work can run somewhere, and if not, why: one answer for workers, drivers and people.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schema/presence_generated.h"

namespace rollq {

/// Goes up when an older process would give other results for the same task, or misread one.
constexpr int kProtocol = 3;

namespace capability {
constexpr const char* kRollout = "rollout";
constexpr const char* kEvaluation = "evaluation";
constexpr const char* kCommand = "command";
constexpr const char* kDescribe = "describe";
/// The kind of job that `rollq collect` submits.
constexpr const char* kCollect = "collect";
constexpr const char* kTrain = "train";
constexpr const char* kTorch = "torch";
/// Python's torch, where kTorch is LibTorch.
constexpr const char* kPyTorch = "pytorch";
constexpr const char* kExec = "exec";
}  // namespace capability

/// Whether `host` would take such work if it had nothing else to do.
bool can_run(const wire::RequirementsT& requirements, const wire::PresenceT& host);

/// How many such tasks `host` can run at once.
int slots_for(const wire::Demand& demand, const wire::PresenceT& host);

struct Placement {
  /// The hosts that can_run it.
  std::vector<const wire::PresenceT*> able;
  /// Why none can start it now, with what to do about that. Empty if one can.
  std::string problem;
};

/// Among the members of `fleet` that have this role, other than those whose ids are `set_aside`.
Placement place(const wire::RequirementsT& requirements, wire::Role role,
                std::span<const wire::PresenceT> fleet,
                std::span<const std::string> set_aside = {});

/// Whether every one there that could run it is set aside. One that has left proves nothing, since
/// the next may be sound.
bool are_all_set_aside(const wire::RequirementsT& requirements, wire::Role role,
                       std::span<const wire::PresenceT> fleet,
                       std::span<const std::string> set_aside);

}  // namespace rollq
