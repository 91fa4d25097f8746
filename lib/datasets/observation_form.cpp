#include "lib/datasets/observation_form.h"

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

Space logged_box(Shape shape) {
  Space box = Space::box(std::move(shape));
  box.inferred = true;
  return box;
}

/// A lone grid with room for so many frames along its channels. Other frames follow one another.
Space with_frames(const Space& space, int frames) {
  if (frames == 1) return space;
  if (lone_grid(space) == nullptr) {
    return {.kind = Space::Kind::tuple, .members = std::vector(frames, space)};
  }
  Space stack = *lone_grid(space);
  if (stack.shape.size() == 2) stack.shape.insert(stack.shape.begin(), 1);
  (stack.channels_last ? stack.shape.back() : stack.shape.front()) *= frames;
  return stack;
}

}  // namespace

ObservationForm::ObservationForm(const Space& logged, const Cell& first,
                                 const DataSettings& settings, const Seat* seat,
                                 const Seat* written)
    : settings_(settings), may_be_ragged_(first.is_ragged) {
  if (first.numbers.empty() || first.numbers.size() > kLargestCell) {
    throw BadCell(
        fmt::format("an observation must have from 1 to {} numbers", with_commas(kLargestCell)));
  }
  if (seat == nullptr) seat = written;
  frames_ = seat != nullptr ? seat->frame_stack : settings.frame_stack;
  is_undeclared_ = seat != nullptr && !seat->declared;
  const bool is_state = settings.states > 0 && first.numbers.size() == 1 &&
                        (seat == nullptr || seat->observation.shape == Shape{settings.states});
  if (is_state && (seat == nullptr || seat->spaces().observation.kind == Space::Kind::box)) {
    space_ = Space::discrete(settings.states);
  } else if (seat != nullptr && (seat->declared || written != nullptr)) {
    space_ = without_mask(seat->spaces().observation);
  } else {
    space_ = inferred(as_stated(logged, first), first, seat);
  }
  row_ = flat_observation(space_);
  if (seat == nullptr || row_.shape == seat->observation.shape) return;
  if (row_.shape.size() > 1 || row_.size() != seat->observation.size()) {
    throw BadCell(fmt::format("it is a {}, where a {} is expected", row_.describe(),
                              seat->observation.describe()));
  }
}

Space ObservationForm::as_stated(const Space& logged, const Cell& cell) const {
  const std::vector<int>& stated = settings_.observation_shape;
  if (stated.empty()) {
    const bool is_list = is_undeclared_ && logged.has_members() && lone_grid(logged) == nullptr;
    return is_list ? logged_box({std::ssize(cell.numbers)}) : logged;
  }
  if (std::accumulate(stated.begin(), stated.end(), 1.0, std::multiplies{}) !=
      static_cast<double>(cell.numbers.size())) {
    throw BadCell(fmt::format("it has {}, and data.observation_shape is [{}]",
                              counted(std::ssize(cell.numbers), "number"),
                              fmt::join(stated, ", ")));
  }
  return logged_box({stated.begin(), stated.end()});
}

Space ObservationForm::inferred(Space logged, const Cell& first, const Seat* seat) const {
  const bool is_grid = lone_grid(logged) != nullptr;
  Space& leaf = *logged.leaves().front();
  if (is_grid) leaf.channels_last = has_channels_last(leaf.shape, settings_.channels);
  const Shape grid = flat_observation(logged).shape;
  bool is_image = is_grid && first.integers && std::ranges::all_of(first.numbers, is_pixel) &&
                  std::min(grid[1], grid[2]) >= kSmallestImageSide;
  is_image = seat != nullptr ? seat->observation.is_image()
                             : settings_.images.value_or(is_image || frames_ > 1);
  if (!is_image && frames_ == 1) return logged;
  if (!is_image || !is_grid || grid[0] % frames_ != 0) {
    throw BadCell(
        fmt::format("its shape [{}] is not that of {}; see data.observation_shape, data.images and "
                    "data.frame_stack",
                    fmt::join(is_grid ? leaf.shape : grid, ", "), counted(frames_, "image")));
  }
  if (frames_ > 1) (leaf.channels_last ? leaf.shape.back() : leaf.shape.front()) /= frames_;
  leaf.dtype = "uint8";
  leaf.low = {0};
  leaf.high = {255};
  return logged;
}

