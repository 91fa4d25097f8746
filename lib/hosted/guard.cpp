#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "lib/core/clock.h"
#include "lib/core/file_streams.h"
#include "lib/hosted/host_main.h"

namespace rollq {
namespace {

constexpr std::size_t kOutputKept = 1400;
constexpr auto kTimeToClose = std::chrono::seconds(1);
constexpr auto kTimeToShowStack = std::chrono::milliseconds(300);

[[noreturn]] void become_host(char** command, bool foreground, int output, pid_t guard) {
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
  execvp(command[0], command);
  std::fprintf(stderr, "cannot run %s: %s\n", command[0], std::strerror(errno));
  _exit(kHostNotRun);
}

class HostGuard {
 public:
  HostGuard(pid_t host, int output, int signals)
      : host_(host),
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
    kill(-host_, SIGKILL);
    kill(host_, SIGKILL);
    int status = 0;
    waitpid(host_, &status, 0);
    if (poll(watched_.data(), 1, 0) > 0) read_output();
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  const std::string& last_output() const { return output_; }

 private:
  /// It is not reaped yet, so that its id cannot pass to another before its group is killed.
  bool has_ended() const {
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(host_), &info, WEXITED | WNOHANG | WNOWAIT);
    return info.si_pid != 0;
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
    } else if (order != kKillHost) {
      deadline_ += kTimeToClose;
    }
  }

  pid_t host_;
  std::array<pollfd, 3> watched_;
  Time deadline_ = Time::max();
  std::string output_;
};

}  // namespace

int guard_host(const char* folder, bool foreground, char** command) {
  sigset_t taken;
  sigemptyset(&taken);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE}) sigaddset(&taken, signal);
  sigprocmask(SIG_BLOCK, &taken, nullptr);
  std::array<int, 2> output{};
  const pid_t guard = getpid();
  const pid_t host = pipe(output.data()) == 0 ? fork() : -1;
  if (host < 0) return 1;
  if (host == 0) become_host(command, foreground, output[1], guard);
  close(output[1]);
  close(kHostDescriptor);
  write_all(kLifelineDescriptor, {reinterpret_cast<const std::uint8_t*>(&host), sizeof host});

  HostGuard watch(host, output[0], signalfd(-1, &taken, 0));
  watch.watch();
  const int ending = watch.finish();
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  write_all(kLifelineDescriptor, {reinterpret_cast<const std::uint8_t*>(&ending), sizeof ending});
  write_all(kLifelineDescriptor, bytes_of(watch.last_output()));
  return 0;
}

}  // namespace rollq
