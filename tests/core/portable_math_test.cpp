// The portable functions against libm's of long double, which has more digits.
#include "lib/core/portable_math.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "lib/core/random.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using DoubleLimits = std::numeric_limits<double>;

/// In units of the last place. It is infinite if only one of the two is NaN or infinite.
double last_place_error(double found, long double exact) {
  const auto rounded = static_cast<double>(exact);
  if (found == rounded || (std::isnan(found) && std::isnan(rounded))) return 0;
  if (!std::isfinite(found) || !std::isfinite(rounded)) return DoubleLimits::infinity();
  const double size = std::abs(rounded);
  const double unit = std::max(size - std::nextafter(size, 0), DoubleLimits::denorm_min());
  return static_cast<double>(std::abs(found - exact) / unit);
}

/// Numbers of both signs and every size, the special ones, and many between `low` and `high`.
std::vector<double> arguments_between(double low, double high) {
  std::vector<double> all{0, DoubleLimits::max(), DoubleLimits::infinity(),
                          DoubleLimits::quiet_NaN()};
  RandomStream random(1);
  for (int exponent = -1074; exponent < 1024; ++exponent) {
    const double power = std::ldexp(1, exponent);
    all.insert(all.end(), {power, power * random.uniform(1, 2), 1 + power, 1 - power});
  }
  for (std::size_t i = all.size(); i-- > 0;) all.push_back(-all[i]);
  for (int i = 0; i < 20'000; ++i) all.push_back(random.uniform(low, high));
  return all;
}

void check_accuracy(double (*function)(double), long double (*exact)(long double),
                    const std::vector<double>& arguments) {
  const auto error_at = [&](double x) { return last_place_error(function(x), exact(x)); };
  const double worst = std::ranges::max(arguments, {}, error_at);
  CAPTURE(worst);
  CHECK(error_at(worst) <= 4);
}

}  // namespace

TEST_CASE("portable exponentials and logarithms are within 4 units in the last place") {
  for (const double reach : {1.0, 25.0, 750.0}) {
    const std::vector<double> arguments = arguments_between(-reach, reach);
    check_accuracy(portable::exp, expl, arguments);
    check_accuracy(portable::log, logl, arguments);
    check_accuracy(portable::log1p, log1pl, arguments);
    check_accuracy(portable::tanh, tanhl, arguments);
    check_accuracy(portable::atanh, atanhl, arguments);
  }
}

TEST_CASE("portable sines and cosines are within 4 units in the last place, even near zeros") {
  std::vector<double> angles = arguments_between(-10, 10);
  for (int quarters = 1; quarters < 600'000; quarters += 1 + quarters / 100) {
    angles.push_back(quarters * std::numbers::pi / 2);
  }
  std::erase_if(angles, [](double x) { return std::isfinite(x) && std::abs(x) > 1e6; });
  check_accuracy(portable::sin, sinl, angles);
  check_accuracy(portable::cos, cosl, angles);
}

TEST_CASE("a huge angle has the sine and cosine of an angle that rounds to it") {
  for (const double x : {1.1e6, -3e9, 7e14, 1e300, -DoubleLimits::max()}) {
    const auto [sine, cosine] = portable::sin_cos(x);
    CHECK(std::abs(sine - std::sin(x)) <= std::abs(x) * DoubleLimits::epsilon());
    CHECK(std::abs(cosine - std::cos(x)) <= std::abs(x) * DoubleLimits::epsilon());
    CHECK(sine * sine + cosine * cosine == Approx(1));
  }
}

TEST_CASE("the error of a portable power grows only with the logarithm of its result") {
  for (const double base : {0.0, 1e-6, 0.3, 0.9, 0.999, 1.0, 7.5, 1e9, DoubleLimits::infinity()}) {
    for (const double exponent : {-2.0, 0.0, 0.4, 0.6, 1.0, 3.0, 1000.0, 1e7}) {
      CAPTURE(base, exponent);
      const long double exact = powl(base, exponent);
      const auto size = static_cast<double>(std::min(std::abs(logl(exact)), 750.0L));
      CHECK(last_place_error(portable::pow(base, exponent), exact) <= 4 * (1 + size));
    }
  }
}

}  // namespace rollq
