// Counter-based random streams (Philox 4x32-10): a stream is a key and a position, nothing more.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>

namespace rollq {

/// Keeps the streams of one job's seed apart. The values decide results, so they never change.
enum class Purpose : std::uint8_t {
  weights = 1,
  shuffle = 2,
  episode = 3,
  action = 4,
  evaluation = 5,
  search = 16
};

/// A key that depends on all its arguments, such as (seed, episode, environment, episode number).
std::uint64_t derive_key(std::uint64_t seed, Purpose purpose, std::uint64_t a = 0,
                         std::uint64_t b = 0);

class RandomStream {
 public:
  /// RandomStream(s.key(), s.position()) goes on exactly as `s` would.
  explicit RandomStream(std::uint64_t key = 0, std::uint64_t position = 0);

  std::uint64_t key() const { return key_; }
  std::uint64_t position() const { return position_; }

  std::uint32_t bits() {
    if (position_ % block_.size() == 0) refill();
    return block_[position_++ % block_.size()];
  }

  /// In (0, 1).
  double uniform() { return (bits() + 0.5) * 0x1p-32; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }

  /// Standard normal.
  double normal();

  /// In [0, bound), with a bias of at most bound / 2^32.
  std::uint32_t below(std::uint32_t bound) {
    return static_cast<std::uint32_t>((std::uint64_t{bits()} * bound) >> 32);
  }

  /// Unlike std::shuffle, gives the same order with every standard library.
  template <class T>
  void shuffle(std::span<T> items) {
    for (auto left = static_cast<std::uint32_t>(items.size()); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

 private:
  void refill();

  std::uint64_t key_;
  std::uint64_t position_;
  std::array<std::uint32_t, 4> block_{};
};

}  // namespace rollq
