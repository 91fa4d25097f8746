#include "lib/core/random.h"

#include <Random123/philox.h>

#include <cmath>
#include <numbers>

#include "lib/core/portable_math.h"

namespace rollq {

std::uint64_t derive_key(std::uint64_t seed, Purpose purpose, std::uint64_t a, std::uint64_t b) {
  return r123::Philox4x64()({{a, b, 0, 0}}, {{seed, static_cast<std::uint64_t>(purpose)}})[0];
}

RandomStream::RandomStream(std::uint64_t key, std::uint64_t position)
    : key_(key), position_(position) {
  if (position_ % block_.size() != 0) refill();
}

double RandomStream::normal() {
  // Box-Muller, without keeping the second value, so that the position is the whole state.
  const double radius = std::sqrt(-2 * portable::log(uniform()));
  return radius * portable::cos(2 * std::numbers::pi * uniform());
}

void RandomStream::refill() {
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  const std::uint64_t index = position_ / block_.size();
  const auto block =
      r123::Philox4x32()({{low(index), low(index >> 32), 0, 0}}, {{low(key_), low(key_ >> 32)}});
  block_ = {block[0], block[1], block[2], block[3]};
}

}  // namespace rollq
