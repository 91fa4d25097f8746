// Decides when fitted Q evaluation lowers its learning rate, and when it has settled.
#pragma once

#include <optional>

namespace rollq {

/// Rounds are averaged in windows. Once the loss hardly falls, a window is calm if its values are
/// those of the one before. The learning rate is cut after a calm window, and after one in which
/// the values turn round, since noise is then what moves them. A calm window after two cuts ends
/// the fit.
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

  bool is_settled() const { return is_settled_; }

  /// The present share of the first learning rate.
  double rate_share() const;

 private:
  int window_;
  double origin_;
  int rounds_ = 0;
  int cuts_ = 0;
  bool is_settled_ = false;
  double last_change_ = 0;
  Reading means_;
  std::optional<Reading> last_;
};

}  // namespace rollq
