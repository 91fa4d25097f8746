#include <iostream>

#include "learner/job_host.h"
#include "learner/job_process.h"
#include "learner/study_process.h"
#include "lib/backends/backend.h"
#include "lib/backends/python/interpreter.h"
#include "lib/broker/flags.h"
#include "lib/broker/placement.h"
#include "lib/core/allocator.h"
#include "lib/core/duration.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/hosted/host_main.h"
#include "producer/studies/study_job.h"

namespace rollq {
namespace {

std::filesystem::path made_folder(const std::filesystem::path& folder) {
  if (folder.empty()) return folder;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError(fmt::format("--dir {}: {}", folder.string(), error.message()));
  return std::filesystem::absolute(folder);
}

Duration time_to_keep(const std::string& flag, const Timing& timing) {
  constexpr int kLeasesKept = 360;
  constexpr double kCentury = 100 * 365 * 86'400.0;
  if (flag.empty()) return kLeasesKept * timing.lease;
  try {
    // Whoever watches a job must have time to see that it has ended.
    return std::max(timing.lease, from_seconds(std::min(parse_duration(flag), kCentury)));
  } catch (const InputError& error) {
    throw InputError(fmt::format("--keep: {}", error.what()));
  }
}

int host_jobs(const HostFlags& host, const BrokerFlags& flags, const std::filesystem::path& folder,
              const std::string& keep_flag, bool has_pytorch) {
  const Profile profile = find_profile_or_localhost(flags);
  const Timing timing = Timing::from_environment();
  const Duration keep = time_to_keep(keep_flag, timing);
  wire::PresenceT self = take_host(host, wire::Role::learner);
  self.capabilities = {capability::kTrain, kStudyKind};
  if (torch_installed()) self.capabilities.emplace_back(capability::kTorch);
  if (has_pytorch || python::has_pytorch()) self.capabilities.emplace_back(capability::kPyTorch);

  SignalWatch signals({SIGINT, SIGTERM, SIGHUP, SIGCHLD});
  start_log("learner");
  Broker broker(profile, Party::learner, timing, self.name);
  JobHost jobs(broker, self, host.exec, made_folder(folder), keep);
  say("{} offers {} and {}", self.name, counted(self.millicpus / kWhole, "CPU"),
      counted(std::ssize(self.free_milligpus), "GPU"));
  jobs.run(signals);
  return 0;
}

/// The learner starts itself again for each job, with the profile on standard input.
void add_assignment_flags(CLI::App& app, Assignment& assignment) {
  app.add_option("--job", assignment.job)->group("");
  app.add_option("--epoch", assignment.epoch)->group("");
  app.add_option("--threads", assignment.threads)->group("");
  app.add_option("--gpu", assignment.gpu)->group("");
  app.add_option("--data-cache", assignment.data_cache)->group("");
}

}  // namespace
}  // namespace rollq

int main(int argc, char** argv) {
  if (const auto status = rollq::host_main(argc, argv)) return *status;
  return rollq::run_program("learner", [&] {
    CLI::App app(
        "Hosts rollq's training jobs and studies. SIGTERM saves them and leaves them to another.",
        "learner");
    app.footer("Examples:\n    learner --profile learner.toml --dir runs --devices 0");
    rollq::HostFlags host;
    rollq::BrokerFlags flags;
    rollq::Assignment assignment;
    std::string folder;
    std::string kind;
    std::string keep;
    app.add_option("--dir", folder, "Also keep each job's run folder in DIR/JOB")->type_name("DIR");
    app.add_option("--keep", keep, "How long fetched jobs stay in the broker (default: 1h)")
        ->type_name("TIME");
    std::string& python = rollq::python::interpreter().program;
    app.add_option("--python", python, "For jobs' Python, if they name none (default: python3)")
        ->type_name("PROGRAM");
    bool has_pytorch = false;
    app.add_flag("--has-pytorch", has_pytorch)->group("");
    rollq::add_host_flags(app, host);
    rollq::add_broker_flags(app, flags);
    rollq::add_assignment_flags(app, assignment);
    app.add_option("--kind", kind)->group("");
    if (const auto status = rollq::parse_arguments(app, argc, argv)) return *status;
    // Python starts in a folder of its own.
    if (rollq::holds(python, '/')) python = std::filesystem::absolute(python);
    if (assignment.job.empty()) return rollq::host_jobs(host, flags, folder, keep, has_pytorch);

    rollq::keep_freed_memory();
    assignment.folder = folder;
    const std::string profile(std::istreambuf_iterator<char>(std::cin), {});
    const auto run = kind == rollq::kStudyKind ? rollq::run_study_process : rollq::run_job_process;
    run(rollq::parse_profile(profile, "the learner's profile", {}), assignment);
    return 0;
  });
}
