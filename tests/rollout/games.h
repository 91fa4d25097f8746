// Environments and an actor whose every number a test can account for.
#pragma once

#include <map>

#include "lib/core/wire.h"
#include "lib/job/seat_model.h"
#include "lib/rollout/sampler.h"

namespace rollq {

/// What one seat did and was paid in one episode.
struct Account {
  int decisions = 0;
  double paid = 0;

  bool operator==(const Account&) const = default;
};

struct Ledger {
  /// By the episode's tag and the seat.
  std::map<std::pair<int, int>, Account> accounts;
  /// The tags of the episodes that ended by the rules, in that order, with their lengths.
  std::vector<std::pair<int, int>> finished;
};

/// In place of the number of the move, in what a truncated seat sees last.
constexpr float kLastSeen = 77;

struct GameRules {
  int seats = 3;
  int shortest = 8;
  int longest = 30;
  /// Otherwise only the last move pays, and pays 1.
  bool pays_each_move = true;
  /// Above 1, a seat sees stacked images of one pixel: the number of the move.
  int frame_stack = 1;
  /// The move, in each episode with an even tag, at which the environment crashes.
  int crash_at = -1;
  int blocked_at = -1;
  /// Whether the first seat is put out by a truncation.
  bool truncates = false;
  /// Whether what follows a move depends on its action.
  bool heeds_actions = false;
  bool resets_some = true;
  /// Whether an episode with an even tag is followed by one that goes on from it.
  bool has_lives = false;
};

/// Seats move in an order that the seed decides, and any move pays any of them. The first seat is
/// out after the fourth move. A seat sees the episode's tag and the number of the move, and of its
/// three actions the one of that number modulo 3 is illegal.
class LedgerGame final : public EnvGroup {
 public:
  LedgerGame(const GameRules& rules, std::size_t envs, Ledger& ledger)
      : rules_(rules), games_(envs), ledger_(ledger) {
    const FlatSpace seen =
        rules.frame_stack > 1 ? FlatSpace::image(1, 1, 1) : FlatSpace::box({0, 0}, {1e9, 1e9});
    for (int seat = 0; seat < rules.seats; ++seat) {
      spec_.seats.push_back(
          {"p" + std::to_string(seat), seen, FlatSpace::discrete(3), rules.frame_stack, true});
    }
    spec_.resets_some = rules.resets_some;
  }

  const EnvSpec& spec() const override { return spec_; }

  void reset(std::span<const std::uint64_t> seeds, EnvOutput& out) override {
    for (std::size_t env = 0; env < games_.size(); ++env) begin(env, seeds[env], out);
  }

  void reset_some(std::span<const std::uint64_t> seeds, std::span<const std::uint8_t> chosen,
                  EnvOutput& out) override {
    if (!rules_.resets_some) return EnvGroup::reset_some(seeds, chosen, out);
    for (std::size_t env = 0; env < games_.size(); ++env) {
      if (chosen[env] != 0) begin(env, seeds[env], out);
    }
  }

  void step(const EnvActions& actions, EnvOutput& out) override {
    for (std::size_t env = 0; env < games_.size(); ++env) {
      for (SeatOutput& seat : out.seats) {
        seat.rewards[env] = seat.terminated[env] = seat.truncated[env] = 0;
      }
      out.restarted[env] = out.interrupted[env] = out.continued[env] = 0;
      if (actions.stepping[env] != 0) move(env, actions, out);
    }
  }

 private:
  struct Game {
    RandomStream random;
    int tag = 0;
    int length = 0;
    int move = 0;
    int mover = 0;
  };

  void begin(std::size_t env, std::uint64_t seed, EnvOutput& out) {
    Game& game = games_[env] = {RandomStream(seed), static_cast<int>(seed >> 40)};
    game.length = rules_.shortest + game.random.below(rules_.longest - rules_.shortest + 1);
    show(env, out);
  }

  void show(std::size_t env, EnvOutput& out) {
    Game& game = games_[env];
    const int first = game.move >= 4 && rules_.seats > 2 ? 1 : 0;
    game.mover = first + static_cast<int>(game.random.below(rules_.seats - first));
    for (int seat = 0; seat < rules_.seats; ++seat) out.seats[seat].acts[env] = seat == game.mover;
    SeatOutput& seat = out.seats[game.mover];
    if (rules_.frame_stack > 1) {
      seat.observations.bytes()[env] = static_cast<std::uint8_t>(game.move);
    } else {
      seat.observations.as<float>()[2 * env] = static_cast<float>(game.tag);
      seat.observations.as<float>()[2 * env + 1] = static_cast<float>(game.move);
    }
    for (int action = 0; action < 3; ++action) {
      seat.masks.bytes()[3 * env + action] =
          action != game.move % 3 && game.move != rules_.blocked_at;
    }
  }

