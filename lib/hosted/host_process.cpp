#include "lib/hosted/host_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "lib/core/awake_clock.h"
#include "lib/core/clock.h"
#include "lib/core/duration.h"
#include "lib/core/process.h"
#include "lib/core/wire.h"
#include "lib/hosted/host_main.h"
#include "lib/hosted/host_template.h"

namespace rollq {
namespace {

constexpr timeval kPulsePeriod{0, 50'000};

/// Sets `ours`, and returns the other end under a number that no dup2 to the child's can replace.
Descriptor connect_pair(Descriptor& ours) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error(fmt::format("cannot start a host: {}", std::strerror(errno)));
  }
  ours = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  return Descriptor(fcntl(theirs.get(), F_DUPFD_CLOEXEC, kLifelineDescriptor + 1));
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

pid_t spawn_guard(HostLaunch launch, bool foreground, int socket, int lifeline) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, kHostDescriptor);
  posix_spawn_file_actions_adddup2(&files, lifeline, kLifelineDescriptor);
  posix_spawn_file_actions_addclosefrom_np(&files, kLifelineDescriptor + 1);
  posix_spawn_file_actions_addchdir_np(&files, launch.start.c_str());
  if (!foreground) posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGDEF | (foreground ? 0 : POSIX_SPAWN_SETPGROUP));
  pid_t guard = -1;
  const int cause =
      posix_spawn(&guard, "/proc/self/exe", &files, &attributes, pointers_to(launch.command).data(),
                  pointers_to(launch.variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (cause != 0) throw Error(fmt::format("cannot start a host: {}", std::strerror(cause)));
  return guard;
}

Bytes read_to_end(int descriptor) {
  Bytes all;
  std::array<std::uint8_t, 4096> part{};
  while (true) {
    const ssize_t size = read(descriptor, part.data(), part.size());
    if (size > 0) {
      all.insert(all.end(), part.begin(), part.begin() + size);
    } else if (size == 0 || errno != EINTR) {
      return all;
    }
  }
}

}  // namespace

HostProcess::HostProcess(const HostPlan& plan, const Pulse& pulse)
    : parent_(plan.forks_from ? plan.forks_from->await(plan, pulse) : nullptr),
      advice_if_not_run_(plan.is_python()
                             ? "name an interpreter by env.python, or the worker's --python"
                             : "check env.command, and that the file is executable") {
  HostLaunch launch = prepare_launch(plan, folder_.path());
  start_ = std::filesystem::canonical(launch.start).string() + "/";
  const bool foreground = plan.options.foreground;
  const auto guard_command = [&](const char* mode) -> std::vector<std::string> {
    return {kGuardName, kGuardFlag, folder_.path(), mode, fmt::to_string(plan.seconds_to_close)};
  };
  const Descriptor hosts_end = connect_pair(socket_);
  const Descriptor guards_end = connect_pair(lifeline_);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket_.get(), SOL_SOCKET, option, &kPulsePeriod, sizeof kPulsePeriod);
  }
  if (parent_) {
    plan.forks_from->fork(parent_, plan, {guard_command("forked"), {}, launch.start},
                          {hosts_end.get(), guards_end.get()}, pulse);
    return;
  }
  const auto guard = guard_command(foreground ? "foreground" : "background");
  launch.command.insert(launch.command.begin(), guard.begin(), guard.end());
  guard_ = spawn_guard(std::move(launch), foreground, hosts_end.get(), guards_end.get());
}

std::unique_ptr<HostProcess> HostProcess::start(HostPlan plan, const Pulse& pulse) {
  try {
    return std::make_unique<HostProcess>(plan, pulse);
  } catch (const HostLost&) {
    // Its template has gone, and the next host gets a new one.
    plan.forks_from = nullptr;
    return std::make_unique<HostProcess>(plan, pulse);
  }
}

HostProcess::~HostProcess() {
  hang_up();
  // The guard's end closes as it exits.
  read_to_end(lifeline_.get());
  if (guard_ > 0) waitpid(guard_, nullptr, 0);
}

void HostProcess::hang_up() {
  shutdown(socket_.get(), SHUT_RDWR);
  shutdown(lifeline_.get(), SHUT_WR);
}

std::string HostProcess::scratch_folder(int instance) const {
  const std::filesystem::path folder = folder_.path() / fmt::format("instance-{}", instance);
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  return folder;
}

const wire::HostReply& HostProcess::ask(wire::HostRequestT request, const HostLimit& limit,
                                        const Pulse& pulse) {
  return exchange(request.call, limit, pulse, [&](const OnWait& on_wait) {
    send_message(socket_.get(), encode(std::move(request)), on_wait);
  });
}

