// The parameters that a study varies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/random.h"
#include "lib/core/setting_value.h"

namespace rollq {

struct Parameter {
  enum class Kind : std::uint8_t { uniform, log_uniform, whole, log_whole, choice };

  std::string name;
  Kind kind = Kind::uniform;
  /// Both ends are in the range. For a choice they are its first and last index.
  double low = 0;
  double high = 0;
  /// Any TOML values, lists too. They have no order.
  std::vector<SettingValue> choices;
  /// Where it was stated, for errors.
  std::string origin;

  /// A conditional parameter exists only if the parameter `parent` exists and has drawn one of the
  /// choices in `branches`. The others have -1 and no branches.
  int parent = -1;
  std::vector<int> branches;
  /// For a range inside a choice: the indices of the items that lead to it from that choice.
  std::optional<std::vector<std::size_t>> path;

  bool is_inner() const { return path.has_value(); }
  bool is_log() const { return kind == Kind::log_uniform || kind == Kind::log_whole; }
  bool is_discrete() const { return kind != Kind::uniform && kind != Kind::log_uniform; }
};

using SearchSpace = std::vector<Parameter>;

/// One number for each parameter: its value, or the index of its choice.
using Point = std::vector<double>;

/// False for a conditional parameter whose choice was not drawn.
bool is_active(const SearchSpace& space, const Point& point, std::size_t index);

/// Sets each inactive parameter to its lower end, so that points of equal meaning are equal.
Point canonical(const SearchSpace& space, Point point);

/// Lays the parameter's range over [0, 1], by its logarithm if it is a log range, so that a uniform
/// `share` gives its prior. Each whole number or choice owns a cell, whose middle `share_of` gives.
double value_at(const Parameter& parameter, double share);
double share_of(const Parameter& parameter, double value);

/// It draws inactive parameters too, so a caller may change a choice.
Point random_point(const SearchSpace& space, RandomStream& random);

/// How many points of different meaning a space of discrete parameters has.
double grid_size(const SearchSpace& space);

/// The canonical point of that number among them. The last parameter varies fastest.
Point grid_point(const SearchSpace& space, std::int64_t number);

}  // namespace rollq
