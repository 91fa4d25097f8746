// The parsers that are written here, each as a function of any bytes.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "lib/core/bytes.h"

namespace rollq::fuzz {

struct Target {
  std::string_view name;
  /// Inputs that `read` takes whole.
  std::vector<Bytes> (*seeds)();
  /// Uses what it reads as the product does. It may refuse it by throwing Error; any other
  /// exception is a fault.
  void (*read)(const Bytes& input);
};

Target event_files();
Target packed_columns();
Target messages();
Target host_protocol();

inline std::array<Target, 4> all_targets() {
  return {event_files(), packed_columns(), messages(), host_protocol()};
}

}  // namespace rollq::fuzz
