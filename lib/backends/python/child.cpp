#include "lib/backends/python/child.h"

#include <fmt/format.h>

#include <utility>

#include "lib/backends/python/interpreter.h"
#include "lib/core/error.h"

namespace rollq::python {
namespace {

// What passes over the socket, once the rest is in the shared memory.
constexpr char kCallOrder = 'c';
constexpr char kActOrder = 'a';
constexpr char kDoneAnswer = 'd';

/// torch.compile may take minutes in a first call.
constexpr double kLongestTaskCall = 600;
constexpr const char* kLimitsName = "the most that a worker waits for a module";

struct Children {
  std::mutex mutex;
  std::vector<std::shared_ptr<Child>> all;
};

Children& children() {
  static Children of_process;
  return of_process;
}

const std::string& program_for_task() {
  const TaskScope* task = TaskScope::current();
  return task == nullptr || task->program().empty() ? interpreter().program : task->program();
}

const Pulse& pulse_of_task() {
  static const Pulse none;
  return TaskScope::current() == nullptr ? none : TaskScope::current()->pulse();
}

/// A learner's update may take any time.
HostLimit limit_for_task(bool is_long) {
  const double seconds = TaskScope::current() == nullptr ? 0 : kLongestTaskCall;
  return {.seconds = seconds, .key = kLimitsName, .is_long = is_long};
}

HostPlan plan_for(const std::string& program, const Column& files) {
  return {.source = std::make_shared<const Bytes>(files.bytes().begin(), files.bytes().end()),
          .options = {.python = program, .foreground = interpreter().foreground},
          .runs_modules = true};
}

[[noreturn]] void throw_fault(const HostLost& lost) {
  throw EnvFault(fmt::format("the job's Python code: {}", lost.what()), !lost.hung());
}

}  // namespace

void end_unused_children() {
  // They end outside the lock.
  std::vector<std::shared_ptr<Child>> unused;
  const std::lock_guard lock(children().mutex);
  for (std::shared_ptr<Child>& child : children().all) {
    if (child.use_count() == 1 || child->is_lost()) unused.push_back(std::move(child));
  }
  std::erase(children().all, nullptr);
}

Child::Lease Child::idle_or_new(const Column& files) {
  {
    const std::lock_guard lock(children().mutex);
    std::erase_if(children().all, [](const auto& child) { return child->is_lost(); });
    for (const std::shared_ptr<Child>& child : children().all) {
      if (!child->suits_task() || child->files_ != files) continue;
      if (std::unique_lock own(child->mutex_, std::try_to_lock); own)
        return {child, std::move(own)};
    }
  }
  const auto child = std::make_shared<Child>(program_for_task(), files);
  Lease lease{child, std::unique_lock(child->mutex_)};
  const std::lock_guard lock(children().mutex);
  children().all.push_back(child);
  return lease;
}

std::string Child::arithmetic(const Column& files) {
  {
    const std::lock_guard lock(children().mutex);
    for (const std::shared_ptr<Child>& child : children().all) {
      if (child->suits_task()) return child->arithmetic_;
    }
  }
  return idle_or_new(files)->arithmetic_;
}

Child::Child(std::string program, Column files)
    : program_(std::move(program)),
      files_(std::move(files)),
      process_(plan_for(program_, files_), pulse_of_task()) {
  try {
    process_.pass("m", {memory_.descriptor(), memory_.descriptor()}, limit_for_task(true),
                  pulse_of_task(), wire::HostCall::open);
  } catch (const HostLost& lost) {
    throw_fault(lost);
  }
  arithmetic_ = call({Message{Json{{"method", "arithmetic"}}}}).values.at("arithmetic");
}

bool Child::suits_task() const { return program_ == program_for_task(); }

void Child::order(char what) {
  if (is_lost_) throw EnvFault("the process of the job's Python code has ended", true);
  char answer = 0;
  try {
    answer = process_.ring(what, what == kActOrder ? "forward" : "a call",
                           limit_for_task(what != kActOrder), pulse_of_task());
  } catch (const HostLost& lost) {
    is_lost_ = true;
    throw_fault(lost);
  } catch (...) {
    is_lost_ = true;
    process_.hang_up();
    throw;
  }
  if (answer == kDoneAnswer) return;
  throw InputError(process_.with_own_paths(memory_.read().values.at("error")));
}

Message Child::call(std::vector<Message> calls) {
  {
    const std::lock_guard lock(closed_mutex_);
    for (const std::uint64_t object : std::exchange(closed_, {})) {
      calls.insert(calls.begin(), Message{Json{{"method", "close"}, {"object", object}}});
    }
  }
  memory_.write(calls);
  order(kCallOrder);
  return memory_.read();
}

void Child::act() { order(kActOrder); }

void Child::close(std::uint64_t object) {
  const std::lock_guard lock(closed_mutex_);
  closed_.push_back(object);
}

RemoteObject::RemoteObject(const Child::Lease& lease, Json values)
    : child_(lease.child), threads_(values.at("threads")) {
  static std::atomic<std::uint64_t> objects = 0;
  id_ = ++objects;
  defer("open", {std::move(values)});
  flush();
}

void RemoteObject::defer(const char* method, Message message) {
  message.values["method"] = method;
  message.values["object"] = id_;
  message.values["threads"] = threads_;
  deferred_.push_back(std::move(message));
  ++calls_;
}

Message RemoteObject::call(const char* method, Message message) {
  defer(method, std::move(message));
  const std::lock_guard lock(child_->mutex());
  return flush();
}

Message RemoteObject::flush() {
  return deferred_.empty() ? Message() : child_->call(std::exchange(deferred_, {}));
}

}  // namespace rollq::python
