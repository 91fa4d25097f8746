#include "lib/hosted/host_main.h"

#include <sys/prctl.h>

#include <cstdlib>
#include <string_view>

namespace rollq {

std::optional<int> host_main(int argc, char** argv) {
  const std::string_view flag = argc > 1 ? argv[1] : "";
  if (flag == kGuardFlag && argc > 5) {
    prctl(PR_SET_NAME, kGuardName);
    if (argv[3] == std::string_view("forked")) {
      return guard_forked_host(argv[2], std::atof(argv[4]), std::atoi(argv[5]));
    }
    return guard_host(argv[2], argv[3] == std::string_view("foreground"), std::atof(argv[4]),
                      argv + 5);
  }
  if (flag != kPluginFlag) return std::nullopt;
  prctl(PR_SET_NAME, "rollq-plugin");
  return host_plugin();
}

}  // namespace rollq
