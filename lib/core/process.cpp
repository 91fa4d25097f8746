#include "lib/core/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <sstream>
#include <thread>

#include "lib/core/error.h"
#include "lib/core/program.h"

namespace rollq {
namespace {

constexpr int kCannotRun = 127;

std::vector<char*> inherited_variables(std::vector<std::string>& defaults) {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("ROLLQ_SERVER=") || variable.starts_with("ROLLQ_PROFILE=")) continue;
    kept.push_back(*entry);
  }
  for (std::string& variable : defaults) {
    const std::string name = variable.substr(0, variable.find('='));
    if (std::getenv(name.c_str()) == nullptr) kept.push_back(variable.data());
  }
  kept.push_back(nullptr);
  return kept;
}

/// Between fork and exec, where nothing may allocate or lock.
[[noreturn]] void become(const Command& command, char* const* arguments, char* const* variables,
                         int input, pid_t parent) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, command.orphan_signal);
  if (getppid() != parent) _exit(kCannotRun);
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  // Outside the terminal's foreground group, a write to it must not stop the child.
  std::signal(SIGTTOU, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  dup2(command.link < 0 ? input : command.link, STDIN_FILENO);
  if (!command.output.empty()) {
    const int output = open(command.output.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
  }
  closefrom(STDERR_FILENO + 1);
  execve(arguments[0], arguments, variables);
  _exit(kCannotRun);
}

}  // namespace

ChildProcess::ChildProcess(const Command& command) {
  std::vector<std::string> words = command.arguments;
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::vector<std::string> defaults = command.default_variables;
  const std::vector<char*> variables = inherited_variables(defaults);

  const pid_t parent = getpid();
  const int input = memfd_create("input", MFD_CLOEXEC);
  if (access(arguments[0], X_OK) == 0 &&
      pwrite(input, command.input.data(), command.input.size(), 0) == std::ssize(command.input)) {
    id_ = fork();
  }
  if (id_ == 0) become(command, arguments.data(), variables.data(), input, parent);
  const int cause = errno;
  close(input);
  if (id_ < 0) throw Error(fmt::format("cannot start {}: {}", words[0], std::strerror(cause)));
  setpgid(id_, id_);
}

ChildProcess::~ChildProcess() {
  if (ending_) return;
  kill(-id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

std::optional<int> ChildProcess::ended() {
  int status = 0;
  if (!ending_ && waitpid(id_, &status, WNOHANG) == id_) {
    ending_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  return ending_;
}

std::optional<int> ChildProcess::wait_until(Time deadline) {
  while (!ended() && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return ending_;
}

void ChildProcess::send(int signal) {
  if (!ended()) kill(id_, signal);
}

std::string describe_ending(int ending) {
  if (ending >= 0) return fmt::format("exited with status {}", ending);
  return fmt::format("was killed by signal {} ({})", -ending, strsignal(-ending));
}

std::optional<std::filesystem::path> find_program(const std::string& name,
                                                  const std::vector<std::filesystem::path>& also) {
  std::vector<std::filesystem::path> folders;
  std::istringstream path(environment_variable("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) folders.emplace_back(folder);
  folders.insert(folders.end(), also.begin(), also.end());
  for (const std::filesystem::path& folder : folders) {
    std::filesystem::path file = folder / name;
    if (access(file.c_str(), X_OK) == 0 && !std::filesystem::is_directory(file)) return file;
  }
  return std::nullopt;
}

}  // namespace rollq
