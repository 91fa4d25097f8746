#include "lib/hosted/random_play.h"

#include <fmt/format.h>

#include <cmath>
#include <functional>

#include "lib/core/clock.h"
#include "lib/core/error.h"
#include "lib/env/step_hash.h"

namespace rollq {
namespace {

constexpr int kStatesChecked = 4;
constexpr int kStepsBeforeSaving = 3;
constexpr int kStepsCompared = 25;

/// Drops this part's bytes from `mask`, which is empty if all is allowed.
std::int32_t draw_choice(std::int32_t choices, ByteView& mask, RandomStream& random) {
  std::vector<std::int32_t> legal;
  for (std::int32_t choice = 0; choice < choices; ++choice) {
    if (mask.empty() || mask[static_cast<std::size_t>(choice)] != 0) legal.push_back(choice);
  }
  if (!mask.empty()) mask = mask.subspan(static_cast<std::size_t>(choices));
  return legal.at(random.below(static_cast<std::uint32_t>(legal.size())));
}

void draw_action(const FlatSpace& space, ByteView mask, RandomStream& random, Column& all,
                 std::size_t env) {
  if (space.kind == FlatSpace::Kind::discrete) {
    all.as<std::int32_t>()[env] = draw_choice(space.choices, mask, random);
    return;
  }
  auto next = all.as<float>().subspan(env * space.size()).begin();
  for (const std::int32_t choices : space.parts) {
    *next++ = static_cast<float>(draw_choice(choices, mask, random));
  }
  for (std::size_t at = 0; at < space.low.size(); ++at) {
    const double low = space.low[at];
    const double high = space.high[at];
    *next++ =
        static_cast<float>(std::isfinite(high - low) ? random.uniform(low, high)
                                                     : std::clamp(random.normal(), low, high));
  }
}

/// The name of a field in which two environments differ, or null.
const char* difference(const EnvOutput& one, const EnvOutput& other) {
  for (std::size_t seat = 0; seat < one.seats.size(); ++seat) {
    const SeatOutput& ours = one.seats[seat];
    const SeatOutput& theirs = other.seats[seat];
    if (ours.rewards != theirs.rewards) return "reward";
    if (ours.terminated != theirs.terminated || ours.truncated != theirs.truncated) return "ending";
    // The next episode may have needed a second try in one of them.
    if (one.restarted[0] != 0) continue;
    if (ours.acts != theirs.acts) return "agent to act";
    if (ours.observations != theirs.observations) return "observation";
    if (ours.masks != theirs.masks) return "action_mask";
  }
  return nullptr;
}

/// The hash of an episode's start, and of each step until it ends or `goes_on` says no.
std::vector<std::uint64_t> hashes_of_episode(EnvGroup& group, std::uint64_t seed,
                                             const std::function<bool(std::size_t)>& goes_on) {
  RandomStream random(seed);
  EnvActions actions(group.spec(), 1);
  EnvOutput out(group.spec(), 1);
  group.reset({&seed, 1}, out);
  std::vector hashes{hash_turn(0, out, 0)};
  while (goes_on(hashes.size()) && (out.restarted[0] == 0 || out.continued[0] != 0)) {
    draw_actions(group.spec(), out, random, actions);
    group.step(actions, out);
    hashes.push_back(hash_step(hashes.back(), out, 0));
  }
  return hashes;
}

/// Shows a curriculum that counts episodes.
void age(EnvGroup& group, const RepeatTrial& trial) {
  EnvOutput out(group.spec(), 1);
  const Time end = Clock::now() + from_seconds(trial.seconds);
  for (std::uint64_t seed = 0; seed < trial.resets && Clock::now() < end; ++seed) {
    group.reset({&seed, 1}, out);
  }
}

}  // namespace

std::string find_unrepeatable_episode(EnvGroup& group, EnvGroup& other, std::uint64_t seed,
                                      const RepeatTrial& trial) {
  const auto seed_of = [&](int episode) { return derive_key(seed, Purpose::episode, 0, episode); };
  std::vector<std::vector<std::uint64_t>> played;
  for (int episode = 0; episode < trial.episodes; ++episode) {
    const Time end = Clock::now() + from_seconds(trial.seconds);
    played.push_back(hashes_of_episode(group, seed_of(episode), [&](std::size_t step) {
      return step == 1 || (step <= trial.steps && Clock::now() < end);
    }));
  }
  for (int episode = trial.episodes - 1; episode >= 0; --episode) {
    if (episode == 0) age(other, trial);
    const std::vector<std::uint64_t>& first = played[episode];
    const auto again = hashes_of_episode(other, seed_of(episode),
                                         [&](std::size_t step) { return step < first.size(); });
    if (again == first) continue;
    const auto step = std::ranges::mismatch(first, again).in1 - first.begin();
    return fmt::format(
        "the same seed and actions gave another episode, {}, so it depends on earlier episodes, on "
        "its process, or on chance that no seed decides",
        step == 0 ? "from its start" : fmt::format("from step {} on", step));
  }
  return "";
}

void draw_actions(const EnvSpec& spec, const EnvOutput& shown, RandomStream& random,
                  EnvActions& actions) {
  for (std::size_t env = 0; env < actions.next_seeds.size(); ++env) {
    actions.next_seeds[env] = random.bits();
    for (std::size_t seat = 0; seat < spec.seats.size(); ++seat) {
      if (shown.seats[seat].acts[env] == 0) continue;
      const FlatSpace& space = spec.seats[seat].action;
      const std::size_t width = spec.seats[seat].masked ? space.mask_size() : 0;
      draw_action(space, shown.seats[seat].masks.bytes().subspan(env * width, width), random,
                  actions.seats[seat], env);
    }
  }
}

void check_saved_state(EnvGroup& original, EnvGroup& copy, std::uint64_t seed) {
  const EnvSpec& spec = original.spec();
  RandomStream random(seed);
  EnvActions actions(spec, 1);
  EnvOutput ours(spec, 1);
  EnvOutput theirs(spec, 1);
  const auto play = [&] {
    draw_actions(spec, ours, random, actions);
    original.step(actions, ours);
  };
  original.reset({&seed, 1}, ours);
  for (int round = 0; round < kStatesChecked; ++round) {
    for (int step = 0; step < kStepsBeforeSaving; ++step) play();
    copy.load(original.save(), theirs);
    for (int step = 1; step <= kStepsCompared; ++step) {
      play();
      if (ours.interrupted[0] != 0) break;
      copy.step(actions, theirs);
      const bool failed = theirs.interrupted[0] != 0;
      // A reset may fail by chance, and that says nothing about the state.
      const char* field = failed ? nullptr : difference(ours, theirs);
      if (field != nullptr || (failed && ours.restarted[0] == 0)) {
        throw Error(fmt::format(
            "{}: env.save_state is set, but a copy that was loaded from a saved state {} at its "
            "step {}. Save all that changes in an episode, random generators too (in Python, by "
            "__getstate__ and __setstate__), or remove the key",
            spec.id, failed ? "failed" : fmt::format("had another {} than the original", field),
            step));
      }
      if (ours.restarted[0] != 0) break;
    }
  }
}

}  // namespace rollq
