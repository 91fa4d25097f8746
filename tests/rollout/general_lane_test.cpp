#include <set>

#include "lib/core/error.h"
#include "tests/rollout/games.h"
#include "tests/rollout/playing.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using SeatKey = std::pair<int, int>;

/// What a learner has been given, fragment after fragment.
struct Trained {
  void add(const wire::FragmentT& fragment, const Seat& seat) {
    std::ranges::copy(fragment.episode_returns, std::back_inserter(returns));
    std::ranges::copy(fragment.episode_lengths, std::back_inserter(lengths));
    if (!fragment.rows.empty()) add(decode_columns(fragment.rows), seat);
  }

  void add(const Columns& rows, const Seat& seat) {
    check_rows(rows, seat);
    const auto seen = rows.get<float>(row::kObservation);
    auto next = rows.get<float>(row::kFinalObservation).begin();
    for (std::size_t i = 0; i < seen.size() / 2; ++i) {
      const SeatKey key(seen[2 * i], rows.get<std::int32_t>(row::kAgent)[i]);
      const auto move = static_cast<int>(seen[2 * i + 1]);
      is_sound &= moves.emplace(key.first, move).second;
      is_sound &= !terminated.contains(key) && !truncated.contains(key);
      if (const auto promised = cut_before.extract(key)) is_sound &= promised.mapped() == move;
      ++accounts[key].decisions;
      accounts[key].paid += rows.get<float>(row::kReward)[i];
      if (rows.get<std::uint8_t>(row::kTerminated)[i] != 0) terminated.insert(key);
      if (rows.get<std::uint8_t>(row::kTruncated)[i] != 0)
        truncated.insert(key), last_seen.insert(next[1]), next += 2;
      if (rows.get<std::uint8_t>(row::kCut)[i] != 0) cut_before[key] = next[1], next += 2;
    }
  }

  /// No move came twice, none after an end, and each cut named the observation that followed.
  bool is_sound = true;
  std::map<SeatKey, Account> accounts;
  std::set<SeatKey> moves, terminated, truncated;
  std::map<SeatKey, int> cut_before;
  std::set<float> last_seen;
  std::vector<double> returns;
  std::vector<int> lengths;
};

/// The accounts of the seats that made a decision.
std::map<SeatKey, Account> of_deciders(std::map<SeatKey, Account> accounts) {
  std::erase_if(accounts, [](const auto& entry) { return entry.second.decisions == 0; });
  return accounts;
}

std::vector<int> finished_lengths(const Ledger& ledger) {
  std::vector<int> lengths;
  lengths.reserve(ledger.finished.size());
  for (const auto& [tag, length] : ledger.finished) lengths.push_back(length);
  return lengths;
}

/// Plays out the episodes under way, so that no decision stays open.
void finish(GameLane& lane, Trained& trained) {
  lane.request.complete_episodes = true;
  trained.add(lane.roll(), lane.seat);
}

using Castings = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// "own" and "rival" train, "past" is a pool of two with a vacant third place, and "random" is.
std::unique_ptr<wire::PolicyMappingT> mapping_with(const Castings& agents) {
  auto policy_mapping = boxed(wire::PolicyMappingT());
  for (const std::string name : {"own", "past", "past", "past", "rival", "random"}) {
    const auto place = static_cast<int>(policy_mapping->players.size());
    wire::PlayerT& player = *policy_mapping->players.emplace_back(boxed(wire::PlayerT()));
    player.policy = name;
    player.vacant = place == 3;
    player.blob = player.vacant || name == "random" ? -1 : 0;
    player.trains = name == "own" || name == "rival";
    player.age = name == "past" && !player.vacant ? place : 0;
  }
  wire::AgentMappingT& agent_mapping =
      *policy_mapping->agent_mappings.emplace_back(boxed(wire::AgentMappingT()));
  for (const auto& [agent, policies] : agents) {
    wire::AgentPoliciesT& entry = *agent_mapping.agents.emplace_back(boxed(wire::AgentPoliciesT()));
    entry.agent = agent;
    entry.policies = policies;
  }
  return policy_mapping;
}

}  // namespace

