// An observation or action as a row of numbers, which is how models and batches hold it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/core/columns.h"

namespace rollq {

struct FlatSpace {
  enum class Kind : std::uint8_t { box, discrete, composite };

  Kind kind = Kind::box;
  DType dtype = DType::f32;
  /// The shape of one value; empty for a discrete space.
  Shape shape;
  /// A box's bounds, one for each element. They may be infinite.
  std::vector<float> low;
  std::vector<float> high;
  /// A discrete space holds 0 to choices - 1.
  std::int32_t choices = 0;
  /// The choices of each discrete part of a composite action. Its value is f32: one choice for each
  /// part, then one number for each of the bounds.
  std::vector<std::int32_t> parts;

  static FlatSpace box(std::vector<float> low, std::vector<float> high);
  static FlatSpace discrete(std::int32_t choices);
  static FlatSpace composite(std::vector<std::int32_t> parts, std::vector<float> low = {},
                             std::vector<float> high = {});
  /// Whichever of those three kinds holds such choices and numbers.
  static FlatSpace action(std::vector<std::int32_t> choices, std::vector<float> low,
                          std::vector<float> high);
  /// A box of u8[channels, height, width].
  static FlatSpace image(std::int64_t channels, std::int64_t height, std::int64_t width);

  bool is_image() const { return kind == Kind::box && dtype == DType::u8; }

  /// The number of choices of each discrete part, whatever its kind.
  std::vector<std::int32_t> choice_counts() const {
    return kind == Kind::discrete ? std::vector{choices} : parts;
  }

  /// Elements in one value.
  std::size_t size() const;

  /// Elements in a mask of this space: one for each choice of each discrete part.
  std::size_t mask_size() const;

  /// The shape of a column of `rows` values.
  Shape column_shape(std::size_t rows) const;

  /// For example "Box(4)", "Discrete(2)" or "Choices(3, 2) and Box(1)".
  std::string describe() const;

  bool operator==(const FlatSpace&) const = default;
};

/// A continuous action in its environment's units is centre + reach * a policy's output.
struct ActionUnits {
  ActionUnits() = default;
  /// Without two different finite bounds, the output is the action.
  ActionUnits(double low, double high);

  double centre = 0;
  double reach = 1;

  bool operator==(const ActionUnits&) const = default;
};

}  // namespace rollq
