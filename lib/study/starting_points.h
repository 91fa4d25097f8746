// study.start_with: the points that a user wants tried first.
#pragma once

#include "lib/study/search_space.h"

namespace rollq {

/// The point with the values that `table` gives its parameters. The others are drawn from `random`.
/// Throws InputError if a name or a value is not in the space.
Point starting_point(const SearchSpace& space, const SettingValue& table, RandomStream& random);

}  // namespace rollq
