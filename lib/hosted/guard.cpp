#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include "lib/core/clock.h"
#include "lib/core/descendants.h"
#include "lib/core/file_streams.h"
#include "lib/core/log.h"
#include "lib/hosted/host_main.h"

namespace rollq {
namespace {

/// Python's report of a crash starts with the user's line, and under PyTorch is nearly this long.
constexpr std::size_t kOutputKept = 3500;
constexpr auto kTimeToObey = std::chrono::seconds(1);
constexpr auto kQuietClosing = std::chrono::seconds(2);
constexpr auto kGuardsLookPeriod = std::chrono::milliseconds(10);
constexpr auto kTimeToShowStack = std::chrono::milliseconds(300);

/// The lowest number from 1 that no other guard has. It is the name of an abstract socket, which
/// accepts nothing, is seen by exactly those who share this machine's ports, and ends with this
/// process. Returns 0, with errno set, if there is none.
int claim_host_index() {
  const int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  for (int index = 1;; ++index) {
    sockaddr_un name{.sun_family = AF_UNIX};
    fmt::format_to(name.sun_path + 1, "rollq-host-{}", index);
    if (bind(claim, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0) return index;
    if (errno != EADDRINUSE) return 0;
  }
}

/// Reaps those that have ended.
bool has_children() {
  pid_t ended = 0;
  do {
    ended = waitpid(-1, nullptr, WNOHANG);
  } while (ended > 0);
  return ended == 0;
}

/// SIGTERM comes first, since a script or a container's client has to pass it on.
void end_descendants() {
  if (!has_children()) return;
  signal_descendants(SIGTERM);
  const Time asked = Clock::now();
  // One of another user, or stuck in the kernel, cannot be ended.
  while (has_children() && Clock::now() - asked < 5 * kTimeToObey) {
    if (Clock::now() - asked > kTimeToObey) signal_descendants(SIGKILL);
    std::this_thread::sleep_for(kGuardsLookPeriod);
  }
}

[[noreturn]] void become_host(char** command, bool foreground, int output, pid_t guard, int index) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != guard) _exit(kHostNotRun);
  if (!foreground) {
    setpgid(0, 0);
    dup2(output, STDERR_FILENO);
  }
  dup2(STDERR_FILENO, STDOUT_FILENO);
  closefrom(kHostDescriptor + 1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (index > 0 && setenv("ROLLQ_HOST_INDEX", std::to_string(index).c_str(), 1) == 0) {
    execvp(command[0], command);
  }
  std::fprintf(stderr, "cannot run %s: %s\n", command[0], std::strerror(errno));
  _exit(kHostNotRun);
}

class HostGuard {
 public:
  HostGuard(pid_t host, Duration time_to_close, int output, int signals)
      : host_(host),
        time_to_close_(time_to_close),
        watched_{{{output, POLLIN, 0}, {signals, POLLIN, 0}, {kLifelineDescriptor, POLLIN, 0}}} {}

  /// Until the host has ended or is out of time.
  void watch() {
    while (!has_ended() && Clock::now() < deadline_) {
      poll(watched_.data(), watched_.size(), deadline_ == Time::max() ? -1 : 10);
      if (watched_[0].revents != 0) read_output();
      if (watched_[1].revents != 0) read_signal();
      if (watched_[2].revents != 0) read_lifeline();
    }
  }

  /// As ChildProcess::ended gives it.
  int finish() {
    kill(host_, SIGKILL);
    int status = 0;
    waitpid(host_, &status, 0);
    end_descendants();
    if (poll(watched_.data(), 1, 0) > 0) read_output();
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  const std::string& last_output() const { return output_; }

 private:
  /// Reaps the orphans that have ended, and leaves the host to `finish`.
  bool has_ended() const {
    while (true) {
      siginfo_t info{};
      waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
      if (info.si_pid == 0 || info.si_pid == host_) return info.si_pid != 0;
      waitpid(info.si_pid, nullptr, 0);
    }
  }

  void read_output() {
    std::array<char, 1 << 16> part;
    const ssize_t size = read(watched_[0].fd, part.data(), part.size());
    if (size <= 0) {
      watched_[0].fd = -1;
      return;
    }
    output_.append(part.data(), static_cast<std::size_t>(size));
    if (output_.size() > kOutputKept) output_.erase(0, output_.size() - kOutputKept);
  }

  void read_signal() {
    signalfd_siginfo info{};
    if (read(watched_[1].fd, &info, sizeof info) > 0 && info.ssi_signo == SIGTERM) {
      deadline_ = Clock::now();
    }
  }

  void read_lifeline() {
    char order = 0;
    if (read(kLifelineDescriptor, &order, 1) != 1) order = 0;
    watched_[2].fd = -1;
    deadline_ = Clock::now();
    if (order == kHostHasHung) {
      kill(host_, SIGUSR2);
      deadline_ += kTimeToShowStack;
    } else {
      deadline_ += order == kHostIsBroken ? kTimeToObey : time_to_close_;
    }
  }

  pid_t host_;
  Duration time_to_close_;
  std::array<pollfd, 3> watched_;
  Time deadline_ = Time::max();
  std::string output_;
};

/// Returns the signals that it now takes itself.
sigset_t become_guard() {
  // A simulator that leaves its session, or its parent, then still descends from this process.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  sigset_t taken;
  sigemptyset(&taken);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE}) sigaddset(&taken, signal);
  sigprocmask(SIG_BLOCK, &taken, nullptr);
  return taken;
}

int see_host_through(pid_t host, const char* folder, double seconds_to_close, int output,
                     const sigset_t& taken) {
  write_all(kLifelineDescriptor, {reinterpret_cast<const std::uint8_t*>(&host), sizeof host});
  HostGuard watch(host, from_seconds(seconds_to_close), output, signalfd(-1, &taken, 0));
  watch.watch();
  const int ending = watch.finish();
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  write_all(kLifelineDescriptor, {reinterpret_cast<const std::uint8_t*>(&ending), sizeof ending});
  write_all(kLifelineDescriptor, bytes_of(watch.last_output()));
  return 0;
}

}  // namespace

int guard_host(const char* folder, bool foreground, double seconds_to_close, char** command) {
  const sigset_t taken = become_guard();
  std::array<int, 2> output{};
  const pid_t guard = getpid();
  const bool has_pipe = pipe(output.data()) == 0;
  const int index = claim_host_index();
  const pid_t host = has_pipe ? fork() : -1;
  if (host < 0) return 1;
  if (host == 0) become_host(command, foreground, output[1], guard, index);
  close(output[1]);
  close(kHostDescriptor);
  return see_host_through(host, folder, seconds_to_close, output[0], taken);
}

int guard_forked_host(const char* folder, double seconds_to_close, int host) {
  const sigset_t taken = become_guard();
  write_all(kIndexDescriptor, bytes_of(std::to_string(claim_host_index())));
  close(kIndexDescriptor);
  return see_host_through(host, folder, seconds_to_close, kOutputDescriptor, taken);
}

void await_adopted_guards() {
  const Time start = Clock::now();
  for (bool has_said = false; has_children() && has_descendant_named(kGuardName);) {
    if (Clock::now() - start > kQuietClosing && !std::exchange(has_said, true)) {
      say("closing the environments, which may take up to env.timeout");
    }
    std::this_thread::sleep_for(kGuardsLookPeriod);
  }
}

}  // namespace rollq
