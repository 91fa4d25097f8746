#include "lib/hosted/host_launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "lib/bundle/file_bundle.h"
#include "lib/core/file_streams.h"
#include "lib/env/env_settings.h"
#include "lib/hosted/host_main.h"
#include "lib/hosted/python_files.h"

namespace rollq {
namespace {

std::vector<std::string> host_variables(const HostingOptions& options) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("ROLLQ_")) variables.emplace_back(*entry);
  }
  const auto unless_set = [&](const char* name, const char* value) {
    if (std::getenv(name) == nullptr) variables.push_back(fmt::format("{}={}", name, value));
  };
  // A lane has reserved one core, not all of the machine's.
  unless_set("OMP_NUM_THREADS", "1");
  unless_set("PYGAME_HIDE_SUPPORT_PROMPT", "1");
  // The order of a set of texts must not differ from host to host.
  unless_set("PYTHONHASHSEED", "0");
  variables.push_back(fmt::format("ROLLQ_HOST_FD={}", kHostDescriptor));
  if (!options.video.empty()) variables.push_back("ROLLQ_HOST_VIDEO=" + options.video);
  if (options.foreground) {
    variables.emplace_back("ROLLQ_HOST_FOREGROUND=1");
  } else {
    unless_set("PYTHONBREAKPOINT", "0");
  }
  return variables;
}

std::vector<std::string> python_command(const HostPlan& plan, const std::filesystem::path& folder) {
  for (const PythonFile& file : python_files()) {
    if (file.path.starts_with("rollq_modules/") && !plan.runs_modules) continue;
    std::filesystem::create_directories((folder / file.path).parent_path());
    OutputFile(folder / file.path).write(bytes_of(file.text));
  }
  const std::string& chosen = plan.env.python.empty() ? plan.options.python : plan.env.python;
  std::vector<std::string> command{chosen.empty() ? "python3" : chosen, "-u", folder / "serve.py"};
  command.insert(command.end(), plan.env.requirements.begin(), plan.env.requirements.end());
  return command;
}

}  // namespace

bool HostPlan::worker_applies_limit() const {
  return env.kind == wire::EnvKind::command && !env.first_release && time_limit_in(env.params) > 0;
}

HostLaunch prepare_launch(const HostPlan& plan, const std::filesystem::path& folder) {
  HostLaunch launch{.variables = host_variables(plan.options), .start = folder / "files"};
  std::filesystem::create_directory(launch.start);
  if (plan.source) launch.start = unseal_bundle(*plan.source, launch.start);
  if (plan.is_template) launch.variables.emplace_back("ROLLQ_HOST_TEMPLATE=1");
  if (plan.runs_modules) launch.variables.emplace_back("ROLLQ_HOST_MODULES=1");
  if (plan.is_python()) {
    launch.command = python_command(plan, folder / "host");
  } else if (plan.env.kind == wire::EnvKind::library) {
    launch.command = {"/proc/self/exe", kPluginFlag};
  } else {
    launch.command = plan.env.arguments;
    launch.command.insert(launch.command.begin(), plan.env.id);
  }
  return launch;
}

}  // namespace rollq
