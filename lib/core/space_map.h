// How the values of one space are read as those of another that means the same: a log's as a
// policy's, or an environment's as those of a policy that learnt from logs.
//
// Members are paired by name, and else by their order where that has only one reading.
#pragma once

#include <span>
#include <stdexcept>

#include "lib/core/space.h"

namespace rollq {

/// Says which member does not fit, and why. Whoever knows the two spaces' origins adds the advice.
class SpaceMismatch : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The members may fit, but nothing says in which order.
class UnknownOrder : public SpaceMismatch {
 public:
  using SpaceMismatch::SpaceMismatch;
};

/// How the numbers of a value lie.
enum class ValueLayout : std::uint8_t {
  /// As flat_observation has them.
  row,
  /// Leaf after leaf in their declared order, each with its own axes.
  declared,
};

struct ObservationMap {
  /// A choice that is one number on one side, and one-hot on the other.
  struct Choice {
    std::size_t from = 0;
    std::size_t to = 0;
    std::int64_t choices = 0;
    std::int64_t start = 0;
  };

  /// In `source`, an element that a Choice fills.
  static constexpr std::uint32_t kOfChoice = UINT32_MAX;

  /// For each element of the row of `to`, the element of `from` that it is a copy of.
  std::vector<std::uint32_t> source;
  std::vector<Choice> to_one_hot;
  std::vector<Choice> from_one_hot;

  /// Whether each element stays where it is.
  bool keeps_places() const;
};

/// Neither has a mask. `from` may have members that `to` lacks. Throws SpaceMismatch.
ObservationMap map_observations(const Space& from, const Space& to,
                                ValueLayout layout = ValueLayout::row);

/// One element of an action.
struct ActionElement {
  const Space* leaf = nullptr;
  std::size_t in_leaf = 0;
  /// Its place in the row that flat_action describes.
  std::size_t in_row = 0;

  std::int64_t choices() const { return leaf->choices_at(in_leaf); }
  std::int64_t start() const { return leaf->start_at(in_leaf); }
};

struct ActionPair {
  ActionElement from;
  ActionElement to;
};

/// One for each element, in the order of the row of `to`. They point into both spaces. Throws
/// SpaceMismatch.
std::vector<ActionPair> pair_actions(const Space& from, const Space& to);

}  // namespace rollq