TEST_CASE(
    "in halves a lane gives the same bytes, and one half is acted for while the other steps") {
  /// Counts the passes that are under way whenever one finishes, which is just before a step.
  struct PatientActor final : Actor {
    struct Pass final : StartedPass {
      explicit Pass(PatientActor& of) : actor(of) { ++actor.under_way; }
      ~Pass() override { --actor.under_way; }
      void finish(const ActorInput& in, const ActorOutput& out) override {
        actor.seen_under_way.insert(actor.under_way);
        actor.act(in, out);
      }
      PatientActor& actor;
    };

    void load(const Columns& /*weights*/) override {}
    void act(const ActorInput& in, const ActorOutput& out) override {
      TellingActor().act(in, out);
      for (std::size_t row = 0; row < in.random.size(); ++row) {
        out.log_probs[row] -= static_cast<float>(in.random[row].uniform());
      }
    }
    std::unique_ptr<StartedPass> start(const ActorInput& /*in*/, std::size_t /*rows*/) override {
      return std::make_unique<Pass>(*this);
    }

    int under_way = 0;
    std::set<int> seen_under_way;
  };
  const bool has_rivals = GENERATE(false, true);
  const GameRules rules{.seats = 3, .crash_at = 5};
  const auto play = [&](std::size_t second_half) {
    GameLane lane(rules, 7, {.memory = Memory::gru, .memory_width = 2});
    if (has_rivals)
      lane.request.policy_mapping = mapping_with({{"*", {"own", "past", "rival", "random"}}});
    lane.kept.live->second_half = second_half;
    PatientActor actor;
    const std::vector<LoadedPolicy> loaded{{&lane.policy, &actor}};
    std::vector<Bytes> fragments;
    for (int turn = 0; turn < 5; ++turn) {
      lane.request.complete_episodes = turn == 3;
      wire::FragmentT fragment = run_rollout(lane.request, {loaded}, &lane.kept);
      lane.request.lane_state = fragment.lane_state;
      if (turn == 2 && second_half > 0 && !has_rivals) CHECK(actor.seen_under_way == std::set{2});
      CHECK(fragment.usage.inference_cpu() > 0);
      CHECK(fragment.steps > 0);
      fragment.usage = {};
      fragment.env_seconds = fragment.inference_seconds = fragment.start_seconds = 0;
      fragments.push_back(encode(std::move(fragment)));
    }
    return fragments;
  };
  CHECK((play(2) == play(0)));
  CHECK((play(1) == play(0)));
}

TEST_CASE("for one plain seat the general lane gives the rows of the fast one") {
  const std::string id = GENERATE("CartPole-v1", "Pendulum-v1");
  Playing fast(id);
  Playing general(id);
  fast.request.complete_episodes = general.request.complete_episodes = GENERATE(false, true);
  general.request.policy_mapping = mapping_with({{"*", {"own"}}});
  for (int fragment = 0; fragment < 3; ++fragment) {
    CHECK(general.roll().episode_returns == fast.roll().episode_returns);
    CHECK((general.next_rows() == fast.next_rows()));
  }
}

TEST_CASE("each move is one row, and each seat's rewards add up to the game's") {
  const int steps = GENERATE(1, 2, 3, 7, 100);
  GameLane lane({.seats = GENERATE(2, 3)}, steps);
  Trained trained;
  for (int played = 0; played < 100; played += steps) trained.add(lane.roll(), lane.seat);
  finish(lane, trained);
  CAPTURE(steps);
  REQUIRE(lane.ledger.finished.size() > 15);
  CHECK(trained.is_sound);
  CHECK((trained.accounts == of_deciders(lane.ledger.accounts)));
  CHECK(trained.terminated.size() == trained.accounts.size());
  CHECK(trained.lengths == finished_lengths(lane.ledger));
}

TEST_CASE("a seat that is truncated early still gets what the rest of the game pays it") {
  const int steps = GENERATE(1, 3, 100);
  GameLane lane({.truncates = true}, steps);
  Trained trained;
  for (int played = 0; played < 100; played += steps) trained.add(lane.roll(), lane.seat);
  finish(lane, trained);
  CHECK(trained.is_sound);
  CHECK(trained.truncated.size() > 10);
  CHECK(trained.last_seen == std::set{kLastSeen});
  CHECK((trained.accounts == of_deciders(lane.ledger.accounts)));
}

