#include "lib/hosted/host_pool.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "lib/core/hash.h"
#include "lib/core/wire.h"
#include "lib/hosted/host_template.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxIdleGroups = 32;
constexpr auto kLongestIdle = std::chrono::minutes(5);
/// A job has no tasks between its description and its first batch.
constexpr auto kTemplateLingers = std::chrono::seconds(3);
constexpr double kMinSecondsToClose = 1;

/// The result is the same for environments that differ in their parameters alone.
Bytes likeness_of(const wire::EnvironmentT& env) {
  wire::HostRequestT request;
  request.env = boxed(env);
  request.env->params.clear();
  return encode(std::move(request));
}

}  // namespace

HostPool::~HostPool() {
  keep_only({});
  for (auto& [key, one] : templates_) close(std::move(one.shared));
}

std::unique_ptr<HostSet> HostPool::take(const wire::EnvironmentT& env, const GroupPlace& place,
                                        const EnvContext& context) {
  HostPlan plan = plan_for(env, context);
  std::unique_ptr<HostSet> hosts = take_idle(plan, place);
  if (!hosts) {
    hosts = std::make_unique<HostSet>(std::move(plan), place);
  } else if (hosts->plan().env.params != plan.env.params) {
    hosts->reopen_with(plan.env.params);
  }
  hosts->set_context(context);
  naming_env(env.id, [&] { hosts->each([](const Shard&) {}); });
  return hosts;
}

HostPlan HostPool::plan_for(const wire::EnvironmentT& env, const EnvContext& context) {
  if (env.kind > wire::EnvKind::MAX) {
    throw FormatError("this kind of environment is newer than this worker; upgrade rollq here");
  }
  HostPlan plan{env, env.source ? source_of(*env.source, context) : nullptr, options_};
  plan.env.source.reset();
  plan.seconds_to_close = std::max(env.timeout_seconds, kMinSecondsToClose);
  if (plan.env.params.empty()) plan.env.params = "{}";
  if (options_.foreground && isatty(STDIN_FILENO) == 1) {
    plan.env.timeout_seconds = plan.env.start_timeout_seconds = 0;
  }
  if (plan.is_python() && !options_.foreground) plan.forks_from = template_for(plan, context.job);
  return plan;
}

std::shared_ptr<HostTemplate> HostPool::template_for(const HostPlan& plan, const std::string& job) {
  const wire::EnvironmentT& env = plan.env;
  const std::string key =
      fmt::format("{} {} {} {} {}", fmt::ptr(plan.source.get()), wire::EnumNameEnvKind(env.kind),
                  env.id, env.python, env.requirements);
  const std::lock_guard lock(mutex_);
  Template& one = templates_[key];
  one = {one.shared ? one.shared : std::make_shared<HostTemplate>(), plan.source, job,
         Clock::now()};
  return one.shared;
}

std::shared_ptr<const Bytes> HostPool::source_of(const wire::BlobRefT& blob,
                                                 const EnvContext& context) {
  std::unique_lock lock(mutex_);
  std::erase_if(sources_, [](const auto& entry) { return entry.second.expired(); });
  if (auto known = sources_[blob.hash].lock()) return known;
  lock.unlock();
  const bool is_here = !blob.content.empty() || !context.fetch;
  auto source = std::make_shared<const Bytes>(is_here ? blob.content : context.fetch(blob));
  if (content_hash(*source) != blob.hash) {
    throw FormatError("damaged task: its environment's files do not have their hash");
  }
  lock.lock();
  // Plans are compared by this pointer, so another thread's copy must win.
  if (auto known = sources_[blob.hash].lock()) return known;
  sources_[blob.hash] = source;
  return source;
}

std::unique_ptr<HostSet> HostPool::take_idle(const HostPlan& plan, const GroupPlace& place) {
  const Bytes likeness = likeness_of(plan.env);
  const std::lock_guard lock(mutex_);
  auto best = idle_.end();
  for (auto idle = idle_.begin(); idle != idle_.end(); ++idle) {
    const HostPlan& theirs = idle->hosts->plan();
    if (idle->hosts->place() != place || theirs.source != plan.source ||
        likeness_of(theirs.env) != likeness ||
        theirs.worker_applies_limit() != plan.worker_applies_limit()) {
      continue;
    }
    if (best == idle_.end() || theirs.env.params == plan.env.params) best = idle;
  }
  if (best == idle_.end()) return nullptr;
  std::unique_ptr<HostSet> hosts = std::move(best->hosts);
  idle_.erase(best);
  return hosts;
}

void HostPool::give_back(std::unique_ptr<HostSet> hosts, bool is_sound) {
  const std::lock_guard lock(mutex_);
  if (!is_sound) return close(std::move(hosts));
  idle_.push_back({std::move(hosts), Clock::now()});
  if (idle_.size() <= kMaxIdleGroups) return;
  close(std::move(idle_.front().hosts));
  idle_.pop_front();
}

void HostPool::keep_only(const std::set<std::string>& jobs) {
  const std::lock_guard lock(mutex_);
  for (Idle& idle : idle_) {
    if (jobs.contains(idle.hosts->job()) && Clock::now() - idle.since < kLongestIdle) continue;
    close(std::move(idle.hosts));
  }
  idle_.remove_if([](const Idle& idle) { return !idle.hosts; });
  for (auto& [key, one] : templates_) {
    if (jobs.contains(one.job) || one.shared.use_count() > 1) one.used = Clock::now();
    if (Clock::now() - one.used > kTemplateLingers) close(std::move(one.shared));
  }
  std::erase_if(templates_, [](const auto& entry) { return !entry.second.shared; });
}

void HostPool::close(std::shared_ptr<void> processes) {
  closing_.remove_if([](const std::future<void>& closed) {
    return closed.wait_for(Duration()) == std::future_status::ready;
  });
  closing_.push_back(
      std::async(std::launch::async, [own = std::move(processes)]() mutable { own.reset(); }));
}

}  // namespace rollq
