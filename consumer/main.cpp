#include <fmt/ranges.h>

#include <cstdlib>

#include "consumer/sampling_handler.h"
#include "consumer/worker.h"
#include "lib/backends/backend.h"
#include "lib/backends/python/interpreter.h"
#include "lib/broker/flags.h"
#include "lib/broker/placement.h"
#include "lib/command/command_settings.h"
#include "lib/core/allocator.h"
#include "lib/core/error.h"
#include "lib/core/signals.h"
#include "lib/core/text.h"
#include "lib/hosted/host_main.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxClasses = 32;

void check_classes(const std::vector<std::string>& classes) {
  if (classes.size() > kMaxClasses) {
    throw InputError(fmt::format("--class takes at most {} names", kMaxClasses));
  }
  for (const std::string& name : classes) {
    if (is_word(name) && name.size() <= 32) continue;
    throw InputError(fmt::format(
        "--class takes names of up to 32 letters, digits, - and _, such as cpu or gpu; not '{}'",
        name));
  }
}

int work(const std::vector<std::string>& classes, const HostFlags& host, const BrokerFlags& flags,
         const std::string& cache_limit, const std::string& program, bool has_pytorch) {
  check_classes(classes);
  CommandHost commands({gpus_of(host), !host.no_pin, parse_bytes(cache_limit)});
  const Profile profile = find_profile_or_localhost(flags);
  const Timing timing = Timing::from_environment();
  wire::PresenceT self = take_host(host, wire::Role::worker);
  self.classes = classes;
  self.capabilities = {capability::kRollout, capability::kEvaluation, capability::kDescribe,
                       capability::kCommand};
  if (torch_installed()) self.capabilities.emplace_back(capability::kTorch);
  // Hosts start in folders of their own.
  python::interpreter().program =
      holds(program, '/') ? std::filesystem::absolute(program).string() : program;
  if (has_pytorch || python::has_pytorch()) self.capabilities.emplace_back(capability::kPyTorch);

  SignalWatch signals({SIGINT, SIGTERM, SIGHUP, SIGUSR1});
  start_log("worker");
  Broker broker(profile, Party::worker, timing, self.name);
  SamplingHandler sampling({python::interpreter().program});
  Worker worker(broker, self, host.exec,
                {{capability::kRollout, &sampling},
                 {capability::kEvaluation, &sampling},
                 {capability::kDescribe, &sampling}},
                commands);
  say("{} offers {} and {} to class {}", self.name, counted(self.millicpus / kWhole, "CPU"),
      counted(std::ssize(self.free_milligpus), "GPU"), fmt::join(classes, ", "));
  if (holds(classes, "gpu") && self.free_milligpus.empty()) {
    say("no GPU was found, so it takes only tasks that ask for none; check the driver, or "
        "--devices");
  }

  const SignalWatch::Listener listener(
      signals, [&](int signal) { signal == SIGUSR1 ? worker.drain() : worker.stop(); });
  if (signals.stop_requests() > 0) worker.stop();
  worker.run();
  worker.say_farewell();
  if (worker.is_stuck()) std::_Exit(0);
  return 0;
}

}  // namespace
}  // namespace rollq

int main(int argc, char** argv) {
  if (const auto status = rollq::host_main(argc, argv)) return *status;
  rollq::keep_freed_memory();
  return rollq::run_program("worker", [&] {
    if (argc == 2 && argv[1] == rollq::kSupervisorFlag) {
      rollq::keep_commands();
      return 0;
    }
    CLI::App app("Runs rollq's tasks. SIGTERM hands them back; SIGUSR1 finishes them first.",
                 "worker");
    app.footer(
        "Examples:\n    worker --profile worker.toml\n"
        "    worker --profile worker.toml --class gpu --devices 0,1");
    std::vector<std::string> classes = {"cpu"};
    rollq::HostFlags host;
    rollq::BrokerFlags flags;
    app.add_option("--class", classes, "The resource classes to serve (default: cpu)")
        ->delimiter(',')
        ->type_name("cpu|gpu|NAME[,...]");
    std::string cache_limit = "10G";
    app.add_option("--cache-limit", cache_limit, "Room for commands' shipped files (default: 10G)")
        ->type_name("SIZE");
    std::string python;
    app.add_option("--python", python, "For jobs' Python, if they name none (default: python3)")
        ->type_name("PROGRAM");
    bool has_pytorch = false;
    app.add_flag("--has-pytorch", has_pytorch)->group("");
    rollq::add_host_flags(app, host);
    rollq::add_broker_flags(app, flags);
    if (const auto status = rollq::parse_arguments(app, argc, argv)) return *status;
    return rollq::work(classes, host, flags, cache_limit, python, has_pytorch);
  });
}
