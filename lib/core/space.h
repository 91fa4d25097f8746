// A space as its environment declares it: Gymnasium's tree, with names, types and bounds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/core/flat_space.h"

namespace rollq {

/// Where the channels of a grid of three dimensions are.
enum class Channels : std::uint8_t { automatic, first, last };

/// The most elements in an observation or action, and in its row.
constexpr std::int64_t kLargestSpace = 1 << 24;

struct Space {
  enum class Kind : std::uint8_t { box, discrete, multi_discrete, multi_binary, tuple, dict };

  Kind kind = Kind::box;
  /// Its key in a Dict. In a Tuple of a log's columns, its column.
  std::string name;
  bool has_integer_name = false;
  /// As NumPy spells it.
  std::string dtype = "float32";
  Shape shape;
  /// A Box's bounds: one for all elements, or one for each. They may be infinite.
  std::vector<double> low;
  std::vector<double> high;
  /// Element i of a Discrete or MultiDiscrete is one of `choices`[i] numbers from `start`[i] on.
  std::vector<std::int64_t> choices;
  std::vector<std::int64_t> start;
  bool channels_last = false;
  /// A log suggested it. So a Dict's order means nothing, an action may have choices that the log
  /// never took, and `low` holds the least one that it did take.
  bool inferred = false;
  /// In the order in which they were declared.
  std::vector<Space> members;

  /// Without bounds.
  static Space box(Shape shape);
  static Space discrete(std::int64_t choices, std::int64_t start = 0);

  bool has_members() const { return kind == Kind::tuple || kind == Kind::dict; }

  /// These five are for a space without members.
  std::size_t size() const;
  double low_at(std::size_t element) const { return low[low.size() == 1 ? 0 : element]; }
  double high_at(std::size_t element) const { return high[high.size() == 1 ? 0 : element]; }
  /// 0 for an element of a Box.
  std::int64_t choices_at(std::size_t element) const;
  std::int64_t start_at(std::size_t element) const { return start.empty() ? 0 : start[element]; }

  /// A Dict's are sorted by the bytes of their names, so that their declared order does not matter.
  std::vector<const Space*> members_in_row_order() const;

  /// The spaces without members, in the order of a row.
  std::vector<const Space*> leaves() const;
  std::vector<Space*> leaves();

  /// For example "Dict(position: Box(2), turn: Discrete(3, start=1))".
  std::string describe() const;

  bool operator==(const Space&) const = default;
};

/// Whether they have the same members, shapes and choices. Bounds and types may differ.
bool same_structure(const Space& one, const Space& other);

/// The member of a Dict observation that says which choices are legal. No model sees it.
constexpr std::string_view kMaskMember = "action_mask";
Space without_mask(Space observation);

/// The guess for a grid of three dimensions whose author does not say.
bool has_channels_last(const Shape& shape, Channels channels);

/// True for a Box or MultiBinary of two or three dimensions.
bool is_grid(const Space& leaf);

/// True for a grid of uint8 up to 255.
bool is_image(const Space& leaf);

/// Its only leaf, if that has two or three dimensions and so keeps its shape. Otherwise null.
const Space* lone_grid(const Space& observation);

/// A lone grid has its channels first. All else is end to end, with choices one-hot.
FlatSpace flat_observation(const Space& observation);

/// The choices of every leaf, counted from 0, and then the numbers of every Box.
FlatSpace flat_action(const Space& action);

/// For an environment that declares nothing but its rows.
Space plain_observation(const FlatSpace& row);
Space plain_action(const FlatSpace& row);

/// People write the largest float, or 1e10, where they mean no bound. This makes infinite each
/// bound of a Box that is `limit` or more away from 0, unless both are on one side of that.
void drop_large_bounds(Space& space, double limit);

/// In the form that docs/environments.md gives.
std::string space_json(const Space& space);

/// Throws FormatError.
Space parse_space(std::string_view json);

}  // namespace rollq
