#include "producer/cli/local_fleet.h"

#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cmath>
#include <thread>

#include "lib/backends/backend.h"
#include "lib/backends/python/interpreter.h"
#include "lib/broker/gpu_split.h"
#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/core/cores.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/log.h"
#include "lib/core/text.h"
#include "lib/hosted/host_main.h"
#include "lib/job/job_scripts.h"
#include "producer/drivers/requirements.h"

namespace rollq {
namespace {

constexpr auto kLongestStart = std::chrono::seconds(8);
constexpr int kCoresForBrokerThread = 4;

void require_fit(const wire::RequirementsT& requirements, wire::PresenceT machine,
                 wire::Role role) {
  machine.role = role;
  const Placement placement = place(requirements, role, std::span(&machine, 1));
  if (placement.able.empty()) throw UnavailableError(placement.problem);
}

/// As the run's own processes number them, which see only the GPUs that it was given.
std::vector<GpuShare> local_gpus(const Options& options) {
  std::vector<GpuShare> gpus = gpu_shares_of(options.host);
  for (std::size_t index = 0; index < gpus.size(); ++index)
    gpus[index].name = std::to_string(index);
  return gpus;
}

std::vector<std::string> resource_flags(int cpus, const std::vector<GpuShare>& gpus) {
  // The whole run is confined already, and the system spreads it best over those cores.
  return {"--no-pin", "--cpus", std::to_string(cpus), "--devices", devices_flag(gpus)};
}

LocalPlan plan_on_cpus(const JobSettings& settings, const Options& options, int cores,
                       const std::vector<GpuShare>& gpus) {
  const int cores_each = std::max(1, static_cast<int>(std::ceil(settings.rollout.cpus)));
  const int evaluating = settings.evaluation.every > 0 ? 1 : 0;
  const int workers = options.workers.value_or(
      std::clamp(cores / cores_each, 1, settings.rollout.lanes) + evaluating);
  return {resource_flags(cores, gpus), std::vector(workers, resource_flags(cores_each, {}))};
}

LocalPlan plan_on_gpus(const JobSettings& settings, const Options& options, int cores,
                       const std::vector<GpuShare>& gpus, int jobs) {
  GpuSplit split =
      split_gpus(gpus, {.each_job = demand_of(0, settings.train.gpus).milligpus(),
                        .each_rollout = demand_of(0, settings.rollout.gpus).milligpus(),
                        .jobs = jobs,
                        .workers = options.workers.value_or(0)});
  if (!options.workers && std::ssize(split.workers) > settings.rollout.lanes) {
    split.workers.resize(settings.rollout.lanes);
  }
  LocalPlan plan{resource_flags(cores, split.learner)};
  const int workers = static_cast<int>(split.workers.size());
  const int cores_each =
      std::max((cores + workers - 1) / workers, static_cast<int>(std::ceil(settings.rollout.cpus)));
  for (const std::vector<GpuShare>& own : split.workers)
    plan.workers.push_back(resource_flags(cores_each, own));
  return plan;
}

}  // namespace

std::optional<Profile> configured_broker(const Options& options) {
  const BrokerFlags& flags = options.broker;
  if (options.local && !(flags.server.empty() && flags.profile.empty())) {
    throw InputError("--local starts a private broker, so it cannot go with --server or --profile");
  }
  std::optional<Profile> profile = options.local ? std::nullopt : find_profile(flags);
  if (!profile && options.detach) {
    throw InputError(
        fmt::format("--detach needs a broker that outlives this command; name one with --server or "
                    "--profile{}",
                    options.local ? ", in place of --local" : ""));
  }
  if (profile && (options.workers || options.host.cpus > 0 || options.host.devices)) {
    say("--workers, --cpus and --devices apply only to a local run (--local), and are ignored");
  }
  return profile;
}

LocalPlan plan_local_commands(const wire::RequirementsT& requirements, const Options& options) {
  const std::vector<GpuShare> gpus = local_gpus(options);
  wire::PresenceT machine = take_host(options.host, wire::Role::worker);
  machine.name = "this machine";
  machine.classes = {requirements.resource_class};
  machine.capabilities = requirements.capabilities;
  require_fit(requirements, machine, wire::Role::worker);

  // One worker runs as many commands as fit. Several share the machine out.
  const bool uses_gpus = requirements.demand.milligpus() > 0;
  int workers = options.workers.value_or(1);
  if (uses_gpus) workers = std::min(workers, static_cast<int>(gpus.size()));
  const int cores = std::max({1, machine.millicpus / kWhole / workers,
                              (requirements.demand.millicpus() + kWhole - 1) / kWhole});
  LocalPlan plan;
  for (int index = 0; index < workers; ++index) {
    std::vector<GpuShare> own;
    for (std::size_t gpu = index; uses_gpus && gpu < gpus.size(); gpu += workers)
      own.push_back(gpus[gpu]);
    std::vector<std::string>& flags = plan.workers.emplace_back(resource_flags(cores, own));
    // Each command is confined to the cores that it reserves.
    std::erase(flags, "--no-pin");
    flags.push_back(fmt::format("--class={}", requirements.resource_class));
  }
  return plan;
}

LocalPlan plan_local_run(const JobSettings& settings, const Options& options, int jobs) {
  const std::vector<GpuShare> gpus = local_gpus(options);
  wire::PresenceT machine = take_host(options.host, wire::Role::worker);
  machine.name = "this machine";
  machine.classes = {settings.rollout.resource_class};
  machine.capabilities = {capability::kTrain, capability::kRollout, capability::kExec};
  if (torch_installed()) machine.capabilities.emplace_back(capability::kTorch);
  if (learns_in_python(settings) && python::has_pytorch()) {
    machine.capabilities.emplace_back(capability::kPyTorch);
  }
  require_fit(learner_requirements(settings), machine, wire::Role::learner);
  const int cores = machine.millicpus / kWhole;
  if (is_offline(settings)) return {resource_flags(cores, gpus)};
  require_fit(worker_requirements(settings, capability::kRollout), machine, wire::Role::worker);

  LocalPlan plan = settings.rollout.gpus > 0 ? plan_on_gpus(settings, options, cores, gpus, jobs)
                                             : plan_on_cpus(settings, options, cores, gpus);
  for (std::vector<std::string>& flags : plan.workers) {
    flags.push_back(fmt::format("--class={}", settings.rollout.resource_class));
  }
  return plan;
}

LocalFleet::LocalFleet(const LocalPlan& plan)
    : profile_{.user = "local", .password = random_hex(24), .source = "this run"} {
  // The learner's children then become this process's to wait for.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const std::filesystem::path config = folder_->path() / "nats-server.conf";
  write_file(config,
             bytes_of(fmt::format("host: 127.0.0.1\n"
                                  "port: -1\n"
                                  "jetstream {{ store_dir: {}, max_memory_store: {} }}\n"
                                  "authorization {{ user: {}, password: {} }}\n",
                                  config_text(folder_->path().string()), memory_for_streams(),
                                  config_text(profile_.user), config_text(profile_.password))),
             0600);
  // Go's idle threads spin at each message, on cores that the learner and the workers need.
  const int threads = std::max(usable_core_count() / kCoresForBrokerThread, 1);
  server_.emplace(config, folder_->path(), SIGKILL,
                  std::vector{fmt::format("GOMAXPROCS={}", threads)});
  profile_.server = fmt::format("nats://127.0.0.1:{}", server_->port());
  if (!plan.learner.empty()) start("learner", "local", plan.learner);
  for (int started = 0; const std::vector<std::string>& flags : plan.workers) {
    start("worker", fmt::format("local-{}", ++started), flags);
  }
}

LocalFleet::~LocalFleet() {
  // They hold nothing that is not in the run folder by now.
  services_.clear();
  server_.reset();
  folder_.reset();
  // The adopted ones are dying, but a child from before this program began may never end.
  const Time deadline = Clock::now() + std::chrono::milliseconds(500);
  while (waitpid(-1, nullptr, WNOHANG) >= 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  await_adopted_guards();
}

void LocalFleet::start(const std::string& program, const std::string& name,
                       std::vector<std::string> flags) {
  // The plan has looked for PyTorch if the job needs it, and other jobs start sooner without that.
  flags.insert(flags.begin(), {program_folder() / program, "--name", name, "--profile",
                               "/dev/stdin", "--exec", "always", "--has-pytorch"});
  Service& service = services_.emplace_back();
  service.name = fmt::format("{} {}", program, name);
  service.command = {std::move(flags), profile_toml(profile_), folder_->path() / (name + ".log")};
  service.process.emplace(service.command);
}

bool LocalFleet::is_starting(Roster& roster) {
  // The job's status takes a moment more to show what the roster does.
  if (!joined_ && roster.members().size() >= services_.size()) joined_ = Clock::now();
  const Duration lag = 2 * Timing::from_environment().heartbeat();
  return Clock::now() < (joined_ ? *joined_ + lag : started_ + kLongestStart);
}

void LocalFleet::tend() {
  if (const auto ending = server_ ? server_->process().ended() : std::nullopt) {
    throw Error(fmt::format("the run's nats-server {}:{}", describe_ending(*ending),
                            log_tail(server_->log())));
  }
  for (Service& service : services_) {
    const std::optional<int> ending = service.process ? service.process->ended() : std::nullopt;
    if (!ending) continue;
    const std::string what = fmt::format("{} {}", service.name, describe_ending(*ending));
    if (*ending > 0)
      throw Error(fmt::format("the run's {}:{}", what, log_tail(service.command.output)));
    say("{}; starting it again", what);
    service.process.emplace(service.command);
  }
}

}  // namespace rollq
