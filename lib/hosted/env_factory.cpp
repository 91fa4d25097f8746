#include "lib/hosted/env_factory.h"

#include "lib/core/text.h"
#include "lib/env/registry.h"
#include "lib/hosted/first_normalizers.h"
#include "lib/hosted/host_pool.h"
#include "lib/hosted/hosted_group.h"

namespace rollq {
namespace {

/// Answers one question of an evaluation function.
wire::HostRequestT decide(const wire::HostReplyT& question, const CallablePolicy& policy,
                          const Seat& seat) {
  Shape shape = seat.observation.column_shape(1);
  shape[1] *= seat.frame_stack;
  Column observation(seat.observation.dtype, shape);
  if (question.observations.size() != observation.bytes().size() ||
      question.masks.size() != (seat.masked ? seat.action.mask_size() : 0) ||
      question.memory.size() != policy.memory) {
    throw Error(fmt::format("its host's question does not fit policy '{}'", policy.name));
  }
  std::ranges::copy(question.observations, observation.bytes().begin());
  if (seat.masked && !std::ranges::any_of(question.masks, std::identity())) {
    throw Error(
        fmt::format("policy '{}' was given an action_mask that allows no action", policy.name));
  }
  wire::HostRequestT answer;
  answer.call = wire::HostCall::acted;
  answer.memory = question.memory;
  Column action(seat.action.dtype, seat.action.column_shape(1));
  policy.act({observation, question.masks, answer.memory, question.greedy, action});
  if (action.dtype() == DType::i32) {
    answer.actions = {static_cast<float>(action.as<std::int32_t>().front())};
  } else {
    answer.actions.assign(action.as<float>().begin(), action.as<float>().end());
  }
  return answer;
}

wire::HostRequestT evaluate_request(const FunctionRequest& function) {
  wire::HostRequestT request;
  request.call = wire::HostCall::evaluate;
  request.seeds = {function.seed};
  request.episodes = function.episodes;
  request.greedy = function.greedy;
  for (const CallablePolicy& policy : function.policies) {
    auto& sent = request.policies.emplace_back(std::make_unique<wire::HostPolicyT>());
    sent->name = policy.name;
    sent->seat = static_cast<int>(policy.seat);
    sent->memory = static_cast<int>(policy.memory);
  }
  return request;
}

Metrics serve_function(HostSet& hosts, const FunctionRequest& function) {
  for (wire::HostRequestT request = evaluate_request(function);;) {
    wire::HostReplyT reply;
    hosts.ask(hosts.shards().front(), std::move(request)).UnPackTo(&reply);
    const auto asked = static_cast<std::size_t>(reply.policy);
    if (asked >= function.policies.size()) {
      Metrics metrics;
      for (std::size_t at = 0; at < reply.metric_names.size(); ++at) {
        metrics[reply.metric_names[at]] = reply.metric_values.at(at);
      }
      return metrics;
    }
    const CallablePolicy& policy = function.policies[asked];
    request = decide(reply, policy, hosts.spec().seats.at(policy.seat));
  }
}

void freeze_normalizers(EnvGroup& group) {
  Normalizers fixed = group.spec().normalizers;
  for (Normalizer& one : fixed) one.moments.add(std::vector<float>(one.moments.width()));
  group.set_normalizers(fixed);
}

}  // namespace

EnvFactory::EnvFactory(HostingOptions options)
    : pool_(std::make_unique<HostPool>(std::move(options))) {}

EnvFactory::~EnvFactory() = default;

std::unique_ptr<EnvGroup> EnvFactory::make(const wire::EnvironmentT& env, const GroupPlace& place,
                                           const EnvContext& context) {
  if (env.kind == wire::EnvKind::builtin) {
    return make_env_group({env.id, env.params.empty() ? "{}" : env.params}, place.envs);
  }
  return std::make_unique<HostedGroup>(pool_->take(env, place, context),
                                       std::bind_front(&HostPool::give_back, pool_.get()));
}

void EnvFactory::renew(EnvGroup& group, const EnvContext& context) {
  dynamic_cast<HostedGroup&>(group).hosts().set_context(context);
}

double EnvFactory::take_cpu_seconds(EnvGroup& group) {
  double sum = 0;
  for (const Shard& shard : dynamic_cast<HostedGroup&>(group).hosts().shards()) {
    if (shard.host) sum += shard.host->take_cpu_seconds();
  }
  return sum;
}

std::unique_ptr<EnvGroup> EnvFactory::checked_group(const wire::EnvironmentT& env,
                                                    std::uint64_t seed, const EnvContext& context) {
  if (env.kind == wire::EnvKind::builtin) return make(env, {seed, 0, 1}, context);
  auto group = std::make_unique<HostedGroup>(pool_->take(env, {seed, 0, 1}, context), nullptr);
  if (env.save_state) {
    HostedGroup copy(pool_->take(env, {seed, 1, 1}, context), nullptr);
    // A state holds no statistics, so the two must be frozen at the same ones.
    freeze_normalizers(*group);
    freeze_normalizers(copy);
    check_saved_state(*group, copy, seed);
  }
  return group;
}

EnvSpec EnvFactory::describe(const wire::EnvironmentT& env, std::uint64_t seed,
                             const EnvContext& context) {
  return checked_group(env, seed, context)->spec();
}

EnvSpec EnvFactory::describe_for_job(const wire::EnvironmentT& env, std::uint64_t seed,
                                     const EnvContext& context,
                                     const std::optional<RepeatTrial>& trial) {
  const std::unique_ptr<EnvGroup> group = checked_group(env, seed, context);
  EnvSpec spec = group->spec();
  if (!spec.normalizers.empty()) spec.normalizers = first_normalizers(*group, seed);
  if (!trial || env.kind == wire::EnvKind::builtin) return spec;
  EnvContext strict = context;
  strict.survives_faults = false;
  renew(*group, strict);
  freeze_normalizers(*group);
  try {
    HostedGroup other(pool_->take(env, {seed, 0, 1}, strict), nullptr);
    freeze_normalizers(other);
    spec.irreproducible = find_unrepeatable_episode(*group, other, seed, *trial);
  } catch (const UnavailableError&) {
    throw;
  } catch (const Error& error) {
    // A rollout that meets the same fault knows what to do about it.
    say("cannot tell whether its episodes repeat: {}", first_and_last_line(error.what()));
  }
  return spec;
}

Metrics EnvFactory::evaluate(const wire::EnvironmentT& env, const FunctionRequest& request,
                             const EnvContext& context) {
  const std::unique_ptr<HostSet> hosts = pool_->take(env, {request.seed, 0, 1}, context);
  hosts->set_normalizers(request.normalizers);
  return naming_env(env.function, [&] { return serve_function(*hosts, request); });
}

void EnvFactory::keep_only(const std::set<std::string>& jobs) { pool_->keep_only(jobs); }

}  // namespace rollq
