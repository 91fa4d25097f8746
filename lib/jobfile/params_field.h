// An environment's parameters: a table of any TOML values, kept as a JSON object.
#pragma once

#include <string>

#include "lib/core/setting_fields.h"

namespace rollq {

/// What `inherited` also holds is not written, so that it goes on following `inherited` when the
/// written file is read with --set.
Field params_field(std::string& target, const std::string* inherited = nullptr);

/// The members of `over`, and those of `base` that it lacks.
std::string merged_params(const std::string& base, const std::string& over);

/// With one spelling for each number, for an environment to which 5 and 5.0 are the same.
std::string plain_numbers(const std::string& params);

/// A member's name as a key of TOML, in quotes unless it is a bare word.
std::string param_key(const std::string& name);

}  // namespace rollq
