// The one encoding of a Space: in messages, checkpoints, logs and exports.
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/space.h"

namespace rollq {
namespace {

using SpaceJson = nlohmann::ordered_json;

/// In the order of Space::Kind.
constexpr std::array<std::string_view, 6> kSpaceTypes = {"Box",         "Discrete", "MultiDiscrete",
                                                         "MultiBinary", "Tuple",    "Dict"};
constexpr int kDeepestSpace = 32;

void require_of_space(bool holds, std::string_view what) {
  if (!holds) throw FormatError(fmt::format("a space {}", what));
}

/// An infinite bound becomes null, since JSON has no such number.
SpaceJson bounds_json(const std::vector<double>& bounds) {
  return bounds.size() == 1 ? SpaceJson(bounds.front()) : SpaceJson(bounds);
}

std::vector<double> bounds_in(const SpaceJson& json, double none, std::size_t size) {
  std::vector<double> bounds;
  for (const SpaceJson& bound : json.is_array() ? json : SpaceJson::array({json})) {
    bounds.push_back(bound.is_null() ? none : bound.get<double>());
  }
  require_of_space(bounds.size() == 1 || (bounds.size() == size && size > 0),
                   "needs one bound, or one for each element");
  return bounds;
}

SpaceJson json_of_space(const Space& space) {
  SpaceJson json;
  if (!space.name.empty()) json["name"] = space.name;
  if (space.has_integer_name) json["name"] = std::stoll(space.name);
  json["type"] = kSpaceTypes.at(static_cast<std::size_t>(space.kind));
  if (space.inferred) json["inferred"] = true;
  if (space.has_members()) {
    SpaceJson& members = json["spaces"] = SpaceJson::array();
    for (const Space& member : space.members) members.push_back(json_of_space(member));
    return json;
  }
  json["dtype"] = space.dtype;
  json["shape"] = space.shape;
  if (space.shape.size() == 3) json["channels"] = space.channels_last ? "last" : "first";
  if (!space.low.empty()) json["low"] = bounds_json(space.low);
  if (!space.high.empty()) json["high"] = bounds_json(space.high);
  if (space.choices.empty()) return json;
  const bool is_one = space.kind == Space::Kind::discrete;
  json[is_one ? "n" : "nvec"] = is_one ? SpaceJson(space.choices[0]) : SpaceJson(space.choices);
  json["start"] = is_one ? SpaceJson(space.start[0]) : SpaceJson(space.start);
  return json;
}

class SpaceParser {
 public:
  Space parse(const SpaceJson& json, int depth) {
    require_of_space(depth < kDeepestSpace, "is nested too deeply");
    const auto* const type = std::ranges::find(kSpaceTypes, json.at("type").get<std::string>());
    require_of_space(type != kSpaceTypes.end(), "is of an unknown type");
    Space space{.kind = static_cast<Space::Kind>(type - kSpaceTypes.begin())};
    const SpaceJson name = json.value("name", SpaceJson(""));
    space.has_integer_name = name.is_number_integer();
    space.name =
        space.has_integer_name ? std::to_string(name.get<std::int64_t>()) : name.get<std::string>();
    space.inferred = json.value("inferred", false);
    if (!space.has_members()) return parse_leaf(json, std::move(space));
    for (const SpaceJson& member : json.at("spaces")) {
      space.members.push_back(parse(member, depth + 1));
    }
    return space;
  }

 private:
  Space parse_leaf(const SpaceJson& json, Space space) {
    json.at("dtype").get_to(space.dtype);
    json.at("shape").get_to(space.shape);
    double size = 1;
    for (const std::int64_t extent : space.shape) {
      require_of_space(extent >= 0 && extent <= kLargestSpace, "has an impossible shape");
      size *= static_cast<double>(extent);
    }
    space.channels_last = space.shape.size() == 3 && json.value("channels", "") == "last";
    if (space.kind == Space::Kind::discrete) {
      space.choices = {json.at("n").get<std::int64_t>()};
      space.start = {json.at("start").get<std::int64_t>()};
    } else if (space.kind == Space::Kind::multi_discrete) {
      json.at("nvec").get_to(space.choices);
      json.at("start").get_to(space.start);
    } else {
      count(size);
      if (space.kind == Space::Kind::multi_binary) return space;
      space.low = bounds_in(json.at("low"), -INFINITY, space.size());
      space.high = bounds_in(json.at("high"), INFINITY, space.size());
      return space;
    }
    require_of_space(
        static_cast<double>(space.choices.size()) == size && space.start.size() == space.size(),
        "needs a number of choices and a start for each element");
    for (std::size_t i = 0; i < space.choices.size(); ++i) {
      require_of_space(space.choices[i] >= 1, "has an element without a choice");
      require_of_space(std::abs(static_cast<double>(space.start[i])) < 0x1p52,
                       "starts too far out");
      count(static_cast<double>(space.choices[i]));
    }
    if (json.contains("low")) space.low = bounds_in(json["low"], -INFINITY, space.size());
    return space;
  }

  void count(double elements) {
    elements_ += elements;
    // A mask may be as large again.
    require_of_space(elements_ <= 2 * kLargestSpace,
                     fmt::format("may have up to {} elements", kLargestSpace));
  }

  double elements_ = 0;
};

}  // namespace

std::string space_json(const Space& space) {
  return json_of_space(space).dump(-1, ' ', true, SpaceJson::error_handler_t::replace);
}

Space parse_space(std::string_view json) {
  // Copying a value recurses, so its depth is bounded while it is parsed.
  const auto bound_depth = [](int depth, SpaceJson::parse_event_t, const SpaceJson&) {
    require_of_space(depth <= 2 * kDeepestSpace + 2, "is nested too deeply");
    return true;
  };
  try {
    return SpaceParser().parse(SpaceJson::parse(json, bound_depth), 0);
  } catch (const SpaceJson::exception& error) {
    throw FormatError(fmt::format("the description of a space is damaged: {}", error.what()));
  }
}

}  // namespace rollq