void HostProcess::pass(const std::string& order, std::array<int, 2> descriptors,
                       const HostLimit& limit, const Pulse& pulse, wire::HostCall call) {
  exchange(call, limit, pulse,
           [&](const OnWait&) { send_descriptors(socket_.get(), bytes_of(order), descriptors); });
}

char HostProcess::ring(char order, const char* call, const HostLimit& limit, const Pulse& pulse) {
  if (send(socket_.get(), &order, 1, MSG_NOSIGNAL) != 1) lose(call, nullptr);
  AwakeClock waited(std::chrono::microseconds(2 * kPulsePeriod.tv_usec));
  while (true) {
    char answer = 0;
    const ssize_t size = recv(socket_.get(), &answer, 1, 0);
    if (size == 1) return answer;
    if (size == 0 || (errno != EAGAIN && errno != EINTR)) lose(call, nullptr);
    if (limit.seconds > 0 && seconds(waited.elapsed()) > limit.seconds) lose(call, &limit);
    if (pulse) pulse(limit.is_long);
  }
}

const wire::HostReply& HostProcess::exchange(wire::HostCall call, const HostLimit& limit,
                                             const Pulse& pulse,
                                             const std::function<void(const OnWait&)>& send) {
  AwakeClock waited(std::chrono::microseconds(2 * kPulsePeriod.tv_usec));
  const OnWait on_wait = [&] {
    if (limit.seconds > 0 && seconds(waited.elapsed()) > limit.seconds + limit.slack)
      lose(wire::EnumNameHostCall(call), &limit);
    if (pulse) pulse(limit.is_long);
  };
  // A host that has failed and gone may have left its reason to be read.
  send(on_wait);
  while (true) {
    const wire::HostReply& reply = receive(call, on_wait);
    waited.restart();
    if (reply.working()) continue;
    const std::string error = flatbuffers::GetString(reply.error());
    if (!error.empty()) throw Error(with_own_paths(error));
    return reply;
  }
}

const wire::HostReply& HostProcess::receive(wire::HostCall call, const OnWait& on_wait) {
  try {
    if (!receive_message(socket_.get(), reply_, on_wait))
      lose(wire::EnumNameHostCall(call), nullptr);
    return verified<wire::HostReply>(reply_);
  } catch (const FormatError&) {
    send(lifeline_.get(), &kHostIsBroken, 1, MSG_NOSIGNAL);
    throw;
  }
}

pid_t HostProcess::host() {
  // The first thing that a guard says.
  if (!host_) {
    pid_t id = -1;
    const ssize_t size = TEMP_FAILURE_RETRY(recv(lifeline_.get(), &id, sizeof id, MSG_WAITALL));
    host_ = size == sizeof id ? id : -1;
  }
  return *host_;
}

double HostProcess::take_cpu_seconds() {
  clockid_t clock{};
  if (host() < 0 || clock_getcpuclockid(host(), &clock) != 0) return 0;
  const double used = std::max(cpu_seconds(clock), cpu_taken_);
  return used - std::exchange(cpu_taken_, used);
}

void HostProcess::lose(std::string_view call, const HostLimit* passed) {
  send(lifeline_.get(), passed != nullptr ? &kHostHasHung : &kHostIsBroken, 1, MSG_NOSIGNAL);
  shutdown(lifeline_.get(), SHUT_WR);
  host();
  const Bytes report = read_to_end(lifeline_.get());
  int ending = -SIGKILL;
  std::string output;
  if (report.size() >= sizeof ending) {
    std::memcpy(&ending, report.data(), sizeof ending);
    output = with_own_paths(std::string(text_of(ByteView(report).subspan(sizeof ending))));
    output.erase(output.find_last_not_of("\n ") + 1);
  }
  if (ending == kHostNotRun && call == wire::EnumNameHostCall(wire::HostCall::open)) {
    throw Error(
        fmt::format("{}; {}", output.empty() ? "it cannot be run" : output, advice_if_not_run_));
  }
  const std::string how = passed == nullptr ? describe_ending(ending)
                                            : fmt::format("hung for {}, which is {},", passed->key,
                                                          format_duration(passed->seconds));
  throw HostLost(fmt::format("its process {} in '{}'{}{}", how, call,
                             output.empty() ? "" : ". Its last output:\n", output),
                 passed != nullptr);
}

std::string HostProcess::with_own_paths(std::string text) const {
  for (auto at = text.find(start_); at != std::string::npos; at = text.find(start_, at)) {
    text.erase(at, start_.size());
  }
  return text;
}

}  // namespace rollq
