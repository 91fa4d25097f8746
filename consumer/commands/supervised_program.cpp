#include "consumer/commands/supervised_program.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <cstring>

#include "consumer/commands/program_start.h"
#include "consumer/commands/supervisor.h"
#include "lib/broker/resources.h"
#include "lib/broker/timing.h"
#include "lib/core/awake_clock.h"
#include "lib/core/descendants.h"
#include "lib/core/duration.h"
#include "lib/core/program.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

using wire::CommandEnding;

constexpr auto kLookPeriod = std::chrono::milliseconds(100);
constexpr int kSignalStatusBase = 128;

/// From SIGTERM to SIGKILL.
Duration time_to_obey() {
  return std::min<Duration>(std::chrono::seconds(3), Timing::from_environment().silence());
}

/// Reads all the signals that have come.
bool was_told_to_end(int signals) {
  bool was_told = false;
  for (signalfd_siginfo signal{}; read(signals, &signal, sizeof signal) > 0;) {
    was_told |= signal.ssi_signo != SIGCHLD;
  }
  return was_told;
}

/// As pipe2, for a pseudo-terminal that passes every byte unchanged.
void open_terminal(std::array<int, 2>& ends) {
  // A program that fits its lines to the window must not break one that the pattern matches.
  const winsize size{.ws_row = 50, .ws_col = 200};
  if (openpty(ends.data(), &ends[1], nullptr, nullptr, &size) != 0) {
    throw NotStarted(fmt::format("the worker cannot open a pseudo-terminal for its output: {}; "
                                 "mount /dev/pts there",
                                 std::strerror(errno)),
                     kExitFailed);
  }
  termios raw{};
  tcgetattr(ends[1], &raw);
  cfmakeraw(&raw);
  tcsetattr(ends[1], TCSANOW, &raw);
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
}

/// One of the program's two streams, on its way to a file that is made when it is first needed.
class Drain {
 public:
  Drain(std::filesystem::path spool, bool is_terminal) : spool_(std::move(spool)) {
    std::array<int, 2> ends = {-1, -1};
    if (is_terminal) {
      open_terminal(ends);
    } else if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw NotStarted(std::strerror(errno), kExitFailed);
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    outlet = Descriptor(ends[0]);
    inlet = Descriptor(ends[1]);
  }

  /// False if there was nothing to move. Throws Error if it cannot be written.
  bool move_some() {
    static std::array<std::uint8_t, 1 << 16> block;
    const ssize_t count = outlet ? read(outlet.get(), block.data(), block.size()) : -1;
    // A terminal ends with an error where a pipe ends with nothing.
    if (count == 0 || (count < 0 && errno == EIO)) outlet = Descriptor();
    if (count <= 0) return false;
    if (!file_) file_.emplace(spool_);
    file_->write(std::span(block).first(static_cast<std::size_t>(count)));
    return true;
  }

  Descriptor inlet;
  Descriptor outlet;

 private:
  std::filesystem::path spool_;
  std::optional<OutputFile> file_;
};

class SupervisedProgram {
 public:
  SupervisedProgram(const wire::CommandT& command, const std::filesystem::path& folder,
                    SupervisorLinks links)
      : command_(command),
        links_(std::move(links)),
        drains_{Drain(folder / kSpoolNames[0], writes_to_terminal(command)),
                Drain(folder / kSpoolNames[1], /*is_terminal=*/false)} {
    if (const int milli = command.demand.millicpus(); milli > 0) {
      cores_.emplace((milli + kWhole - 1) / kWhole);
    }
    id_ = start_program(command, drains_[0].inlet.get(), drains_[1].inlet.get(),
                        cores_ ? &*cores_ : nullptr);
    for (Drain& drain : drains_) drain.inlet = Descriptor();
    links_.started(id_);
  }

  wire::ReportT see_out() {
    while (reap()) {
      hold_to_limits();
      wait_for_news();
    }
    for (Drain& drain : drains_) {
      // A process that was handed the pipe from outside could keep it full for ever.
      for (int turn = 0; turn < 1000 && move(drain); ++turn) {
      }
    }
    report_.seconds = seconds(running_.elapsed());
    return report_;
  }

