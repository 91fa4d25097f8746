#include <fmt/ranges.h>
#include <poll.h>
#include <unistd.h>

#include "lib/core/files.h"
#include "lib/core/text.h"
#include "producer/cli/client.h"
#include "producer/cli/local_fleet.h"
#include "producer/cli/script_commands.h"

namespace rollq {
namespace {

/// The learner and the worker inherit this process's cores.
LocalPlan plan_for_any_job(const Options& options) {
  const std::vector<GpuShare> gpus = gpu_shares_of(options.host);
  take_host(options.host, wire::Role::worker);
  const std::string devices = "--devices=" + devices_flag(gpus);
  return {{"--no-pin", devices}, {{devices, gpus.empty() ? "--class=cpu" : "--class=cpu,gpu"}}};
}

/// Waits a moment for that.
bool is_output_closed() {
  constexpr int kMilliseconds = 50;
  pollfd output{.fd = STDOUT_FILENO, .events = 0};
  return poll(&output, 1, kMilliseconds) > 0;
}

}  // namespace

void local_command(const Options& options, const std::function<void(const Output&)>& announce) {
  const LocalPlan plan = plan_for_any_job(options);
  const StopSignals signals;
  const SweptFolder folder;
  LocalFleet fleet(plan);
  const std::string profile = folder.path() / "profile.toml";
  write_file(profile, bytes_of(profile_toml(fleet.profile())), 0600);
  say("started a private broker, a learner and a worker; its jobs end with it");
  announce(
      {{{"profile", profile}}, fmt::format("export ROLLQ_PROFILE={}\n", shell_quoted(profile))});
  while (signals.stop_requests() == 0 && !is_output_closed()) fleet.tend();
}

}  // namespace rollq
