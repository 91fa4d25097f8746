// What rollouts and evaluations both do before they play: check the request, and make environments.
#pragma once

#include "lib/job/seat_model.h"
#include "lib/rollout/sampler.h"

namespace rollq {

/// Throws FormatError, naming that field of the request.
void require_range(std::string_view field, std::int64_t value, std::int64_t low, std::int64_t high);

std::unique_ptr<EnvGroup> group_for(const wire::EnvironmentT& env, const LanePlace& place,
                                    const SamplingTools& tools, std::size_t second_half = 0);

template <class Request>
bool is_hosted_request(const Request& request, const SamplingTools& tools) {
  if (request.env == nullptr) throw FormatError("the request names no environment");
  if (tools.policies.size() < policies_in(request.policy_mapping.get())) {
    throw FormatError("the task lacks a policy that its request names");
  }
  const bool hosted = request.env->kind != wire::EnvKind::builtin;
  if (hosted && tools.factory == nullptr) throw Error("hosted environments cannot be run here");
  return hosted;
}

/// Whether Lane can do the work, which is the same for every task of a job.
template <class Request>
bool is_plain(const Request& request, const EnvSpec& spec, const SamplingTools& tools) {
  if (request.env->kind != wire::EnvKind::builtin || request.policy_mapping ||
      spec.seats.size() != 1) {
    return false;
  }
  const Seat& seat = spec.seats.front();
  const ModelSpec& model = tools.policies.front().policy->model;
  require_fit(model, seat, spec.id);
  require_normalizers(tools.policies.front().policy->normalizers, spec.normalizers);
  return !seat.masked && !model.input().bytes && model.heads.size() == 1 &&
         model.memory_size() == 0;
}

}  // namespace rollq
