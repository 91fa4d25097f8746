// Metrics over time, in the same small room however many updates there are.
#pragma once

#include "lib/broker/status_json.h"
#include "lib/core/metrics.h"

namespace rollq {

/// Each point stands for a range of updates, with their mean, least and greatest value. The ranges
/// double whenever there are too many, so no spike is lost.
class Curves {
 public:
  static constexpr std::size_t kMaxPoints = 600;
  static constexpr std::size_t kMaxCurves = 200;

  /// In any order. Values that are not finite are left out.
  void add(const MetricRow& row);

  /// What a program reports. `step` is negative if it gave none.
  void add_reading(const std::string& name, std::int64_t step, double value);

  /// Drops each point that has a later update in it.
  void rewind(std::int64_t update);

  /// `curves`: [{name, count, last, updates, steps, times, mean, low, high}]; `has_more`.
  Json json() const;

 private:
  struct Point {
    std::int64_t count = 0;
    std::int64_t last_update = 0;
    double last = 0;
    /// Means.
    double update = 0;
    double steps = 0;
    double time = 0;
    double value = 0;
    double low = 0;
    double high = 0;

    void take_in(const Point& other);
  };

  struct Curve {
    std::int64_t count = 0;
    /// By update >> shift.
    std::map<std::int64_t, Point> points;
    int shift = 0;

    void add(const MetricRow& place, double value);
    Json json(const std::string& name) const;
  };

  /// Null past kMaxCurves.
  Curve* curve_named(const std::string& name);

  std::map<std::string, Curve> curves_;
  bool has_more_ = false;
};

}  // namespace rollq
