// Each function brings its argument close to zero, and there adds up enough of its Taylor series.
#include "lib/core/portable_math.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace rollq::portable {
namespace {

using Limits = std::numeric_limits<double>;

constexpr int kFractionBits = Limits::digits - 1;

/// Adding this rounds a small number to a whole one, and leaves that in the low bits.
constexpr double kRounder = 0x1.8p52;

/// Constants in parts, of which all but the last are so short that their multiples are exact.
constexpr std::array kLn2{0x1.62e42fefa2p-1, 0x1.9ef35793c7673p-41};
constexpr std::array kHalfPi{0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69};

/// Element i is 1 / (first + i * step)!.
template <std::size_t Count>
constexpr std::array<double, Count> inverse_factorials(std::size_t first, std::size_t step) {
  std::array<double, Count> terms{};
  for (std::size_t i = 0; i < Count; ++i) {
    double factorial = 1;
    for (std::size_t n = 2; n <= first + i * step; ++n) factorial *= static_cast<double>(n);
    terms[i] = 1 / factorial;
  }
  return terms;
}

/// The coefficients start with the constant one. Estrin's scheme lets the products overlap in time.
template <std::size_t Count>
[[gnu::always_inline]] inline double polynomial(double x,
                                                const std::array<double, Count>& coefficients) {
  if constexpr (Count == 1) {
    return coefficients[0];
  } else {
    std::array<double, (Count + 1) / 2> pairs{};
    pairs.back() = coefficients.back();
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Count / 2; ++i) {
      pairs[i] = coefficients[2 * i] + coefficients[2 * i + 1] * x;
    }
    return polynomial(x * x, pairs);
  }
}

/// For exponents of normal numbers.
double two_to(std::int64_t exponent) {
  return std::bit_cast<double>((exponent + Limits::max_exponent - 1) << kFractionBits);
}

/// exp(x) = 2^twos * (1 + excess).
struct SplitExp {
  std::int64_t twos;
  double excess;
};

[[gnu::always_inline]] inline SplitExp split_exp(double x) {
  constexpr auto kSeries = inverse_factorials<12>(2, 1);
  const double twos = x * std::numbers::log2e + kRounder - kRounder;
  const double rest = x - twos * kLn2[0] - twos * kLn2[1];
  return {static_cast<std::int64_t>(twos), rest + rest * rest * polynomial(rest, kSeries)};
}

/// Returns log(x) + twos * log(2), for an x that is positive and normal.
double log_of_normal(double x, std::int64_t twos) {
  constexpr std::array kSeries{2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                               2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};
  // x = 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  constexpr auto kLeast = std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2);
  const auto bits = std::bit_cast<std::int64_t>(x);
  const std::int64_t exponent = (bits - kLeast) >> kFractionBits;
  const double f = std::bit_cast<double>(bits - (exponent << kFractionBits)) - 1;
  // log(1 + f) = 2 atanh(s) = 2s + s * tail, and 2s = f - s * f has the exact f as its main part.
  const double s = f / (2 + f);
  const double tail = s * s * polynomial(s * s, kSeries);
  const auto all_twos = static_cast<double>(exponent + twos);
  return all_twos * kLn2[0] + (f - (s * (f - tail) - all_twos * kLn2[1]));
}

}  // namespace

double exp(double x) {
  if (std::abs(x) < 708) {
    const auto [twos, excess] = split_exp(x);
    return (1 + excess) * two_to(twos);
  }
  if (std::isnan(x)) return x;
  if (std::abs(x) > 746) return x > 0 ? Limits::infinity() : 0;
  // Near overflow and underflow, the power of two does not fit into one double.
  const auto [twos, excess] = split_exp(x);
  return (1 + excess) * two_to(twos / 2) * two_to(twos - twos / 2);
}

double log(double x) {
  if (x >= Limits::min() && x <= Limits::max()) return log_of_normal(x, 0);
  if (x == 0) return -Limits::infinity();
  if (x < 0) return Limits::quiet_NaN();
  return std::isfinite(x) ? log_of_normal(x * two_to(kFractionBits), -kFractionBits) : x;
}

double log1p(double x) {
  const double sum = 1 + x;
  if (sum == 0 || std::isinf(sum)) return log(sum);
  // The second term gives back what the sum has rounded away.
  return log(sum) + (x - (sum - 1)) / sum;
}

double tanh(double x) {
  if (std::isnan(x)) return x;
  if (std::abs(x) > 20) return std::copysign(1.0, x);
  // tanh |x| = -m / (m + 2), where m = exp(-2|x|) - 1.
  const auto [twos, excess] = split_exp(-2 * std::abs(x));
  const double m = two_to(twos) * excess + (two_to(twos) - 1);
  return std::copysign(m / (m + 2), x);
}

double atanh(double x) {
  const double size = std::abs(x);
  return std::copysign(log1p(2 * size / (1 - size)) / 2, x);
}

double pow(double base, double exponent) {
  return base == 1 || exponent == 0 ? 1 : exp(exponent * log(base));
}

SinCos sin_cos(double x) {
  constexpr auto kSinSeries = inverse_factorials<8>(3, 2);
  constexpr auto kCosSeries = inverse_factorials<8>(2, 2);
  // A remainder is always exact, so libm's is the same everywhere.
  if (std::abs(x) > 1e6) x = std::remainder(x, 2 * std::numbers::pi);
  const double rounded = x * (2 / std::numbers::pi) + kRounder;
  const double quarters = rounded - kRounder;
  const double rest = x - quarters * kHalfPi[0] - quarters * kHalfPi[1] - quarters * kHalfPi[2];
  const double minus_square = -rest * rest;
  const double sine = rest + rest * minus_square * polynomial(minus_square, kSinSeries);
  const double cosine = 1 + minus_square * polynomial(minus_square, kCosSeries);
  // Element i is the sine after i quarter turns. A branch would often be mispredicted here.
  const std::array turned{sine, cosine, -sine, -cosine};
  const auto turns = std::bit_cast<std::uint64_t>(rounded);
  return {turned[turns % 4], turned[(turns + 1) % 4]};
}

}  // namespace rollq::portable
