// What the writer says of its seat in the first `infos` of a line, where RLlib lets anything pass.
#pragma once

#include <string>
#include <string_view>

#include "lib/env/env_group.h"

namespace rollq::logs {

constexpr std::string_view kSeatNoteKey = "rollq";

/// A JSON object.
std::string seat_note(const Seat& seat);

/// Throws FormatError.
Seat seat_in_note(std::string_view note);

std::string json_text(std::string_view text);

}  // namespace rollq::logs
