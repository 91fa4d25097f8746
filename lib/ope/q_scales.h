// What fitted Q evaluation's network is shown, and what its outputs mean.
#pragma once

#include "lib/model/policy.h"
#include "lib/ope/logged_episodes.h"

namespace rollq {

/// Under a time limit a state's value depends on the steps that are left, and with gamma = 1 it is
/// finite only for that reason. So the network sees the step too, and values are kept within what
/// the log's rewards could add up to by the horizon.
class QScales {
 public:
  /// `episodes` must outlive it.
  QScales(const LoggedEpisodes& episodes, double gamma);

  std::size_t inputs() const { return episodes_.inputs() + kClockInputs; }
  void write_inputs(std::size_t episode, std::size_t t, std::span<float> inputs) const;

  /// The sum of the discounts from step `t` to the horizon.
  double steps_left(std::size_t t) const { return steps_left_[t]; }

  /// The value of an output at step `t`.
  double value_of(float output, std::size_t t) const {
    return std::clamp(origin_ + unit_ * output, least_reward_ * steps_left_[t],
                      most_reward_ * steps_left_[t]);
  }
  double output_for(double value) const { return (value - origin_) / unit_; }

 private:
  static constexpr std::size_t kClockInputs = 2;

  void measure_observations();
  void measure_returns(double gamma);

  const LoggedEpisodes& episodes_;
  ObservationFilter filter_;
  std::vector<double> steps_left_;
  /// These take in 0, which is what an episode earns once it has ended.
  double least_reward_ = 0;
  double most_reward_ = 0;
  /// The mean and the spread of the logged returns from each row on.
  double origin_ = 0;
  double unit_ = 1;
};

}  // namespace rollq
