#include "lib/core/space_map.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <map>
#include <numeric>

#include "lib/core/text.h"

namespace rollq {
namespace {

using Leaves = std::vector<const Space*>;

/// Leaves on each side that hold the same elements in the same order.
struct LeafMatch {
  Leaves from;
  Leaves to;
  /// For a message: "it", or "its member 'a.b'".
  std::string subject;
  const Space* wanted = nullptr;
};

std::string subject_at(const std::string& path) {
  return path.empty() ? "it" : fmt::format("its member '{}'", printable(shortened(path, 80)));
}

/// Tables change the case of a name, and its spaces.
std::string folded_name(std::string name) {
  for (char& letter : name) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (letter == ' ' || letter == '-') letter = '_';
  }
  return name;
}

std::string without_digits(std::string name) {
  std::erase_if(name, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return name;
}

/// The order in which a flat list would hold a Dict's members.
Leaves listed_members(const Space& space, const std::string& path) {
  Leaves members = space.members_in_row_order();
  if (space.kind == Space::Kind::tuple || members.size() < 2) return members;
  const auto is_numbered_alike = [&](const Space* member) {
    return without_digits(member->name) == without_digits(members.front()->name);
  };
  if (space.inferred && std::ranges::all_of(members, is_numbered_alike)) {
    std::ranges::sort(members, [](const Space* one, const Space* other) {
      return strverscmp(one->name.c_str(), other->name.c_str()) < 0;
    });
    return members;
  }
  // Gymnasium flattens a Dict in its declared order, and rollq and RLlib in that of its names.
  if (!space.inferred && std::ranges::is_sorted(members)) return members;
  throw UnknownOrder(
      fmt::format("{} is a {} on one side and has no names on the other, so the order of those "
                  "members is not known",
                  subject_at(path), space.describe()));
}

Leaves listed_leaves(const Space& space, const std::string& path) {
  if (!space.has_members()) return {&space};
  Leaves all;
  for (const Space* member : listed_members(space, path)) {
    std::ranges::copy(listed_leaves(*member, path), std::back_inserter(all));
  }
  return all;
}

/// For each member of `to`, the one of `from` with its name, or null.
Leaves namesakes(const Space& from, const Space& to) {
  std::map<std::string, const Space*> exact;
  std::map<std::string, const Space*> folded;
  for (const Space& member : from.members) {
    if (member.name.empty() && from.kind == Space::Kind::tuple) continue;
    // A name that two members share says nothing.
    for (const auto& [entry, is_new] :
         {exact.emplace(member.name, &member), folded.emplace(folded_name(member.name), &member)}) {
      if (!is_new) entry->second = nullptr;
    }
  }
  Leaves found;
  for (const Space& member : to.members) {
    const Space* namesake = exact[member.name];
    if (namesake == nullptr && (from.inferred || to.inferred)) {
      namesake = folded[folded_name(member.name)];
    }
    found.push_back(namesake);
  }
  return found;
}

/// Whether two declared Dicts differ only in names that have kept their places.
bool is_renamed(const Space& from, const Space& to) {
  if (from.inferred || to.inferred || from.members.size() != to.members.size()) return false;
  const Leaves ours = from.members_in_row_order();
  const Leaves theirs = to.members_in_row_order();
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const bool has_moved = std::ranges::count(to.members, ours[i]->name, &Space::name) > 0;
    if (ours[i]->name != theirs[i]->name && has_moved) return false;
  }
  return true;
}

bool wraps_members(const Space& space) {
  return space.members.size() == 1 && space.members.front().has_members();
}

void match_leaves(const Space& from, const Space& to, const std::string& path,
                  std::vector<LeafMatch>& matches) {
  const auto match_members = [&](const Leaves& ours, const Leaves& theirs) {
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      const std::string name = theirs[i]->name.empty() ? std::to_string(i) : theirs[i]->name;
      match_leaves(*ours[i], *theirs[i], path.empty() ? name : fmt::format("{}.{}", path, name),
                   matches);
    }
  };
  if (from.has_members() && to.has_members()) {
    const Leaves found = namesakes(from, to);
    const auto missing = std::ranges::find(found, nullptr);
    if (missing == found.end()) {
      Leaves declared;
      for (const Space& member : to.members) declared.push_back(&member);
      return match_members(found, declared);
    }
    const bool are_dicts = from.kind == Space::Kind::dict && to.kind == Space::Kind::dict;
    const bool are_tuples = from.kind == Space::Kind::tuple && to.kind == Space::Kind::tuple;
    if (are_dicts ? is_renamed(from, to) : are_tuples && from.members.size() == to.members.size()) {
      return match_members(from.members_in_row_order(), to.members_in_row_order());
    }
    if (wraps_members(from)) return match_leaves(from.members.front(), to, path, matches);
    if (wraps_members(to)) return match_leaves(from, to.members.front(), path, matches);
    if (are_dicts) {
      throw SpaceMismatch(
          fmt::format("{} is a {}, which lacks '{}'", subject_at(path), from.describe(),
                      printable(shortened(to.members[missing - found.begin()].name, 80))));
    }
  }
  matches.push_back({listed_leaves(from, path), listed_leaves(to, path), subject_at(path), &to});
}

