#include "lib/datasets/seat_note.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/env/environment.h"

namespace rollq::logs {
namespace {

/// JSON has no infinity, so a bound that is none is written as null.
std::vector<float> bounds_in(const nlohmann::json& list, float none) {
  std::vector<float> bounds;
  for (const nlohmann::json& bound : list) {
    bounds.push_back(bound.is_null() ? none : bound.get<float>());
  }
  return bounds;
}

std::string dumped(const nlohmann::json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string seat_note(const Seat& seat) {
  const FlatSpace& action = seat.action;
  std::string note = dumped({{"observation_shape", seat.observation.shape},
                             {"image", seat.observation.is_image()},
                             {"frame_stack", seat.frame_stack},
                             {"choices", action.choice_counts()},
                             {"low", action.low},
                             {"high", action.high}});
  if (seat.normalized) note.insert(note.size() - 1, R"(,"normalized":true)");
  if (!seat.declared) return note;
  note.pop_back();
  return fmt::format(R"({},"observation_space":{},"action_space":{}}})", note,
                     space_json(seat.declared->observation), space_json(seat.declared->action));
}

Seat seat_in_note(std::string_view note) {
  wire::SeatT seat;
  try {
    const nlohmann::json json = nlohmann::json::parse(note);
    json.at("observation_shape").get_to(seat.observation_shape);
    json.at("image").get_to(seat.image);
    json.at("frame_stack").get_to(seat.frame_stack);
    json.at("choices").get_to(seat.choices);
    seat.normalized = json.value("normalized", false);
    seat.low = bounds_in(json.at("low"), -INFINITY);
    seat.high = bounds_in(json.at("high"), INFINITY);
    if (json.contains("observation_space")) {
      seat.observation_space = dumped(json["observation_space"]);
      seat.action_space = dumped(json.at("action_space"));
    }
  } catch (const nlohmann::json::exception& error) {
    throw FormatError(fmt::format("its description of the spaces is damaged: {}", error.what()));
  }
  return seat_from(seat);
}

std::string json_text(std::string_view text) { return dumped(std::string(text)); }

}  // namespace rollq::logs
