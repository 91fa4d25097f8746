// The parameters that a study varies.
#pragma once

#include <cstdint>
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

  bool is_log() const { return kind == Kind::log_uniform || kind == Kind::log_whole; }
  bool is_discrete() const { return kind != Kind::uniform && kind != Kind::log_uniform; }
};

using SearchSpace = std::vector<Parameter>;

/// One number for each parameter: its value, or the index of its choice.
using Point = std::vector<double>;

/// Lays the parameter's range over [0, 1], by its logarithm if it is a log range, so that a uniform
/// `share` gives its prior. Each whole number or choice owns a cell, whose middle `share_of` gives.
double value_at(const Parameter& parameter, double share);
double share_of(const Parameter& parameter, double value);

Point random_point(const SearchSpace& space, RandomStream& random);

/// How many points a space of discrete parameters has.
double grid_size(const SearchSpace& space);

}  // namespace rollq
