#include "lib/rollout/policy_mapping.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "lib/model/policy.h"

namespace rollq {
namespace {

const std::string kOtherAgents = "*";

std::string describe_seat(const Seat& seat) {
  return fmt::format("'{}' sees {}{} and acts in {}{}", seat.agent, seat.observation.describe(),
                     seat.frame_stack > 1 ? fmt::format(" × {}", seat.frame_stack) : "",
                     seat.action.describe(), seat.masked ? ", with a mask" : "");
}

template <class T>
const T& drawn_from(const std::vector<T>& items, RandomStream& random) {
  return items[random.below(static_cast<std::uint32_t>(items.size()))];
}

}  // namespace

PolicyMapping::PolicyMapping(const wire::PolicyMappingT* policy_mapping, const EnvSpec& spec) {
  if (policy_mapping == nullptr) {
    wire::PlayerT& player = players_.emplace_back();
    player.policy = kDefaultPolicy;
    player.blob = 0;
    player.trains = true;
    agent_mappings_.emplace_back(spec.seats.size(), Options{{0}});
  } else {
    for (const auto& player : policy_mapping->players) players_.push_back(*player);
    for (const auto& agent_mapping : policy_mapping->agent_mappings)
      add_agent_mapping(*agent_mapping, spec);
    if (agent_mappings_.empty()) throw FormatError("the policy mapping has no agent mapping");
  }
  require_same_spaces(spec);
}

PolicyMapping::Options PolicyMapping::options_of(const wire::AgentPoliciesT& entry) const {
  Options options;
  for (const std::string& policy : entry.policies) {
    std::vector<std::int32_t>& versions = options.emplace_back();
    for (std::int32_t player = 0; player < std::ssize(players_); ++player) {
      if (players_[player].policy == policy && !players_[player].vacant) versions.push_back(player);
    }
    if (versions.empty())
      throw FormatError(fmt::format("the policy mapping has no '{:.80}'", policy));
  }
  if (options.empty()) throw FormatError("the policy mapping gives an agent no policy");
  return options;
}

void PolicyMapping::add_agent_mapping(const wire::AgentMappingT& agent_mapping,
                                      const EnvSpec& spec) {
  std::vector<std::string> agents(spec.seats.size());
  std::ranges::transform(spec.seats, agents.begin(), &Seat::agent);
  std::map<std::string, Options> named;
  for (const auto& entry : agent_mapping.agents) {
    if (entry->agent != kOtherAgents && !holds(agents, entry->agent)) {
      throw InputError(fmt::format("a policy is given to the agent '{:.80}', which {} lacks; {}",
                                   entry->agent, spec.id, suggest(entry->agent, agents)));
    }
    named[entry->agent] = options_of(*entry);
  }
  std::vector<Options>& seats = agent_mappings_.emplace_back();
  for (const std::string& agent : agents) {
    const auto found = named.find(named.contains(agent) ? agent : kOtherAgents);
    if (found == named.end()) {
      throw InputError(fmt::format(
          R"(no policy plays the agent '{}' of {}; name it in [agents], or add "*" = "POLICY" )"
          "there for all that are not named",
          agent, spec.id));
    }
    seats.push_back(found->second);
  }
}

void PolicyMapping::require_same_spaces(const EnvSpec& spec) const {
  for (std::size_t player = 0; player < players_.size(); ++player) {
    // A player without weights takes any spaces.
    if (players_[player].blob < 0) continue;
    const Seat* first = nullptr;
    for (std::size_t place = 0; place < spec.seats.size(); ++place) {
      if (!may_play(player, place)) continue;
      if (first == nullptr) first = &spec.seats[place];
      if (first->has_rows_of(spec.seats[place])) continue;
      throw InputError(fmt::format(
          "the policy '{}' cannot play both of these agents: {}, but {}. Give each a policy of its "
          "own, with [policies.NAME] and [agents]",
          players_[player].policy, describe_seat(*first), describe_seat(spec.seats[place])));
    }
  }
}

void PolicyMapping::require_recordable(const EnvSpec& spec) const {
  for (std::size_t player = 0; player < players_.size(); ++player) {
    const Seat* first = nullptr;
    for (std::size_t place = 0; place < spec.seats.size() && players_[player].trains; ++place) {
      if (!may_play(player, place)) continue;
      if (first == nullptr) first = &spec.seats[place];
      const Space ours = first->spaces().action;
      const Space theirs = spec.seats[place].spaces().action;
      if (same_structure(ours, theirs)) continue;
      throw InputError(fmt::format(
          "the samples of the policy '{}' cannot be recorded in one form, since '{}' acts in {} "
          "and '{}' in {}. Give each a policy of its own, with [policies.NAME] and [agents]",
          players_[player].policy, first->agent, ours.describe(), spec.seats[place].agent,
          theirs.describe()));
    }
  }
}

bool PolicyMapping::may_play(std::size_t player, std::size_t seat) const {
  return std::ranges::any_of(agent_mappings_, [&](const std::vector<Options>& seats) {
    return std::ranges::any_of(seats[seat], [&](const std::vector<std::int32_t>& versions) {
      return holds(versions, static_cast<std::int32_t>(player));
    });
  });
}

std::optional<std::size_t> PolicyMapping::seat_of(const std::string& policy) const {
  for (std::size_t seat = 0; seat < agent_mappings_.front().size(); ++seat) {
    for (std::size_t player = 0; player < players_.size(); ++player) {
      if (players_[player].policy == policy && may_play(player, seat)) return seat;
    }
  }
  return std::nullopt;
}

void PolicyMapping::draw(RandomStream random, std::span<std::int32_t> players) const {
  const std::vector<Options>& seats = drawn_from(agent_mappings_, random);
  for (std::size_t seat = 0; seat < seats.size(); ++seat) {
    players[seat] = drawn_from(drawn_from(seats[seat], random), random);
  }
}

}  // namespace rollq
