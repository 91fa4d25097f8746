#include "lib/env/step_hash.h"

#include <array>
#include <bit>
#include <cstring>

namespace rollq {
namespace {

/// It is one to one in either argument, so a single word that differs always shows.
std::uint64_t hash_word(std::uint64_t hash, std::uint64_t word) {
  return std::rotl((hash ^ word) * 0x9E3779B97F4A7C15, 29);
}

std::uint64_t hash_row(std::uint64_t hash, const Column& column, std::size_t env,
                       std::size_t envs) {
  const std::size_t width = column.bytes().size() / envs;
  ByteView rest = column.bytes().subspan(env * width, width);
  // Four chains hide the latency of the multiplication in an image.
  std::array<std::uint64_t, 4> chains{};
  std::array<std::uint64_t, 4> words{};
  const bool is_long = rest.size() >= sizeof words;
  for (; rest.size() >= sizeof words; rest = rest.subspan(sizeof words)) {
    std::memcpy(words.data(), rest.data(), sizeof words);
    for (std::size_t i = 0; i < words.size(); ++i) chains[i] = hash_word(chains[i], words[i]);
  }
  for (std::size_t i = 0; is_long && i < chains.size(); ++i) hash = hash_word(hash, chains[i]);
  for (std::uint32_t word = 0; rest.size() >= sizeof word; rest = rest.subspan(sizeof word)) {
    std::memcpy(&word, rest.data(), sizeof word);
    hash = hash_word(hash, word);
  }
  for (const std::uint8_t byte : rest) hash = hash_word(hash, byte);
  return hash;
}

}  // namespace

std::uint64_t hash_turn(std::uint64_t hash, const EnvOutput& out, std::size_t env) {
  for (const SeatOutput& seat : out.seats) {
    hash = hash_word(hash, seat.acts[env] + 1U);
    if (seat.acts[env] == 0) continue;
    hash = hash_row(hash, seat.observations, env, seat.acts.size());
    if (seat.masks.size() > 0) hash = hash_row(hash, seat.masks, env, seat.acts.size());
  }
  return hash;
}

std::uint64_t hash_step(std::uint64_t hash, const EnvOutput& out, std::size_t env) {
  for (const SeatOutput& seat : out.seats) {
    const std::uint64_t ending =
        seat.terminated[env] + 2U * seat.truncated[env] + 4U * out.restarted[env];
    hash = hash_word(hash, ending << 32 | std::bit_cast<std::uint32_t>(seat.rewards[env]));
    if (seat.truncated[env] == 0) continue;
    hash = hash_row(hash, seat.final_observations, env, seat.acts.size());
  }
  return hash_turn(hash, out, env);
}

}  // namespace rollq
