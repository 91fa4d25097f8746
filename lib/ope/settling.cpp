#include "lib/ope/settling.h"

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
constexpr int kMinCuts = 2;
/// With a lower rate still, a fit that had far to go would look calm.
constexpr int kMaxCuts = 4;

}  // namespace

void Settling::add(const Reading& round) {
  means_.start_value += round.start_value / window_;
  means_.value += round.value / window_;
  means_.loss += round.loss / window_;
  if (++rounds_ % window_ != 0) return;
  const Reading now = std::exchange(means_, {});
  const std::optional<Reading> before = std::exchange(last_, now);
  if (!before) return;
  const double change = now.start_value - before->start_value;
  const bool has_turned = change * std::exchange(last_change_, change) < 0;
  if (now.loss < kCalmLossShare * before->loss && now.loss > kNegligibleLoss) return;
  const double tolerance = kCalmChange * std::max(std::abs(origin_ + now.start_value), 1.0);
  const bool is_calm = std::max(std::abs(change), std::abs(now.value - before->value)) <= tolerance;
  is_settled_ = is_calm && cuts_ >= kMinCuts;
  if ((is_calm || has_turned) && cuts_ < kMaxCuts) {
    ++cuts_;
    // A cut shifts the values too, which is no turn.
    last_change_ = 0;
  }
}

double Settling::rate_share() const { return std::pow(kRateCut, cuts_); }

}  // namespace rollq
