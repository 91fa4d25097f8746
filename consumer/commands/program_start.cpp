#include "consumer/commands/program_start.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "lib/core/process.h"
#include "lib/core/program.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

std::string first_line_of(const std::string& file) {
  std::array<char, 256> start{};
  std::ifstream(file).get(start.data(), start.size());
  return start.data();
}

/// `error` is what execv said of `path`.
NotStarted refusal_of(const std::string& path, int error) {
  const std::string start = first_line_of(path);
  if (error == ENOENT && access(path.c_str(), F_OK) != 0) {
    return {fmt::format("there is no {} there; a program travels to the worker only if it is given "
                        "by a relative path, such as ./sim",
                        path),
            kNotFound};
  }
  if (error == ENOENT && start.starts_with("#!")) {
    return {
        start.ends_with('\r')
            ? "its first line ends as on Windows; save the script with Unix line ends"
            : fmt::format("its interpreter is missing there ({}); install it on the worker", start),
        kNotFound};
  }
  if (error == ENOENT || error == ENOEXEC) {
    return {error == ENOENT ? "the loader that it names is missing there; build it for that system"
                            : "it is not a program for that kind of machine; build it for that one",
            kNotExecutable};
  }
  if (error == EACCES) {
    return {fmt::format("{} may not be run; give it the mode with chmod +x, and the worker a "
                        "TMPDIR that allows programs",
                        path),
            kNotExecutable};
  }
  return {std::strerror(error), kNotExecutable};
}

/// In the child. Returns only to say why it could not.
NotStarted become_program(wire::CommandT command) {
  if (chdir(command.folder.c_str()) != 0) {
    return {fmt::format("that folder cannot be entered: {}", std::strerror(errno)), kNotFound};
  }
  for (std::string& variable : command.variables) putenv(variable.data());
  std::vector<char*> arguments;
  arguments.reserve(command.arguments.size() + 1);
  for (std::string& argument : command.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  std::string path = command.arguments.front();
  if (!holds(path, '/')) {
    const auto found = find_program(path, {});
    if (!found) {
      return {fmt::format("it is not on the worker's PATH ({}); install it there, or to send a "
                          "program from your own folder, write ./{}",
                          environment_variable("PATH"), path),
              kNotFound};
    }
    path = *found;
  }
  // A process that the worker forked while it wrote the file holds that open for a moment.
  for (int tries = 0; execv(path.c_str(), arguments.data()) != 0 && errno == ETXTBSY && tries < 500;
       ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const int error = errno;
  // As a shell does, this one takes a file of text without #! for a script.
  if (error == ENOEXEC && !first_line_of(path).starts_with("\177ELF")) {
    execvp(path.c_str(), arguments.data());
  }
  return refusal_of(path, error);
}

}  // namespace

pid_t start_program(const wire::CommandT& command, int output, int errors, const CoreClaim* cores) {
  std::array<int, 2> ends = {-1, -1};
  const pid_t id = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  const Descriptor reasons(ends[0]);
  if (id == 0) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int signal : {SIGPIPE, SIGXFSZ, SIGTTOU}) std::signal(signal, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (cores != nullptr) cores->confine_this_thread();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    const NotStarted failure = become_program(command);
    write_all(ends[1], bytes_of(shortened(failure.what(), 2000)));
    _exit(failure.exit_status);
  }
  if (id < 0) throw NotStarted(std::strerror(errno), kNotExecutable);
  close(ends[1]);
  std::array<char, 4096> reason{};
  if (read(reasons.get(), reason.data(), reason.size() - 1) <= 0) return id;
  int status = 0;
  waitpid(id, &status, 0);
  throw NotStarted(reason.data(), WEXITSTATUS(status));
}

}  // namespace rollq