 private:
  /// False once no process is left.
  bool reap() {
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
      if (ended != id_ || std::exchange(has_ending_, true)) continue;
      const bool exited = WIFEXITED(status);
      report_.ending = exited ? CommandEnding::exited : CommandEnding::signalled;
      report_.exit_status = exited ? WEXITSTATUS(status) : kSignalStatusBase + WTERMSIG(status);
      if (status != 0)
        report_.error = describe_ending(exited ? WEXITSTATUS(status) : -WTERMSIG(status));
    }
    return ended == 0;
  }

  void end_as(CommandEnding ending, int exit_status, const std::string& cause) {
    if (std::exchange(has_ending_, true)) return;
    report_.ending = ending;
    report_.exit_status = exit_status;
    report_.error = cause;
  }

  void hold_to_limits() {
    const Time now = Clock::now();
    const double ran = seconds(running_.elapsed(now));
    if (command_.time_limit > 0 && ran >= command_.time_limit) {
      end_as(CommandEnding::time_limit, kExitAtLimit,
             fmt::format("ran past its time limit of {}", format_duration(command_.time_limit)));
    }
    if (command_.memory_limit > 0 && now - weighed_ >= kLookPeriod) {
      weighed_ = now;
      if (descendants_hold_over(command_.memory_limit)) {
        end_as(CommandEnding::memory_limit, kSignalStatusBase + SIGKILL,
               fmt::format("held more than its memory limit of {} bytes",
                           with_commas(command_.memory_limit)));
        kill_at_ = now;
      }
    }
    if (has_ending_ && !kill_at_) {
      signal_descendants(SIGTERM);
      kill_at_ = now + time_to_obey();
    }
    if (kill_at_ && now >= *kill_at_) {
      signal_descendants(SIGKILL);
      kill_at_ = now + kLookPeriod;
    }
  }

  void wait_for_news() {
    std::array<pollfd, 4> watched = {{{drains_[0].outlet.get(), POLLIN, 0},
                                      {drains_[1].outlet.get(), POLLIN, 0},
                                      {links_.signals, POLLIN, 0},
                                      {links_.worker, POLLIN, 0}}};
    poll(watched.data(), watched.size(), kLookPeriod.count());
    if (watched[0].revents != 0) move(drains_[0]);
    if (watched[1].revents != 0) move(drains_[1]);
    // A scheduler signals all of a job's processes, and a program may answer with status 0.
    if (watched[2].revents != 0 && was_told_to_end(links_.signals)) {
      end_as(CommandEnding::lost, kExitFailed,
             "was ended by a signal to all of its worker's processes");
    }
    if (watched[3].revents == 0) return;
    if (!links_.hear_worker()) links_.worker = -1;
    end_as(CommandEnding::stopped, kExitFailed, "was stopped");
  }

  bool move(Drain& drain) {
    try {
      return drain.move_some();
    } catch (const Error& error) {
      // Even a success is none, since a part of its output is gone.
      has_ending_ = has_ending_ && report_.exit_status != 0;
      end_as(CommandEnding::lost, kExitFailed,
             fmt::format("lost output: {}; give the worker a TMPDIR with more room", error.what()));
      return true;
    }
  }

  const wire::CommandT& command_;
  SupervisorLinks links_;
  std::array<Drain, 2> drains_;
  std::optional<CoreClaim> cores_;
  pid_t id_ = 0;
  AwakeClock running_{kLookPeriod};
  Time weighed_ = Clock::now();
  std::optional<Time> kill_at_;
  /// The program has ended, or has been told to. All that is left must go.
  bool has_ending_ = false;
  wire::ReportT report_;
};

}  // namespace

Descriptor supervisor_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

wire::ReportT keep_program(const wire::CommandT& command, const std::filesystem::path& folder,
                           const SupervisorLinks& links) {
  try {
    // Signals that came while it was idle are not about this program.
    was_told_to_end(links.signals);
    return SupervisedProgram(command, folder, links).see_out();
  } catch (const NotStarted& failure) {
    wire::ReportT report;
    report.ending = CommandEnding::not_started;
    report.exit_status = failure.exit_status;
    report.error = fmt::format("could not be started: {}", failure.what());
    return report;
  }
}

}  // namespace rollq
