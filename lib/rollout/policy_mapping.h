// A policy mapping laid over an environment's seats.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/core/random.h"
#include "lib/env/env_group.h"
#include "schema/policy_mapping_generated.h"

namespace rollq {

class PolicyMapping {
 public:
  /// With no policy mapping, one policy plays every seat and trains. Throws InputError if an agent
  /// has no policy, the policy mapping names an agent that there is not, or one policy meets
  /// different spaces.
  PolicyMapping(const wire::PolicyMappingT* policy_mapping, const EnvSpec& spec);

  const std::vector<wire::PlayerT>& players() const { return players_; }
  bool may_play(std::size_t player, std::size_t seat) const;

  /// The first that `policy` may play, if any.
  std::optional<std::size_t> seat_of(const std::string& policy) const;

  /// Sets one episode's player for each seat.
  void draw(RandomStream random, std::span<std::int32_t> players) const;

  /// Throws InputError unless the agents of each policy that trains declare the same actions.
  void require_recordable(const EnvSpec& spec) const;

 private:
  /// For each policy that may be drawn, its players.
  using Options = std::vector<std::vector<std::int32_t>>;

  Options options_of(const wire::AgentPoliciesT& entry) const;
  void add_agent_mapping(const wire::AgentMappingT& agent_mapping, const EnvSpec& spec);
  void require_same_spaces(const EnvSpec& spec) const;

  std::vector<wire::PlayerT> players_;
  /// For each agent mapping, those of each seat.
  std::vector<std::vector<Options>> agent_mappings_;
};

}  // namespace rollq