std::vector<LeafMatch> matched_leaves(const Space& from, const Space& to) {
  std::vector<LeafMatch> matches;
  match_leaves(from, to, "", matches);
  return matches;
}

[[noreturn]] void refuse_match(const LeafMatch& match) {
  std::size_t numbers = 0;
  for (const Space* leaf : match.from) numbers += leaf->size();
  const Space* only = match.from.size() == 1 ? match.from.front() : nullptr;
  const bool is_list = only == nullptr || (only->inferred && only->shape.size() < 2);
  throw SpaceMismatch(
      fmt::format("{} {}, where a {} is expected", match.subject,
                  is_list ? "has " + counted(static_cast<std::int64_t>(numbers), "number")
                          : "is a " + only->describe(),
                  match.wanted->describe()));
}

/// The axes of a lone leaf, without those of length 1.
Shape squeezed_shape(const Leaves& leaves) {
  if (leaves.size() != 1) return {};
  Shape shape = leaves.front()->shape;
  std::erase(shape, 1);
  return shape;
}

/// Makes the last of the axes the first, in an array of `items`.
template <class Item>
std::vector<Item> with_last_axis_first(const std::vector<Item>& items, std::size_t last) {
  std::vector<Item> moved;
  moved.reserve(items.size());
  for (std::size_t channel = 0; channel < last; ++channel) {
    for (std::size_t at = channel; at < items.size(); at += last) moved.push_back(items[at]);
  }
  return moved;
}

/// One element of an observation: a number, or with `choices` so many one-hot numbers.
struct SeenElement {
  std::uint32_t at = 0;
  std::int32_t choices = 0;
  std::int64_t start = 0;
};

class ObservationPlaces {
 public:
  ObservationPlaces(const Space& space, ValueLayout layout)
      : grid_(layout == ValueLayout::row ? lone_grid(space) : nullptr) {
    add(space, layout);
  }

  std::size_t size() const { return size_; }

  /// In the order of each leaf's own axes.
  std::vector<SeenElement> elements(const Leaves& leaves) const {
    std::vector<SeenElement> all;
    for (const Space* leaf : leaves) {
      std::uint32_t at = firsts_.at(leaf);
      for (std::size_t i = 0; i < leaf->size(); ++i) {
        const auto choices =
            static_cast<std::int32_t>(leaf->choices.empty() ? 0 : leaf->choices[i]);
        all.push_back({at, choices, leaf->start_at(i)});
        at += std::max(choices, 1);
      }
    }
    if (grid_ == nullptr || !grid_->channels_last || all.empty()) return all;
    return with_last_axis_first(all, all.size() / grid_->shape.back());
  }

 private:
  void add(const Space& space, ValueLayout layout) {
    Leaves members = space.members_in_row_order();
    if (layout == ValueLayout::declared) std::ranges::sort(members);
    for (const Space* member : members) add(*member, layout);
    if (space.has_members()) return;
    firsts_[&space] = static_cast<std::uint32_t>(size_);
    size_ += space.choices.empty() ? space.size()
                                   : std::reduce(space.choices.begin(), space.choices.end());
  }

  const Space* grid_;
  std::map<const Space*, std::uint32_t> firsts_;
  std::size_t size_ = 0;
};

/// Each one-hot number as an element of its own.
std::vector<SeenElement> spread(const std::vector<SeenElement>& elements) {
  std::vector<SeenElement> numbers;
  for (const SeenElement& element : elements) {
    for (int i = 0; i < std::max(element.choices, 1); ++i) numbers.push_back({element.at + i});
  }
  return numbers;
}

