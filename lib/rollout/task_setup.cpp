#include "lib/rollout/task_setup.h"

#include <fmt/format.h>

#include "lib/env/registry.h"

namespace rollq {

void require_range(std::string_view field, std::int64_t value, std::int64_t low,
                   std::int64_t high) {
  if (value >= low && value <= high) return;
  throw FormatError(
      fmt::format("the request's {} is {}, and must be from {} to {}", field, value, low, high));
}

std::unique_ptr<EnvGroup> group_for(const wire::EnvironmentT& env, const LanePlace& place,
                                    const SamplingTools& tools, std::size_t second_half) {
  if (env.kind != wire::EnvKind::builtin) {
    return tools.factory->make(env, {place.seed, place.first_env, place.envs, second_half},
                               tools.context);
  }
  try {
    return make_env_group({env.id, env.params.empty() ? "{}" : env.params}, place.envs);
  } catch (const InputError& error) {
    throw FormatError(error.what());
  }
}

Normalizers normalizers_of_task(const PolicyMapping& mapping,
                                std::span<const LoadedPolicy> policies) {
  const Normalizers* best = nullptr;
  int best_rank = -1;
  for (const wire::PlayerT& player : mapping.players()) {
    if (player.blob < 0 || policies[player.blob].policy->normalizers.empty()) continue;
    const int rank = (mapping.seat_of(player.policy) ? 2 : 0) + (player.trains ? 1 : 0);
    if (rank <= best_rank) continue;
    best_rank = rank;
    best = &policies[player.blob].policy->normalizers;
  }
  return best == nullptr ? Normalizers() : *best;
}

std::size_t policies_in(const wire::PolicyMappingT* policy_mapping) {
  if (policy_mapping == nullptr) return 1;
  std::int64_t count = 0;
  for (const auto& player : policy_mapping->players)
    count = std::max(count, player->blob + std::int64_t{1});
  return static_cast<std::size_t>(count);
}

}  // namespace rollq
