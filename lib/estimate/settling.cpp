#include "lib/estimate/settling.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rollq {
namespace {

/// A share of the value itself, or of the spread of returns if that is more.
constexpr double kCalmChange = 0.005;
constexpr double kCalmLossShare = 0.85;
/// Errors of about 1% of the spread, whose further fall is not worth waiting for.
constexpr double kNegligibleLoss = 5e-5;
constexpr double kRateCut = 0.25;

}  // namespace

void Settling::add(const Reading& round) {
  means_.start_value += round.start_value / window_;
  means_.value += round.value / window_;
  means_.loss += round.loss / window_;
  if (++rounds_ % window_ != 0) return;
  const Reading now = std::exchange(means_, {});
  const std::optional<Reading> before = std::exchange(last_, now);
  if (!before) return;
  const double tolerance = kCalmChange * std::max(std::abs(origin_ + now.start_value), 1.0);
  if (std::abs(now.start_value - before->start_value) <= tolerance &&
      std::abs(now.value - before->value) <= tolerance &&
      (now.loss >= kCalmLossShare * before->loss || now.loss <= kNegligibleLoss)) {
    ++calm_windows_;
  }
}

double Settling::rate_share() const { return std::pow(kRateCut, calm_windows_); }

}  // namespace rollq
