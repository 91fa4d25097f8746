#include "lib/core/flat_space.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

namespace rollq {

FlatSpace FlatSpace::box(std::vector<float> low, std::vector<float> high) {
  Shape shape{static_cast<std::int64_t>(low.size())};
  return {.shape = std::move(shape), .low = std::move(low), .high = std::move(high)};
}

FlatSpace FlatSpace::discrete(std::int32_t choices) {
  return {.kind = Kind::discrete, .dtype = DType::i32, .choices = choices};
}

FlatSpace FlatSpace::composite(std::vector<std::int32_t> parts, std::vector<float> low,
                               std::vector<float> high) {
  Shape shape{std::ssize(parts) + std::ssize(low)};
  return {.kind = Kind::composite,
          .shape = std::move(shape),
          .low = std::move(low),
          .high = std::move(high),
          .parts = std::move(parts)};
}

FlatSpace FlatSpace::action(std::vector<std::int32_t> choices, std::vector<float> low,
                            std::vector<float> high) {
  if (choices.empty()) return box(std::move(low), std::move(high));
  if (choices.size() == 1 && low.empty()) return discrete(choices.front());
  return composite(std::move(choices), std::move(low), std::move(high));
}

FlatSpace FlatSpace::image(std::int64_t channels, std::int64_t height, std::int64_t width) {
  const auto pixels = static_cast<std::size_t>(channels * height * width);
  return {.dtype = DType::u8,
          .shape = {channels, height, width},
          .low = std::vector<float>(pixels, 0),
          .high = std::vector<float>(pixels, 255)};
}

std::size_t FlatSpace::size() const {
  return kind == Kind::discrete ? 1 : parts.size() + low.size();
}

std::size_t FlatSpace::mask_size() const {
  return std::accumulate(parts.begin(), parts.end(), static_cast<std::size_t>(choices));
}

Shape FlatSpace::column_shape(std::size_t rows) const {
  Shape whole{static_cast<std::int64_t>(rows)};
  for (const std::int64_t dimension : shape) whole.push_back(dimension);
  return whole;
}

std::string FlatSpace::describe() const {
  if (kind == Kind::discrete) return fmt::format("Discrete({})", choices);
  if (kind == Kind::box) return fmt::format("Box({})", fmt::join(shape, ", "));
  const std::string box = low.empty() ? "" : fmt::format(" and Box({})", low.size());
  return fmt::format("Choices({}){}", fmt::join(parts, ", "), box);
}

ActionUnits::ActionUnits(double low, double high) {
  if (!std::isfinite(high - low) || high == low) return;
  centre = (low + high) / 2;
  reach = (high - low) / 2;
}

}  // namespace rollq
