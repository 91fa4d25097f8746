#include "lib/hosted/host_template.h"

#include <fmt/format.h>

#include "lib/core/wire.h"
#include "lib/hosted/host_process.h"

namespace rollq {
namespace {

constexpr auto kTemplatePulsePeriod = std::chrono::milliseconds(50);

}  // namespace

std::unique_lock<std::timed_mutex> HostTemplate::lock(const Pulse& pulse) {
  std::unique_lock held(mutex_, std::defer_lock);
  // ThreadSanitizer does not know of waits on the steady clock.
  while (!held.try_lock_until(std::chrono::system_clock::now() + kTemplatePulsePeriod)) {
    if (pulse) pulse(/*is_long=*/true);
  }
  return held;
}

std::shared_ptr<HostProcess> HostTemplate::await(const HostPlan& plan, const Pulse& pulse) {
  const auto held = lock(pulse);
  if (!process_ && can_fork_) start(plan, pulse);
  return process_;
}

void HostTemplate::fork(const std::shared_ptr<HostProcess>& process, const HostPlan& plan,
                        const HostLaunch& launch, std::array<int, 2> descriptors,
                        const Pulse& pulse) {
  const auto held = lock(pulse);
  if (process_ != process) throw HostLost("its template has gone", /*hung=*/false);
  std::string order = launch.start;
  for (const std::string& word : launch.command) order += '\0' + word;
  // Whatever is thrown leaves it in no known state.
  process_ = nullptr;
  process->pass(order, descriptors, {plan.env.timeout_seconds, "env.timeout"}, pulse);
  process_ = process;
}

void HostTemplate::start(const HostPlan& plan, const Pulse& pulse) {
  HostPlan own = plan;
  own.forks_from = nullptr;
  own.is_template = true;
  // Its hosts have their own time to close, and it waits for them.
  own.seconds_to_close += 10;
  auto process = std::make_shared<HostProcess>(own, pulse);
  wire::HostRequestT request;
  request.call = wire::HostCall::open;
  request.env = boxed(plan.env);
  try {
    const HostLimit limit{plan.env.start_timeout_seconds, "env.start_timeout", 0, true};
    can_fork_ = process->ask(std::move(request), limit, pulse).fault() == nullptr;
  } catch (const HostLost& loss) {
    if (loss.hung()) throw Error(loss.what());
    return;
  }
  if (can_fork_) process_ = std::move(process);
}

}  // namespace rollq