ObservationMap ObservationForm::map_from(const Space& logged, const Cell& cell,
                                         const Seat* written) const {
  if (cell.is_ragged && !may_be_ragged_) throw BadCell("its lists differ in length or depth");
  try {
    if (written != nullptr) return map_from_rows(*written, cell);
    const Space stated = as_stated(logged, cell);
    if (frames_ > 1 && lone_grid(space_) != nullptr && lone_grid(stated) == nullptr) {
      throw BadCell("it is a flat list of stacked frames; give its axes in data.observation_shape");
    }
    return map_observations(stated, with_frames(space_, frames_), ValueLayout::declared);
  } catch (const UnknownOrder& error) {
    throw BadCell(fmt::format(
        "{}; give each member a column of its name, or for a Box list the columns in their order "
        "in data.columns.observation and data.columns.next_observation",
        error.what()));
  } catch (const SpaceMismatch& error) {
    throw BadCell(error.what());
  }
}

ObservationMap ObservationForm::map_from_rows(const Seat& written, const Cell& cell) const {
  const Shape& shape = written.observation.shape;
  const std::size_t size = written.observation.size() * written.frame_stack;
  if (cell.numbers.size() != size) {
    throw BadCell(fmt::format("it has {}, where an observation has {}",
                              counted(std::ssize(cell.numbers), "number"), size));
  }
  const bool by_rows = !written.declared || is_undeclared_;
  const Space from = by_rows ? plain_observation(written.observation)
                             : without_mask(written.declared->observation);
  ObservationMap map =
      map_observations(with_frames(from, written.frame_stack),
                       with_frames(by_rows ? plain_observation(row_) : space_, frames_));
  if (shape.size() != 3) return map;
  // The writer puts the channels of a grid last.
  const auto points = static_cast<std::size_t>(shape[1] * shape[2]);
  const auto place = [&](std::size_t in_row) {
    return in_row % points * (size / points) + in_row / points;
  };
  for (std::uint32_t& source : map.source) {
    if (source != ObservationMap::kOfChoice) source = static_cast<std::uint32_t>(place(source));
  }
  for (ObservationMap::Choice& choice : map.to_one_hot) choice.from = place(choice.from);
  return map;
}

void ObservationForm::write(const Cell& cell, const ObservationMap& map, Bytes& frames) const {
  frames.assign(frame_bytes() * frames_, 0);
  auto* const floats = reinterpret_cast<float*>(frames.data());
  const bool is_image = row_.is_image();
  const auto put = [&](std::size_t to, double number) {
    if (!is_image) {
      floats[to] = static_cast<float>(number);
    } else if (is_pixel(number)) {
      frames[to] = static_cast<std::uint8_t>(number);
    } else {
      throw BadCell(fmt::format(
          "{} is no pixel from 0 to 255; if these are not images, set data.images = false",
          number));
    }
  };
  for (std::size_t to = 0; to < map.source.size(); ++to) {
    if (map.source[to] != ObservationMap::kOfChoice) put(to, cell.numbers[map.source[to]]);
  }
  for (const auto& [from, to, choices, start] : map.to_one_hot) {
    // The only choice is 1 where it is one-hot already.
    const double choice = choices == 1 ? 0 : cell.numbers[from] - static_cast<double>(start);
    if (choice < 0 || choice >= static_cast<double>(choices) || choice != std::trunc(choice)) {
      throw BadCell(fmt::format("{} is not among {}, {} to {}", cell.numbers[from],
                                settings_.states > 0 ? "data.states" : "its choices", start,
                                start + choices - 1));
    }
    put(to + static_cast<std::size_t>(choice), 1);
  }
  for (const auto& [from, to, choices, start] : map.from_one_hot) {
    const auto one_hot = std::span(cell.numbers).subspan(from, choices);
    put(to, static_cast<double>(start + (std::ranges::max_element(one_hot) - one_hot.begin())));
  }
}

bool ObservationForm::is_same(ByteView one, ByteView other) const {
  if (text_of(one) == text_of(other)) return true;
  if (row_.is_image()) return false;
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
