// The JSON form of env.params.
#pragma once

#include <nlohmann/json.hpp>

namespace rollq {

/// JSON has no inf or nan, so an object with this one member stands for them: {"$number": "inf"}.
constexpr const char* kOddNumber = "$number";

/// Whether a parameter is { start, end, steps }, and perhaps `whole`, and nothing else.
bool is_schedule(const nlohmann::json& value);

}  // namespace rollq
