// What a user may have meant by a name that is not known.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace rollq {

/// How many letters must be added, removed, replaced or swapped with the next, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// The choice that `word` is most likely a slip for, or an abbreviation of. Empty if none is near.
std::string nearest(std::string_view word, std::span<const std::string> choices);

/// "did you mean 'tanh'? The choices are: tanh, relu, elu", or if none is near "the choices are:
/// ..."
std::string suggest(std::string_view word, std::span<const std::string> choices);

/// "the nearest is 'ada', and " before a way to list the choices, or nothing if none is near.
std::string nearest_and(std::string_view word, std::span<const std::string> choices);

}  // namespace rollq
