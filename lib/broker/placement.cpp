#include "lib/broker/placement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "lib/broker/resources.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

using Hosts = std::vector<const wire::PresenceT*>;

constexpr std::size_t kMaxNamed = 5;
constexpr int kMaxSlots = 256;

Resources all_of(const wire::PresenceT& host) {
  if (!host.milligpus.empty()) return {host.millicpus, host.milligpus};
  return {host.millicpus, std::vector<int>(host.free_milligpus.size(), kWhole)};
}

std::string gpus_offered_by(const wire::PresenceT& host) {
  const std::string devices = counted(std::ssize(host.free_milligpus), "GPU");
  return host.milligpus.empty() ? devices : "only a share of " + devices;
}

bool has_class(const wire::RequirementsT& requirements, const wire::PresenceT& host) {
  return host.role == wire::Role::learner || holds(host.classes, requirements.resource_class);
}

std::string some_of(const std::vector<std::string>& items) {
  const std::size_t shown = std::min(items.size(), kMaxNamed);
  std::string text = fmt::format("{}", fmt::join(std::span(items).first(shown), "; "));
  if (shown < items.size()) text += fmt::format("; and {} more", items.size() - shown);
  return text;
}

std::string remedy_for(const std::string& lacking) {
  if (lacking == capability::kTorch) {
    return "install LibTorch there and build again; or, if it came in rollq's wheel, run "
           "`pip install 'rollq[torch]'` and start it again";
  }
  if (lacking == capability::kExec) return "give it credentials, or start it with --exec always";
  if (lacking == capability::kPyTorch) {
    return "run `python3 -m pip install torch gymnasium` there, or give it a --python that has "
           "them, and start it again";
  }
  return "upgrade rollq there";
}

/// Empty if there is no obstacle.
std::string obstacle(const wire::RequirementsT& requirements, const wire::PresenceT& host) {
  if (host.protocol != kProtocol) {
    return fmt::format("runs an incompatible version, rollq {}: install rollq {} there",
                       host.version, ROLLQ_VERSION);
  }
  if (host.draining) return "is draining";
  if (!host.problem.empty()) return fmt::format("reports: {}", host.problem);
  if (!all_of(host).has_room(requirements.demand)) {
    const bool lacks_gpu = host.free_milligpus.empty() && requirements.demand.milligpus() > 0;
    return fmt::format("has {} and {}, so a request for {} is too large: {}",
                       counted(host.millicpus / kWhole, "CPU"), gpus_offered_by(host),
                       describe(requirements.demand),
                       lacks_gpu ? "use a machine with a GPU, check its driver and --devices, or "
                                   "ask for no GPU"
                                 : "ask for less");
  }
  for (const std::string& wanted : requirements.capabilities) {
    if (holds(host.capabilities, wanted)) continue;
    return fmt::format("lacks the capability {} (it has {}): {}", wanted,
                       fmt::join(host.capabilities, ", "), remedy_for(wanted));
  }
  return "";
}

std::string none_of_class(const std::string& wanted, const Hosts& others) {
  std::map<std::string, int> classes;
  for (const wire::PresenceT* host : others) {
    for (const std::string& name : host->classes) ++classes[name];
  }
  std::vector<std::string> listed;
  listed.reserve(classes.size());
  for (const auto& [name, count] : classes) {
    listed.push_back(fmt::format("{}: {}", name, counted(count, "worker")));
  }
  return fmt::format("no worker of class {} is connected ({}); start one with: worker --class {}",
                     wanted, listed.empty() ? "there are no workers" : some_of(listed), wanted);
}

std::string busy_with(const Hosts& able, const std::string& noun) {
  std::set<std::string> jobs;
  for (const wire::PresenceT* host : able) {
    for (const auto& activity : host->activities) {
      jobs.insert(fmt::format("{} ({})", activity->job, activity->job_name));
    }
  }
  // Resources that are only reserved for a pull are there for the asking.
  if (jobs.empty()) return "";
  return fmt::format("it fits on {}, busy with {}; add a {}, or cancel one of those",
                     counted(std::ssize(able), noun), some_of({jobs.begin(), jobs.end()}), noun);
}

}  // namespace

bool can_run(const wire::RequirementsT& requirements, const wire::PresenceT& host) {
  return has_class(requirements, host) && obstacle(requirements, host).empty();
}

int slots_for(const wire::Demand& demand, const wire::PresenceT& host) {
  int slots = kMaxSlots;
  if (demand.millicpus() > 0) slots = std::min(slots, host.millicpus / demand.millicpus());
  if (demand.milligpus() > 0) {
    Resources left = all_of(host);
    int fitting = 0;
    while (fitting < slots && left.reserve({0, demand.milligpus()})) ++fitting;
    slots = fitting;
  }
  return slots;
}

Placement place(const wire::RequirementsT& requirements, wire::Role role,
                std::span<const wire::PresenceT> fleet, std::span<const std::string> set_aside) {
  const std::string noun = role == wire::Role::worker ? "worker" : "learner";
  Placement placement;
  Hosts of_other_classes;
  std::vector<std::string> obstacles;
  bool room = false;
  for (const wire::PresenceT& host : fleet) {
    if (host.role != role) continue;
    // The classes of a heartbeat that cannot be read are unknown.
    if (host.protocol == kProtocol && !has_class(requirements, host)) {
      of_other_classes.push_back(&host);
    } else if (const std::string why = obstacle(requirements, host); !why.empty()) {
      obstacles.push_back(fmt::format("{} {}", host.name, why));
    } else if (holds(set_aside, host.id)) {
      obstacles.push_back(fmt::format("{} is set aside", host.name));
    } else {
      placement.able.push_back(&host);
      room |= Resources{host.free_millicpus, host.free_milligpus}.has_room(requirements.demand);
    }
  }
  if (!placement.able.empty()) {
    if (!room) placement.problem = busy_with(placement.able, noun);
  } else if (!obstacles.empty()) {
    placement.problem = fmt::format("no {} can run it: {}", noun, some_of(obstacles));
  } else if (role == wire::Role::worker) {
    placement.problem = none_of_class(requirements.resource_class, of_other_classes);
  } else {
    placement.problem = "no learner is connected; start one with: learner";
  }
  return placement;
}

bool are_all_set_aside(const wire::RequirementsT& requirements, wire::Role role,
                       std::span<const wire::PresenceT> fleet,
                       std::span<const std::string> set_aside) {
  // Trouble with the broker keeps a sound one back only for now.
  const auto is_about_to = [&](const wire::PresenceT& host) {
    return host.role == role && !host.problem.empty() && !holds(set_aside, host.id);
  };
  return !set_aside.empty() && place(requirements, role, fleet, set_aside).able.empty() &&
         !place(requirements, role, fleet).able.empty() && std::ranges::none_of(fleet, is_about_to);
}

}  // namespace rollq
