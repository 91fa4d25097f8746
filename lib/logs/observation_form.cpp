#include "lib/logs/observation_form.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cfloat>
#include <cmath>
#include <cstring>
#include <numeric>

#include "lib/core/text.h"

namespace rollq::logs {
namespace {

/// A smaller grid of whole numbers is more likely a game's board.
constexpr std::int64_t kSmallestImageSide = 20;

bool is_pixel(double number) {
  return number >= 0 && number <= 255 && number == std::trunc(number);
}

FlatSpace unbounded_box(Shape shape) {
  const auto size = std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies{});
  FlatSpace space = FlatSpace::box(std::vector(size, -INFINITY), std::vector(size, INFINITY));
  space.shape = std::move(shape);
  return space;
}

Shape logged_shape(const Cell& first, const DataSettings& settings) {
  const std::vector<int>& stated = settings.observation_shape;
  if (stated.empty()) return first.shape;
  if (std::accumulate(stated.begin(), stated.end(), 1.0, std::multiplies{}) !=
      static_cast<double>(first.numbers.size())) {
    throw BadCell(fmt::format("it has {}, and data.observation_shape is [{}]",
                              counted(std::ssize(first.numbers), "number"),
                              fmt::join(stated, ", ")));
  }
  return {stated.begin(), stated.end()};
}

}  // namespace

ObservationForm::ObservationForm(const Cell& first, const DataSettings& settings, const Seat* seat,
                                 bool has_channels_last)
    : frames_(seat != nullptr ? seat->frame_stack : settings.frame_stack),
      states_(first.numbers.size() == 1 || seat == nullptr ? settings.states : 0),
      logged_size_(states_ > 0 ? 1 : first.numbers.size()) {
  if (logged_size_ == 0 || logged_size_ > kLargestCell) {
    throw BadCell(
        fmt::format("an observation must have from 1 to {} numbers", with_commas(kLargestCell)));
  }
  const Shape shape = logged_shape(first, settings);
  space_ = unbounded_box({states_ > 0 ? states_ : std::ssize(first.numbers)});
  const bool is_grid = states_ == 0 && (shape.size() == 2 || shape.size() == 3);
  if (is_grid) take_grid(shape, has_channels_last);

  const Shape grid = space_.shape;
  bool is_image = is_grid && first.integers && std::ranges::all_of(first.numbers, is_pixel) &&
                  std::min(grid[1], grid[2]) >= kSmallestImageSide;
  is_image = seat != nullptr ? seat->observation.is_image()
                             : settings.images.value_or(is_image || frames_ > 1);
  if (is_image && is_grid && grid[0] % frames_ == 0) {
    space_ = FlatSpace::image(grid[0] / frames_, grid[1], grid[2]);
  } else if (is_image || frames_ > 1) {
    throw BadCell(
        fmt::format("its shape [{}] is not that of {}; see data.observation_shape, data.images and "
                    "data.frame_stack",
                    fmt::join(shape, ", "), counted(frames_, "image")));
  }
  if (seat == nullptr) return;
  const FlatSpace& wanted = seat->observation;
  if (wanted.shape != space_.shape && (wanted.size() != space_.size() || is_grid)) {
    throw BadCell(
        fmt::format("it is a {}, where a {} is expected", space_.describe(), wanted.describe()));
  }
  space_ = wanted;
}

void ObservationForm::take_grid(const Shape& shape, bool has_channels_last) {
  if (shape.size() == 2) {
    space_.shape = {1, shape[0], shape[1]};
    return;
  }
  const bool has_them_first =
      (shape[1] == shape[2] && shape[0] != shape[1]) || shape[0] < std::min(shape[1], shape[2]);
  if (has_them_first && !has_channels_last) {
    space_.shape = shape;
    return;
  }
  space_.shape = {shape[2], shape[0], shape[1]};
  last_channels_ = static_cast<std::size_t>(shape[2]);
}

void ObservationForm::write(const Cell& cell, Bytes& frames) const {
  if (cell.numbers.size() != logged_size_) {
    throw BadCell(fmt::format("it has {}, where an observation has {}",
                              counted(std::ssize(cell.numbers), "number"), logged_size_));
  }
  frames.assign(frame_bytes() * frames_, 0);
  auto* const floats = reinterpret_cast<float*>(frames.data());
  if (states_ > 0) {
    const double state = cell.numbers.front();
    const bool is_state = state >= 0 && state < states_ && state == std::trunc(state);
    if (!is_state) {
      throw BadCell(fmt::format("{} is not among data.states, 0 to {}", state, states_ - 1));
    }
    floats[static_cast<std::size_t>(state)] = 1;
    return;
  }
  const bool is_image = space_.is_image();
  for (std::size_t channel = 0, to = 0; channel < last_channels_; ++channel) {
    for (std::size_t from = channel; from < logged_size_; from += last_channels_, ++to) {
      const double number = cell.numbers[from];
      if (!is_image) {
        floats[to] = static_cast<float>(number);
      } else if (is_pixel(number)) {
        frames[to] = static_cast<std::uint8_t>(number);
      } else {
        throw BadCell(fmt::format(
            "{} is no pixel from 0 to 255; if these are not images, set data.images = false",
            number));
      }
    }
  }
}

bool ObservationForm::is_same(ByteView one, ByteView other) const {
  if (text_of(one) == text_of(other)) return true;
  if (space_.is_image()) return false;
  for (std::size_t at = 0; at < one.size(); at += sizeof(float)) {
    float a = 0;
    float b = 0;
    std::memcpy(&a, &one[at], sizeof a);
    std::memcpy(&b, &other[at], sizeof b);
    if (std::abs(a - b) > 8 * FLT_EPSILON * std::max(std::abs(a), 1.0F)) return false;
  }
  return true;
}

}  // namespace rollq::logs
