#include "lib/dashboard/curves.h"

#include <cmath>

namespace rollq {

void Curves::Point::take_in(const Point& other) {
  if (count == 0) {
    *this = other;
    return;
  }
  count += other.count;
  const double share = static_cast<double>(other.count) / static_cast<double>(count);
  for (const auto mean : {&Point::update, &Point::steps, &Point::time, &Point::value}) {
    this->*mean = std::lerp(this->*mean, other.*mean, share);
  }
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  if (other.last_update < last_update) return;
  last_update = other.last_update;
  last = other.last;
}

void Curves::Curve::add(const MetricRow& place, double value) {
  ++count;
  points.try_emplace(points.end(), place.update >> shift)
      ->second.take_in({1, place.update, value, static_cast<double>(place.update),
                        static_cast<double>(place.steps), place.time, value, value, value});
  while (points.size() > kMaxPoints) {
    ++shift;
    for (const auto& [key, point] : std::exchange(points, {})) points[key >> 1].take_in(point);
  }
}

Json Curves::Curve::json(const std::string& name) const {
  const auto column = [&](double Point::* field) {
    Json values = Json::array();
    for (const auto& [key, point] : points) values.push_back(point.*field);
    return values;
  };
  Json json;
  json["name"] = name;
  json["count"] = count;
  json["last"] = points.rbegin()->second.last;
  json["updates"] = column(&Point::update);
  json["steps"] = column(&Point::steps);
  json["times"] = column(&Point::time);
  json["mean"] = column(&Point::value);
  if (std::cmp_equal(count, points.size())) return json;
  json["low"] = column(&Point::low);
  json["high"] = column(&Point::high);
  return json;
}

Curves::Curve* Curves::curve_named(const std::string& name) {
  if (const auto found = curves_.find(name); found != curves_.end()) return &found->second;
  if (curves_.size() < kMaxCurves) return &curves_[name];
  has_more_ = true;
  return nullptr;
}

void Curves::add(const MetricRow& row) {
  for (const auto& [name, value] : row.values) {
    if (!std::isfinite(value)) continue;
    if (Curve* curve = curve_named(name)) curve->add(row, value);
  }
}

void Curves::add_reading(const std::string& name, std::int64_t step, double value) {
  if (!std::isfinite(value)) return;
  if (Curve* curve = curve_named(name)) {
    const std::int64_t number = curve->count + 1;
    curve->add({.update = number, .steps = step < 0 ? number : step}, value);
  }
}

void Curves::rewind(std::int64_t update) {
  for (auto& [name, curve] : curves_) {
    while (!curve.points.empty() && curve.points.rbegin()->second.last_update > update) {
      curve.count -= curve.points.extract(std::prev(curve.points.end())).mapped().count;
    }
  }
  std::erase_if(curves_, [](const auto& named) { return named.second.points.empty(); });
}

Json Curves::json() const {
  Json json;
  Json& listed = json["curves"] = Json::array();
  for (const auto& [name, curve] : curves_) listed.push_back(curve.json(name));
  json["has_more"] = has_more_;
  return json;
}

}  // namespace rollq
