// The commands that look at or act on workers and learners.
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/core/duration.h"
#include "lib/core/memory.h"
#include "lib/core/nearest.h"
#include "producer/cli/fleet_view.h"
#include "producer/cli/table.h"

namespace rollq {
namespace {

std::vector<wire::PresenceT> call_roll(Client& client) {
  client.patiently([&] { client.roster().wait_for_answers(); });
  std::vector<wire::PresenceT> fleet = client.roster().members();
  std::ranges::stable_sort(fleet, {},
                           [](const auto& host) { return std::pair(host.role, host.name); });
  return fleet;
}

double in_units(int milli) { return 1.0 * milli / kWhole; }

double free_gpus(const wire::PresenceT& host) {
  double free = 0;
  for (const int milli : host.free_milligpus) free += in_units(milli);
  return free;
}

Json devices_json(const wire::PresenceT& host) {
  Json devices = Json::array();
  for (std::size_t i = 0; i < std::min(host.gpu_models.size(), host.gpu_bytes.size()); ++i) {
    devices.push_back({{"name", host.gpu_models[i]}, {"memory_bytes", host.gpu_bytes[i]}});
  }
  return devices;
}

/// Such as " (2 x NVIDIA L4, 24.2 GB)". Empty unless a driver has named some.
std::string devices_text(const wire::PresenceT& host) {
  std::map<std::string, int> kinds;
  for (const Json& device : devices_json(host)) {
    const auto name = device["name"].get<std::string>();
    if (!name.empty()) ++kinds[fmt::format("{}, {}", name, format_bytes(device["memory_bytes"]))];
  }
  std::vector<std::string> parts;
  parts.reserve(kinds.size());
  for (const auto& [kind, count] : kinds) {
    parts.push_back(count == 1 ? kind : fmt::format("{} x {}", count, kind));
  }
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, "; "));
}

Json host_json(const wire::PresenceT& host) {
  Json tasks = Json::array();
  for (const auto& activity : host.activities) {
    tasks.push_back({{"job", activity->job},
                     {"kind", activity->kind},
                     {"phase", activity->phase},
                     {"seconds", activity->seconds},
                     {"steps", activity->steps},
                     {"still_seconds", activity->still_seconds}});
  }
  return {{"id", host.id},
          {"name", host.name},
          {"host", host.host},
          {"version", host.version},
          {"compatible", host.protocol == kProtocol},
          {"classes", host.classes},
          {"capabilities", host.capabilities},
          {"cpus", in_units(host.millicpus)},
          {"free_cpus", in_units(host.free_millicpus)},
          {"gpus", host.free_milligpus.size()},
          {"free_gpus", free_gpus(host)},
          {"devices", devices_json(host)},
          {"round_trip_seconds", host.round_trip_seconds},
          {"draining", host.draining},
          {"tasks", tasks}};
}

std::string doing(const wire::PresenceT& host) {
  if (host.protocol != kProtocol)
    return fmt::format("incompatible version: rollq {}", host.version);
  std::set<std::string> jobs;
  for (const auto& activity : host.activities) jobs.insert(activity->job);
  return fmt::format("{}{}", host.draining ? "draining; " : "",
                     jobs.empty() ? "idle" : fmt::format("{}", fmt::join(jobs, ", ")));
}

TableRow host_row(const wire::PresenceT& host) {
  return {
      host.name,
      wire::EnumNameRole(host.role),
      host.host,
      fmt::format("{}", fmt::join(host.classes, ",")),
      fmt::format("{:g} of {:g}", in_units(host.free_millicpus), in_units(host.millicpus)),
      fmt::format("{:g} of {}{}", free_gpus(host), host.free_milligpus.size(), devices_text(host)),
      format_duration(host.round_trip_seconds),
      doing(host)};
}

}  // namespace

Output fleet_output(Client& client) {
  Output output{{{"workers", Json::array()}, {"learners", Json::array()}}};
  std::vector<TableRow> rows = {
      {"NAME", "ROLE", "HOST", "CLASSES", "FREE CPUS", "FREE GPUS", "ROUND TRIP", "DOING"}};
  for (const wire::PresenceT& host : call_roll(client)) {
    output.data[host.role == wire::Role::worker ? "workers" : "learners"].push_back(
        host_json(host));
    rows.push_back(host_row(host));
  }
  output.text = rows.size() == 1 ? "no worker or learner is connected\n" : render_table(rows);
  return output;
}

Output workers_command(const Options& options) {
  RemoteClient remote(options, Patience::brief);
  return fleet_output(remote.client);
}

Output drain_command(const Options& options) {
  RemoteClient remote(options, Patience::brief);
  Broker& broker = remote.client.broker();
  std::vector<std::string> names;
  Output output;
  Json& draining = output.data["draining"] = Json::array();
  for (const wire::PresenceT& host : call_roll(remote.client)) {
    if (host.role != wire::Role::worker) continue;
    names.push_back(host.name);
    if (host.name != options.target && host.id != options.target) continue;
    broker.control().publish(broker.names().drain_notice(host.id), {});
    draining.push_back(host.id);
    output.text += render_table({{fmt::format("{} finishes its tasks, then exits", host.name)}});
  }
  if (!draining.empty()) {
    // Only an answer shows that the notices have left this process.
    if (broker.control().round_trip()) return output;
    throw UnavailableError("the link to the broker broke; run this again");
  }
  throw InputError(fmt::format(
      "no worker is called '{}'; {}", options.target,
      names.empty() ? "none is connected"
                    : fmt::format("{}`rollq workers{}` lists all",
                                  nearest_and(options.target, names), remote.client.flags)));
}

}  // namespace rollq
