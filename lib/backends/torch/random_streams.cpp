#include "lib/backends/torch/random_streams.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include <array>
#include <numbers>
#include <vector>

#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

// The constants of Philox 4x32-10 (Salmon et al. 2011).
constexpr std::int64_t kRounds = 10;
constexpr std::array<std::int64_t, 2> kMultipliers{0xD2511F53, 0xCD9E8D57};
constexpr std::array<std::uint64_t, 2> kKeySteps{0x9E3779B9, 0xBB67AE85};
constexpr std::int64_t kLowWord = 0xFFFFFFFF;

/// The multipliers, and then [rounds, 2, keys]: both halves of each key in each round.
std::vector<std::int64_t> round_constants(std::span<const std::uint64_t> keys) {
  std::vector<std::int64_t> constants(kMultipliers.begin(), kMultipliers.end());
  for (std::int64_t round = 0; round < kRounds; ++round) {
    for (const int half : {0, 1}) {
      for (const std::uint64_t key : keys) {
        const std::uint64_t word = (key >> (32 * half)) + round * kKeySteps.at(half);
        constants.push_back(static_cast<std::int64_t>(word & kLowWord));
      }
    }
  }
  return constants;
}

/// i64[keys, 4 * count]: the words of so many blocks, from the block `first` on.
at::Tensor philox_words(std::span<const std::uint64_t> keys, std::int64_t first, std::int64_t count,
                        at::Device device) {
  const at::Tensor constants = send_copy<std::int64_t>(round_constants(keys), device);
  const at::Tensor multipliers = constants.narrow(0, 0, 2).view({2, 1, 1});
  const at::Tensor blocks = at::arange(first, first + count, constants.options());
  const at::Tensor zeros = blocks.new_zeros({count});
  // Words 0 and 2 of each counter are multiplied, and words 1 and 3 are not.
  at::Tensor even = at::stack({blocks & kLowWord, zeros}).unsqueeze(1);
  at::Tensor odd = at::stack({blocks.bitwise_right_shift(32), zeros}).unsqueeze(1);
  for (const at::Tensor& key : constants.slice(0, 2).view({kRounds, 2, -1, 1}).unbind()) {
    const at::Tensor products = (even * multipliers).flip(0);
    even = (products.bitwise_right_shift(32) ^ odd ^ key).bitwise_and_(kLowWord);
    odd = products;
  }
  return at::stack({even, odd & kLowWord}, 3).permute({1, 2, 0, 3}).flatten(1);
}

}  // namespace

at::Tensor uniform_draws(std::span<const std::uint64_t> keys, std::uint64_t position,
                         std::int64_t count, at::Device device) {
  const auto skipped = static_cast<std::int64_t>(position % 4);
  const at::Tensor words = philox_words(keys, static_cast<std::int64_t>(position / 4),
                                        (skipped + count + 3) / 4, device);
  return words.narrow(1, skipped, count).to(at::kDouble).add_(0.5).mul_(0x1p-32);
}

at::Tensor normal_draws(std::span<const std::uint64_t> keys, std::int64_t count,
                        at::Device device) {
  const std::vector<at::Tensor> pairs =
      uniform_draws(keys, 0, 2 * count, device).view({-1, count, 2}).unbind(2);
  return pairs[0].log().mul_(-2).sqrt_() * (pairs[1] * (2 * std::numbers::pi)).cos_();
}

}  // namespace rollq::nn
