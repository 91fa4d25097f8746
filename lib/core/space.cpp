#include "lib/core/space.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestSpaceText = 400;

bool is_one_hot(const Space& leaf) { return !leaf.choices.empty(); }

std::vector<double> as_doubles(const std::vector<float>& bounds) {
  const bool is_uniform = std::ranges::adjacent_find(bounds, std::not_equal_to()) == bounds.end();
  return {bounds.begin(), is_uniform ? bounds.begin() + 1 : bounds.end()};
}

}  // namespace

Space Space::box(Shape shape) {
  return {.shape = std::move(shape), .low = {-INFINITY}, .high = {INFINITY}};
}

Space Space::discrete(std::int64_t choices, std::int64_t start) {
  return {.kind = Kind::discrete, .dtype = "int64", .choices = {choices}, .start = {start}};
}

std::size_t Space::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

std::int64_t Space::choices_at(std::size_t element) const {
  if (kind == Kind::multi_binary) return 2;
  return choices.empty() ? 0 : choices[element];
}

std::vector<const Space*> Space::members_in_row_order() const {
  std::vector<const Space*> ordered;
  ordered.reserve(members.size());
  for (const Space& member : members) ordered.push_back(&member);
  if (kind == Kind::dict) std::ranges::stable_sort(ordered, {}, &Space::name);
  return ordered;
}

std::vector<const Space*> Space::leaves() const {
  if (!has_members()) return {this};
  std::vector<const Space*> all;
  for (const Space* member : members_in_row_order()) {
    std::ranges::copy(member->leaves(), std::back_inserter(all));
  }
  return all;
}

std::vector<Space*> Space::leaves() {
  if (!has_members()) return {this};
  std::vector<Space*> all;
  for (const Space* member : members_in_row_order()) {
    std::ranges::copy(members[member - members.data()].leaves(), std::back_inserter(all));
  }
  return all;
}

std::string Space::describe() const {
  if (kind == Kind::box) return fmt::format("Box({})", fmt::join(shape, ", "));
  if (kind == Kind::multi_binary) return fmt::format("MultiBinary({})", fmt::join(shape, ", "));
  std::string text = kind == Kind::dict ? "Dict(" : "Tuple(";
  if (!has_members()) {
    text = fmt::format("{}Discrete({}", kind == Kind::discrete ? "" : "Multi",
                       fmt::join(choices, ", "));
    const bool starts_at_zero = std::ranges::all_of(start, std::logical_not());
    if (!starts_at_zero) text += fmt::format(", start={}", fmt::join(start, ", "));
  }
  for (const Space& member : members) {
    if (text.size() > kLongestSpaceText) break;
    text += &member == members.data() ? "" : ", ";
    text += (member.name.empty() ? "" : printable(member.name) + ": ") + member.describe();
  }
  return shortened(text, kLongestSpaceText) + ")";
}

bool same_structure(const Space& one, const Space& other) {
  const auto own = [](const Space& space) {
    return std::tie(space.kind, space.name, space.shape, space.choices, space.start,
                    space.channels_last);
  };
  return own(one) == own(other) &&
         std::ranges::equal(one.members_in_row_order(), other.members_in_row_order(),
                            [](const Space* a, const Space* b) { return same_structure(*a, *b); });
}

Space without_mask(Space observation) {
  if (observation.kind == Space::Kind::dict) {
    std::erase_if(observation.members, [](const Space& one) { return one.name == kMaskMember; });
  }
  return observation;
}

bool has_channels_last(const Shape& shape, Channels channels) {
  if (shape.size() != 3) return false;
  if (channels != Channels::automatic) return channels == Channels::last;
  const bool ends_square = shape[1] == shape[2] && shape[0] != shape[1];
  return !ends_square && shape[0] >= std::min(shape[1], shape[2]);
}

bool is_grid(const Space& leaf) {
  return !is_one_hot(leaf) && (leaf.shape.size() == 2 || leaf.shape.size() == 3);
}

bool is_image(const Space& leaf) {
  return is_grid(leaf) && leaf.kind == Space::Kind::box && leaf.dtype == "uint8" &&
         std::ranges::max(leaf.high) == 255;
}

const Space* lone_grid(const Space& observation) {
  const std::vector<const Space*> leaves = observation.leaves();
  return leaves.size() == 1 && is_grid(*leaves.front()) ? leaves.front() : nullptr;
}

FlatSpace flat_observation(const Space& observation) {
  const Space seen = without_mask(observation);
  std::size_t size = 0;
  for (const Space* leaf : seen.leaves()) {
    size +=
        is_one_hot(*leaf) ? std::reduce(leaf->choices.begin(), leaf->choices.end()) : leaf->size();
  }
  FlatSpace row = FlatSpace::box(std::vector(size, -INFINITY), std::vector(size, INFINITY));
  const Space* grid = lone_grid(seen);
  if (grid == nullptr) return row;
  row.shape = grid->shape;
  if (row.shape.size() == 2) row.shape.insert(row.shape.begin(), 1);
  if (grid->channels_last) std::ranges::rotate(row.shape, row.shape.end() - 1);
  return is_image(*grid) ? FlatSpace::image(row.shape[0], row.shape[1], row.shape[2]) : row;
}

FlatSpace flat_action(const Space& action) {
  std::vector<std::int32_t> choices;
  std::vector<float> low;
  std::vector<float> high;
  for (const Space* leaf : action.leaves()) {
    for (std::size_t element = 0; element < leaf->size(); ++element) {
      if (leaf->kind == Space::Kind::box) {
        low.push_back(static_cast<float>(leaf->low_at(element)));
        high.push_back(static_cast<float>(leaf->high_at(element)));
      } else {
        choices.push_back(static_cast<std::int32_t>(leaf->choices_at(element)));
      }
    }
  }
  return FlatSpace::action(std::move(choices), std::move(low), std::move(high));
}

Space plain_observation(const FlatSpace& row) {
  return {.dtype = row.is_image() ? "uint8" : "float32",
          .shape = row.shape,
          .low = as_doubles(row.low),
          .high = as_doubles(row.high)};
}

Space plain_action(const FlatSpace& row) {
  if (row.kind == FlatSpace::Kind::discrete) return Space::discrete(row.choices);
  Space choices{.kind = Space::Kind::multi_discrete,
                .dtype = "int64",
                .shape = {std::ssize(row.parts)},
                .choices = {row.parts.begin(), row.parts.end()},
                .start = std::vector<std::int64_t>(row.parts.size())};
  if (row.low.empty()) return choices;
  Space numbers{
      .shape = {std::ssize(row.low)}, .low = as_doubles(row.low), .high = as_doubles(row.high)};
  if (row.parts.empty()) return numbers;
  return {.kind = Space::Kind::tuple, .members = {choices, numbers}};
}

void drop_large_bounds(Space& space, double limit) {
  for (Space* leaf : space.leaves()) {
    if (leaf->kind != Space::Kind::box) continue;
    const std::size_t count = std::max(leaf->low.size(), leaf->high.size());
    leaf->low.resize(count, leaf->low.front());
    leaf->high.resize(count, leaf->high.front());
    for (std::size_t i = 0; i < count; ++i) {
      if (leaf->low[i] >= limit || leaf->high[i] <= -limit) continue;
      if (leaf->low[i] <= -limit) leaf->low[i] = -INFINITY;
      if (leaf->high[i] >= limit) leaf->high[i] = INFINITY;
    }
  }
}

}  // namespace rollq
