// The commands that show jobs in a browser.
#pragma once

#include <functional>

#include "producer/cli/commands.h"

namespace rollq {

constexpr int kDashboardPort = 7450;

/// Serves until a signal comes. `on_ready` gets the page's address.
void run_dashboard(const Options& options, int port,
                   const std::function<void(const Output&)>& on_ready);

Output report_command(const Options& options);

}  // namespace rollq