/// Two grids have the same axes, or one has its channels first and the other last.
void align_axes(const LeafMatch& match, std::vector<SeenElement>& from,
                std::vector<SeenElement>& to) {
  const Shape ours = squeezed_shape(match.from);
  const Shape theirs = squeezed_shape(match.to);
  if (ours.size() < 2 || theirs.size() < 2 || ours == theirs) return;
  if (ours.size() == 3 && theirs == Shape{ours[2], ours[0], ours[1]}) {
    from = with_last_axis_first(from, ours[2]);
  } else if (theirs.size() == 3 && ours == Shape{theirs[2], theirs[0], theirs[1]}) {
    to = with_last_axis_first(to, theirs[2]);
  } else {
    refuse_match(match);
  }
}

void map_element(const LeafMatch& match, const SeenElement& from, const SeenElement& to,
                 ObservationMap& map) {
  if (from.choices == to.choices) {
    for (int i = 0; i < std::max(to.choices, 1); ++i) map.source[to.at + i] = from.at + i;
  } else if (from.choices == 0) {
    map.to_one_hot.push_back({from.at, to.at, to.choices, to.start});
  } else if (to.choices == 0) {
    map.from_one_hot.push_back({from.at, to.at, from.choices, from.start});
  } else {
    refuse_match(match);
  }
}

/// By leaf, the place of its first element in an action's row.
std::map<const Space*, std::size_t> action_places(const Space& action) {
  Leaves leaves = action.leaves();
  std::ranges::stable_partition(leaves, [](const Space* s) { return s->kind != Space::Kind::box; });
  std::map<const Space*, std::size_t> firsts;
  for (std::size_t at = 0; const Space* leaf : leaves) {
    firsts[leaf] = at;
    at += leaf->size();
  }
  return firsts;
}

std::vector<ActionElement> action_elements(const Leaves& leaves,
                                           const std::map<const Space*, std::size_t>& firsts) {
  std::vector<ActionElement> elements;
  for (const Space* leaf : leaves) {
    for (std::size_t i = 0; i < leaf->size(); ++i) {
      elements.push_back({leaf, i, firsts.at(leaf) + i});
    }
  }
  return elements;
}

}  // namespace

bool ObservationMap::keeps_places() const {
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source[i] != i) return false;
  }
  return true;
}

ObservationMap map_observations(const Space& from, const Space& to, ValueLayout layout) {
  const ObservationPlaces sources(from, layout);
  const ObservationPlaces targets(to, ValueLayout::row);
  ObservationMap map{std::vector(targets.size(), ObservationMap::kOfChoice)};
  for (const LeafMatch& match : matched_leaves(from, to)) {
    std::vector<SeenElement> ours = sources.elements(match.from);
    std::vector<SeenElement> theirs = targets.elements(match.to);
    if (ours.size() == theirs.size()) {
      align_axes(match, ours, theirs);
    } else {
      // One side may hold the other's choices one-hot already.
      ours = spread(ours);
      theirs = spread(theirs);
    }
    if (ours.size() != theirs.size()) refuse_match(match);
    for (std::size_t i = 0; i < ours.size(); ++i) map_element(match, ours[i], theirs[i], map);
  }
  return map;
}

std::vector<ActionPair> pair_actions(const Space& from, const Space& to) {
  const auto sources = action_places(from);
  const auto targets = action_places(to);
  std::vector<ActionPair> pairs;
  for (const LeafMatch& match : matched_leaves(from, to)) {
    const std::vector<ActionElement> ours = action_elements(match.from, sources);
    const std::vector<ActionElement> theirs = action_elements(match.to, targets);
    const Shape our_shape = squeezed_shape(match.from);
    const Shape their_shape = squeezed_shape(match.to);
    const bool axes_differ =
        our_shape.size() > 1 && their_shape.size() > 1 && our_shape != their_shape;
    if (ours.size() != theirs.size() || axes_differ) refuse_match(match);
    for (std::size_t i = 0; i < ours.size(); ++i) pairs.push_back({ours[i], theirs[i]});
  }
  if (pairs.size() != action_elements(from.leaves(), sources).size()) {
    throw SpaceMismatch(
        fmt::format("it is a {}, which has more members than {}", from.describe(), to.describe()));
  }
  std::ranges::sort(pairs, {}, [](const ActionPair& pair) { return pair.to.in_row; });
  return pairs;
}

}  // namespace rollq