TEST_CASE("a move or a crash truncates episodes, loses no reward and enters no return") {
  const int steps = GENERATE(1, 5);
  const bool moves = GENERATE(false, true);
  GameLane lane({.seats = GENERATE(1, 2), .crash_at = moves ? -1 : 6}, steps);
  Trained trained;
  std::size_t counted = 0;
  for (int played = 0; played < 200; played += steps) {
    if (moves && played % 25 == 0) lane.kept.state = {};
    const wire::FragmentT fragment = lane.roll();
    CHECK((moves ? fragment.interrupted_episodes : fragment.moved_episodes) == 0);
    counted += fragment.moved_episodes + fragment.interrupted_episodes;
    trained.add(fragment, lane.seat);
  }
  lane.request.complete_episodes = true;
  const wire::FragmentT last = lane.roll();
  counted += last.interrupted_episodes;
  trained.add(last, lane.seat);

  std::set<int> unfinished;
  for (const auto& [key, account] : lane.ledger.accounts) unfinished.insert(key.first);
  for (const auto& [tag, length] : lane.ledger.finished) unfinished.erase(tag);
  CAPTURE(steps, moves);
  REQUIRE(counted > 10);
  CHECK(counted == unfinished.size());
  CHECK(trained.is_sound);
  CHECK((trained.accounts == of_deciders(lane.ledger.accounts)));
  CHECK(trained.lengths == finished_lengths(lane.ledger));
  CHECK(std::ranges::none_of(trained.terminated,
                             [&](const SeatKey& key) { return unfinished.contains(key.first); }));
}

TEST_CASE("a reward that is paid only at step 1,000 is seen with fragments of 100") {
  GameLane lane({.seats = 1, .shortest = 1000, .longest = 1000, .pays_each_move = false}, 100);
  Trained trained;
  for (int fragment = 0; fragment < 10; ++fragment) {
    CHECK(trained.returns.empty());
    trained.add(lane.roll(), lane.seat);
  }
  CHECK(trained.returns == std::vector(4, 1.0));
  REQUIRE(trained.accounts.size() == 4);
  for (const auto& [key, account] : trained.accounts) CHECK((account == Account{1000, 1}));
}

