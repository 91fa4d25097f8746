#pragma once

#include <span>
#include <string>
#include <string_view>

namespace rollq {

/// How many letters must be added, removed or replaced, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// The choice that takes the fewest edits to reach from `word`, ignoring case. Empty if none.
std::string nearest(std::string_view word, std::span<const std::string> choices);

/// "did you mean 'tanh'? The choices are: tanh, relu, elu"
std::string suggest(std::string_view word, std::span<const std::string> choices);

}  // namespace rollq
