// Decides when fitted Q evaluation lowers its learning rate, and when it has settled.
#pragma once

#include <optional>

namespace rollq {

/// Rounds are averaged in windows. A window is calm if its values are those of the one before, and
/// its loss is hardly less. Each calm window lowers the learning rate, and the third ends the fit.
class Settling {
 public:
  /// In units of the spread of the logged returns.
  struct Reading {
    /// Mean values of some first states, and of some states anywhere.
    double start_value = 0;
    double value = 0;
    double loss = 0;
  };

  /// `origin` is what the values are counted from, in the same units.
  Settling(int window, double origin) : window_(window), origin_(origin) {}

  void add(const Reading& round);

  bool is_settled() const { return calm_windows_ == kCalmWindows; }

  /// Of the first learning rate.
  double rate_share() const;

 private:
  static constexpr int kCalmWindows = 3;

  int window_;
  double origin_;
  int rounds_ = 0;
  int calm_windows_ = 0;
  Reading means_;
  std::optional<Reading> last_;
};

}  // namespace rollq