TEST_CASE("rows hold each frame once, and the memory at the start of each sequence") {
  constexpr int kSequence = 4;
  GameLane lane({.seats = 1, .frame_stack = 3}, GENERATE(1, 11),
                {.memory = Memory::gru, .memory_width = 1, .sequence = kSequence});
  for (int fragment = 0; fragment < 8; ++fragment) {
    const Columns rows = decode_columns(lane.roll().rows);
    check_rows(rows, lane.seat, {1, kSequence});
    const auto moves = rows.get<std::uint8_t>(row::kObservation);
    std::vector<float> stacks;
    std::vector<float> memories;
    Bytes earlier;
    for (std::size_t i = 0, start = 0; i < moves.size(); ++i) {
      const auto back = [&](int by) {
        return static_cast<std::uint8_t>(std::max(moves[i] - by, 0));
      };
      stacks.push_back(static_cast<float>(10'000 * back(2) + 100 * back(1) + back(0)));
      if (i == start) earlier.insert(earlier.end(), {back(2), back(1)});
      if ((i - start) % kSequence == 0) memories.push_back(moves[i]);
      if (rows.get<std::uint8_t>(row::kTerminated)[i] + rows.get<std::uint8_t>(row::kCut)[i] > 0) {
        start = i + 1;
      }
    }
    CHECK(std::ranges::equal(rows.get<float>(row::kLogProb), stacks));
    CHECK(std::ranges::equal(rows.get<std::uint8_t>(row::kEarlierFrames), earlier));
    CHECK(std::ranges::equal(rows.get<float>(row::kMemory), memories));
  }
}

TEST_CASE("each policy that trains gets its own rows, and win rates by seat and opponent") {
  GameLane lane({.seats = 2}, 600);
  lane.request.complete_episodes = true;
  lane.request.policy_mapping = mapping_with({{"p0", {"own"}}, {"*", {"past", "rival", "random"}}});
  const wire::FragmentT fragment = lane.roll();
  Trained own;
  Trained rival;
  own.add(fragment, lane.seat);
  rival.add(decode_columns(fragment.other_rows.at(0)->rows), lane.seat);

  std::vector<double> returns;
  double wins = 0;
  double wins_against_rival = 0;
  for (const auto& [tag, length] : lane.ledger.finished) {
    const Account first = lane.ledger.accounts.at({tag, 0});
    const Account second = lane.ledger.accounts.at({tag, 1});
    const bool has_rival = rival.accounts.contains({tag, 1});
    if (has_rival) CHECK((rival.accounts.at({tag, 1}) == second));
    returns.push_back(has_rival ? (first.paid + second.paid) / 2 : first.paid);
    wins += first.paid > second.paid ? 1 : 0;
    wins_against_rival += has_rival && first.paid > second.paid ? 1 : 0;
  }
  const auto games = static_cast<double>(returns.size());
  const auto rivalries = static_cast<double>(rival.accounts.size());
  CHECK(rivalries > 0.2 * games);
  CHECK(rivalries < 0.5 * games);
  CHECK(own.returns == returns);
  CHECK(std::ranges::all_of(own.accounts, [](const auto& one) { return one.first.second == 0; }));
  const Metrics metrics = MetricSums(fragment).means();
  CHECK(metrics.at("win_rate/own") == wins / games);
  CHECK(metrics.at("win_rate/own/as/p0") == wins / games);
  CHECK(metrics.at("win_rate/own/against/rival") == wins_against_rival / rivalries);
  CHECK(metrics.contains("win_rate/own/against/past/2"));
  CHECK_FALSE(metrics.contains("win_rate/own/against/past/3"));
  CHECK(metrics.at("episode/moves") == static_cast<double>(*fragment.steps) / games);
}

TEST_CASE("a turn without a legal action, and a policy mapping that does not fit, are named") {
  CHECK_THROWS_WITH(GameLane({.seats = 1, .blocked_at = 5}, 10).roll(),
                    says("action_mask allows no action") && says("step 5") && says("'p0'"));
  const auto roll_with = [](const Castings& agents) {
    GameLane lane({}, 1);
    lane.request.policy_mapping = mapping_with(agents);
    lane.roll();
  };
  CHECK_THROWS_WITH(roll_with({{"p0", {"own"}}}), says("no policy plays the agent 'p1'"));
  CHECK_THROWS_WITH(roll_with({{"q0", {"own"}}}), says("did you mean 'p0'"));

  EnvSpec unlike{"Unlike", {{"a", FlatSpace::box({0}, {1}), FlatSpace::discrete(2)}}};
  unlike.seats.push_back({"b", FlatSpace::box({0}, {1}), FlatSpace::discrete(3)});
  CHECK_THROWS_WITH(PolicyMapping(nullptr, unlike),
                    says("cannot play both") && says("Discrete(3)"));
}

TEST_CASE("for action values and for logs, each final observation comes with its own mask") {
  GameLane lane({.seats = 1}, 2);
  CHECK(decode_columns(lane.roll().rows).find(row::kFinalMask) == nullptr);
  lane.request.recorded = GENERATE(false, true);
  if (!lane.request.recorded) lane.policy.model.head() = Head::action_values;
  const Columns rows = decode_columns(lane.roll().rows);
  check_rows(rows, lane.seat);
  const auto finals = rows.get<float>(row::kFinalObservation);
  const auto masks = rows.get<std::uint8_t>(row::kFinalMask);
  REQUIRE(!masks.empty());
  for (std::size_t i = 0; i < masks.size(); ++i) {
    const auto move = static_cast<std::size_t>(finals[i / 3 * 2 + 1]);
    CHECK((masks[i] != 0) == (i % 3 != move % 3));
  }
}

TEST_CASE("rows with an action that their mask forbids are refused") {
  GameLane lane({.seats = 1}, 3);
  Columns rows = decode_columns(lane.roll().rows);
  rows.add<std::int32_t>(row::kAction, {12});
  CHECK_THROWS_WITH(check_rows(rows, lane.seat), says("its mask forbids 0"));
}

}  // namespace rollq