  void move(std::size_t env, const EnvActions& actions, EnvOutput& out) {
    Game& game = games_[env];
    const std::int32_t action = actions.seats[game.mover].as<std::int32_t>()[env];
    if (action == game.move % 3) throw std::logic_error("an illegal action");
    if (rules_.heeds_actions) game.random = RandomStream(game.random.bits() + action);
    if (game.move == rules_.crash_at && game.tag % 2 == 0) {
      out.restarted[env] = out.interrupted[env] = 1;
      for (SeatOutput& seat : out.seats) seat.truncated[env] = 1;
      return begin(env, actions.next_seeds[env], out);
    }
    ++ledger_.accounts[{game.tag, game.mover}].decisions;
    const bool is_over = ++game.move == game.length;
    for (int seat = 0; seat < rules_.seats; ++seat) {
      const int pay = rules_.pays_each_move ? static_cast<int>(game.random.below(7)) - 3 : is_over;
      out.seats[seat].rewards[env] = static_cast<float>(pay);
      out.seats[seat].terminated[env] = seat == 0 && rules_.seats > 2 ? game.move == 4 : is_over;
      ledger_.accounts[{game.tag, seat}].paid += pay;
    }
    if (SeatOutput& first = out.seats[0]; rules_.truncates) {
      std::swap(first.terminated[env], first.truncated[env]);
      if (first.truncated[env] != 0) first.final_observations.as<float>()[2 * env + 1] = kLastSeen;
    }
    if (!is_over) return show(env, out);
    ledger_.finished.emplace_back(game.tag, game.length);
    out.restarted[env] = 1;
    out.metrics[env] = {{"moves", game.length}};
    out.continued[env] = rules_.has_lives && game.tag % 2 == 0;
    begin(env, actions.next_seeds[env] + (out.continued[env] != 0 ? game.random.bits() : 0), out);
  }

  GameRules rules_;
  EnvSpec spec_{"Ledger"};
  std::vector<Game> games_;
  Ledger& ledger_;
};

/// Takes the first legal action. It remembers how often it has acted, and its log-probability
/// spells out the images that it saw, two digits each.
class TellingActor final : public Actor {
 public:
  void load(const Columns& /*weights*/) override {}

  void act(const ActorInput& in, const ActorOutput& out) override {
    const std::size_t rows = out.log_probs.size();
    for (std::size_t row = 0; row < rows; ++row) {
      out.choices[row] = in.masks[3 * row] != 0 ? 0 : 1;
      const std::size_t frames = in.bytes.size() / rows;
      out.log_probs[row] = 0;
      for (const std::uint8_t pixel : in.bytes.subspan(row * frames, frames)) {
        out.log_probs[row] = 100 * out.log_probs[row] + static_cast<float>(pixel);
      }
    }
    for (std::size_t i = 0; i < in.memory.size(); ++i) out.memory[i] = in.memory[i] + 1;
  }
};

/// A pinned lane of four such games, which one policy plays unless the request has a policy
/// mapping.
struct GameLane {
  explicit GameLane(const GameRules& rules, int steps, const ModelSettings& model = {}) {
    request.env = boxed(wire::EnvironmentT());
    request.envs = 4;
    request.steps = steps;
    kept.live.emplace(std::make_unique<LedgerGame>(rules, 4, ledger), 4);
    seat = kept.live->group->spec().seats.front();
    policy.model = model_for(seat, model, /*critic=*/false);
  }

  wire::FragmentT roll() {
    const std::vector<LoadedPolicy> loaded(policies_in(request.policy_mapping.get()),
                                           {&policy, &actor});
    wire::FragmentT fragment = run_rollout(request, {loaded}, &kept);
    request.lane_state = fragment.lane_state;
    return fragment;
  }

  Ledger ledger;
  Seat seat;
  Policy policy;
  TellingActor actor;
  wire::RolloutT request;
  KeptLane kept;
};

}  // namespace rollq
