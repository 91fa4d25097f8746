// What each kind of credentials may do: no more than its program needs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/broker/names.h"

namespace rollq {

struct Permissions {
  std::vector<std::string> publish;
  std::vector<std::string> subscribe;
};

/// `role` is one of kRoles. Empty for the admin, who may do anything.
std::optional<Permissions> permissions_of(const std::string& role, const Names& names);

}  // namespace rollq
