#include "consumer/commands/supervisor.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "consumer/commands/supervised_program.h"
#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/program.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

// The worker sends a folder and a Command, or an empty message to stop. The supervisor sends the
// program's id, unless it did not start, and then a Report.
void send_frame(int link, ByteView message) {
  const auto size = static_cast<std::uint32_t>(message.size());
  Bytes frame(sizeof size);
  std::memcpy(frame.data(), &size, sizeof size);
  frame.insert(frame.end(), message.begin(), message.end());
  // If the other end is gone, the next read says so.
  write_all(link, frame);
}

std::optional<Bytes> receive_frame(int link) {
  std::uint32_t size = 0;
  if (recv(link, &size, sizeof size, MSG_WAITALL) != sizeof size) return std::nullopt;
  Bytes message(size);
  if (size > 0 && recv(link, message.data(), size, MSG_WAITALL) != size) return std::nullopt;
  return message;
}

}  // namespace

Supervisor::Supervisor() {
  std::array<int, 2> ends = {-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error(fmt::format("cannot start a supervisor: {}", std::strerror(errno)));
  }
  link_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  // Not by its own name, so that whoever kills every process called worker spares the supervisors.
  process_.emplace(Command{.arguments = {"/proc/self/exe", std::string(kSupervisorFlag)},
                           .orphan_signal = 0,
                           .link = theirs.get()});
}

void Supervisor::start(const std::filesystem::path& attempt_folder, const wire::CommandT& command) {
  program_ = 0;
  send_frame(link_.get(), bytes_of(attempt_folder.native()));
  send_frame(link_.get(), encode(command));
}

void Supervisor::stop() { send_frame(link_.get(), {}); }

std::optional<wire::ReportT> Supervisor::wait_for(Duration limit) {
  pollfd link = {link_.get(), POLLIN, 0};
  while (poll(&link, 1, static_cast<int>(limit / std::chrono::milliseconds(1))) > 0) {
    const std::optional<Bytes> message = receive_frame(link_.get());
    if (message && message->size() == sizeof program_) {
      std::memcpy(&program_, message->data(), sizeof program_);
      continue;
    }
    if (message) return decode<wire::ReportT>(*message);
    if (program_ > 0) kill(-program_, SIGKILL);
    wire::ReportT lost;
    lost.ending = wire::CommandEnding::lost;
    lost.exit_status = kExitFailed;
    lost.error = fmt::format(
        "lost its supervisor, which {}",
        describe_ending(process_->wait_until(Clock::now() + std::chrono::seconds(5)).value_or(0)));
    return lost;
  }
  return std::nullopt;
}

void keep_commands() {
  prctl(PR_SET_NAME, "rollq-supervise");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const Descriptor signals = supervisor_signals();
  while (const std::optional<Bytes> folder = receive_frame(STDIN_FILENO)) {
    // A stop that crossed its command's end.
    if (folder->empty()) continue;
    const std::optional<Bytes> command = receive_frame(STDIN_FILENO);
    if (!command) return;
    bool has_worker = true;
    const wire::ReportT ending = keep_program(
        decode<wire::CommandT>(*command), text_of(*folder),
        {.signals = signals.get(),
         .worker = STDIN_FILENO,
         .started =
             [](pid_t id) {
               send_frame(STDIN_FILENO, {reinterpret_cast<const std::uint8_t*>(&id), sizeof id});
             },
         .hear_worker = [&] { return has_worker = receive_frame(STDIN_FILENO).has_value(); }});
    if (!has_worker) return remove_folder(text_of(*folder));
    send_frame(STDIN_FILENO, encode(ending));
  }
}

}  // namespace rollq
