// Which Python runs users' modules, losses and algorithms.
#pragma once

#include <functional>
#include <string>

namespace rollq::python {

struct InterpreterOptions {
  /// Empty for python3 on PATH.
  std::string program;
  /// Its children share this process's input and output, so that print and breakpoint work.
  bool foreground = false;
};

/// For the whole process. Change it before other threads start.
InterpreterOptions& interpreter();

/// Takes a job's `env.python` for the whole process, if this machine has that program. It may be a
/// path that only the job's workers have.
void prefer_program(const std::string& program);

/// Whether that interpreter has PyTorch and Gymnasium. It imports neither.
bool has_pytorch();

/// What the calling thread's task asks of Python, for as long as this lasts.
class TaskScope {
 public:
  /// `program` is empty for the process's own. `pulse` is as in EnvContext.
  TaskScope(std::string program, std::function<void(bool is_long)> pulse);
  TaskScope(const TaskScope&) = delete;
  TaskScope& operator=(const TaskScope&) = delete;
  ~TaskScope();

  /// Null outside any.
  static const TaskScope* current();

  const std::string& program() const { return program_; }
  const std::function<void(bool is_long)>& pulse() const { return pulse_; }

 private:
  std::string program_;
  std::function<void(bool is_long)> pulse_;
};

/// Ends the children that hold no model.
void end_unused_children();

}  // namespace rollq::python
