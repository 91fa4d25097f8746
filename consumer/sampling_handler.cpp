#include "consumer/sampling_handler.h"

#include <cstdlib>

#include "lib/backends/backend.h"
#include "lib/backends/python/interpreter.h"
#include "lib/broker/placement.h"
#include "lib/core/error.h"
#include "lib/core/memory.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/env/environment.h"

namespace rollq {
namespace {

/// A worker serves a queue that asks for exec only if it may run users' code.
void require_leave_to_host(const wire::EnvironmentT* env, const TaskContext& context) {
  if (env == nullptr) throw FormatError("the request names no environment");
  if (env->kind == wire::EnvKind::builtin) return;
  if (holds(context.requirements().capabilities, capability::kExec)) return;
  throw FormatError("damaged task: its environment is a user's code, and it does not ask for exec");
}

EnvContext env_context_of(const wire::TaskT& task, TaskContext& context) {
  const auto fetch = [&task, &context](const wire::BlobRefT& wanted) {
    // The task's own reference may carry the content.
    for (const auto& blob : task.blobs) {
      if (blob->hash == wanted.hash) return context.fetch(*blob);
    }
    throw FormatError("damaged task: its environment's files are not among its blobs");
  };
  return {fetch, [&context](bool is_long) { context.pause(is_long); }, task.job};
}

bool uses_double_buffering(const TaskContext& context) {
  static const char* const wanted = std::getenv("ROLLQ_HALVES");
  return wanted == nullptr ? context.gpu() >= 0 : std::string_view(wanted) != "0";
}

}  // namespace

template <class Request, class Work>
Bytes SamplingHandler::with_policies(const wire::TaskT& task, const Request& request,
                                     TaskContext& context, const EnvContext& env_context,
                                     const Work& work) {
  require_leave_to_host(request.env.get(), context);
  const python::TaskScope scope(request.env->python, env_context.pulse);
  auto borrowed = policies_.borrow(task, policies_in(request.policy_mapping.get()), context);
  std::vector<LoadedPolicy> loaded;
  loaded.reserve(borrowed.size());
  Platform platform;
  for (const auto& one : borrowed) {
    const BackendChoice choice{one.backend, one.gpu};
    platform[uses_torch(choice, one.policy->model) ? "inference in LibTorch" : "inference"] =
        arithmetic_of(choice, one.policy->model, ModelRole::acting);
    loaded.push_back({one.policy.get(), one.actor.get()});
  }
  const auto trainer_of = [&](std::size_t place) -> Trainer& {
    PolicyCache::Borrowed& one = borrowed.at(place);
    context.pause(/*is_sign=*/true);
    // One thread, since the task's cores may be others' by the time that the trainer is used again.
    if (!one.trainer) one.trainer = make_trainer(one.policy->model, {one.backend, one.gpu, 1});
    return *one.trainer;
  };
  Bytes result =
      work(SamplingTools{loaded, [&] { context.progress(); }, &factory_, env_context, trainer_of,
                         uses_double_buffering(context), [] { return device_use().seconds; },
                         std::bind_front(&TaskContext::rebuilt, &context), platform});
  policies_.give_back(std::move(borrowed));
  return result;
}

Bytes SamplingHandler::run(const wire::TaskT& task, TaskContext& context) {
  const auto with_retries = [&] {
    return retries_.run(env_context_of(task, context), [&](const EnvContext& env_context) {
      return attempt(task, context, env_context);
    });
  };
  const auto free_memory = [this] {
    policies_.clear();
    python::end_unused_children();
  };
  try {
    return gate_.run(
        {context.gpu(), with_retries, [&] { context.pause(/*is_sign=*/true); }, free_memory});
  } catch (const Error& error) {
    if (task.kind != capability::kRollout || !is_out_of_gpu_memory(error)) throw;
    throw OutOfMemory(explain(
        error,
        fmt::format("a model that acts for {}; raise rollout.lanes, or make the model smaller",
                    counted(decode<wire::RolloutT>(task.payload).envs, "environment"))));
  }
}

Bytes SamplingHandler::attempt(const wire::TaskT& task, TaskContext& context,
                               const EnvContext& env_context) {
  if (task.kind == capability::kDescribe) {
    const auto request = decode<wire::DescriptionT>(task.payload);
    require_leave_to_host(request.env.get(), context);
    const auto trial = request.repeats_episodes ? std::optional(kTrialBeforeJob) : std::nullopt;
    return encode_spec(factory_.describe_for_job(*request.env, request.seed, env_context, trial));
  }
  if (task.kind == capability::kEvaluation) {
    const auto request = decode<wire::EvaluationT>(task.payload);
    return with_policies(task, request, context, env_context, [&](const SamplingTools& tools) {
      return encode(run_evaluation(request, tools));
    });
  }
  const auto request = decode<wire::RolloutT>(task.payload);
  return with_policies(task, request, context, env_context, [&](const SamplingTools& tools) {
    return request.pinned ? pinned_.run(task.results, request, tools)
                          : encode(run_rollout(request, tools));
  });
}

void SamplingHandler::keep_jobs(const std::set<std::string>& jobs) {
  factory_.keep_only(jobs);
  retries_.keep_only(jobs);
  python::end_unused_children();
}

void SamplingHandler::rest() {
  gate_.reset();
  policies_.clear();
  python::end_unused_children();
  factory_.keep_only({});
}

}  // namespace rollq
