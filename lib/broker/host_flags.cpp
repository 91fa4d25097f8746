#include "lib/broker/host_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <sstream>

#include "lib/broker/nvml.h"
#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/core/cores.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/log.h"
#include "lib/core/program.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

std::vector<std::string> split_at_commas(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream, item, ',');) {
    std::erase(item, ' ');
    items.push_back(item);
  }
  return items;
}

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool names_gpu(const std::string& text) {
  return is_number(text) || text.starts_with("GPU-") || text.starts_with("MIG-");
}

/// Empty for a name that the driver does not list, such as that of a MIG instance.
InstalledGpu installed_as(const std::string& name) {
  for (std::size_t index = 0; const InstalledGpu& gpu : installed_gpus()) {
    if (name == std::to_string(index++) || gpu.uuid.starts_with(name)) return gpu;
  }
  return {};
}

std::vector<std::string> visible_gpus() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) {
    std::vector<std::string> all;
    while (all.size() < installed_gpus().size()) all.push_back(std::to_string(all.size()));
    return all;
  }
  std::vector<std::string> gpus = split_at_commas(visible);
  // CUDA stops reading at the first entry that names no GPU, such as -1.
  gpus.erase(std::ranges::find_if_not(gpus, names_gpu), gpus.end());
  return gpus;
}

/// NAME or NAME:SHARE. A share that is not one gives nothing.
GpuShare parse_share(const std::string& entry) {
  const std::size_t colon = entry.find(':');
  if (colon == std::string::npos) return {entry, kWhole};
  double share = 0;
  const char* const end = entry.data() + entry.size();
  const bool is_share =
      std::from_chars(entry.data() + colon + 1, end, share).ptr == end && share <= 1;
  return {entry.substr(0, colon), is_share ? demand_of(0, share).milligpus() : 0};
}

/// A scheduler gives a job its GPUs by CUDA_VISIBLE_DEVICES. A number counts among those, as in
/// CUDA.
std::string visible_name_of(const std::string& name) {
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (variable == nullptr) return name;
  const std::vector<std::string> visible = visible_gpus();
  if (!is_number(name) && holds(visible, name)) return name;
  const std::size_t index = std::strtoull(name.c_str(), nullptr, 10);
  if (is_number(name) && index < visible.size()) return visible[index];
  throw InputError(fmt::format(
      "--devices names the GPU {}, and CUDA_VISIBLE_DEVICES='{}' leaves {} to choose among, "
      "numbered from 0; name only those, or leave --devices out to use them all",
      name, variable, counted(std::ssize(visible), "GPU")));
}

}  // namespace

std::vector<GpuShare> gpu_shares_of(const HostFlags& flags) {
  std::vector<GpuShare> gpus;
  if (!flags.devices) {
    for (const std::string& name : visible_gpus()) gpus.push_back({name, kWhole});
    return gpus;
  }
  if (*flags.devices == "none") return gpus;
  for (const std::string& entry : split_at_commas(*flags.devices)) {
    GpuShare gpu = parse_share(entry);
    if (names_gpu(gpu.name)) gpu.name = visible_name_of(gpu.name);
    if (!names_gpu(gpu.name) || gpu.milligpus == 0 ||
        std::ranges::count(gpus, gpu.name, &GpuShare::name) > 0) {
      throw InputError(
          fmt::format("--devices takes GPU numbers, each once, such as 0,1, or none; or a share of "
                      "one, such as 0:0.5; not '{}'",
                      *flags.devices));
    }
    gpus.push_back(gpu);
  }
  return gpus;
}

std::vector<std::string> gpus_of(const HostFlags& flags) {
  std::vector<std::string> names;
  for (const GpuShare& gpu : gpu_shares_of(flags)) names.push_back(gpu.name);
  return names;
}

std::string devices_flag(const std::vector<GpuShare>& gpus) {
  std::string flag;
  for (const auto& [name, milligpus] : gpus) {
    flag += (flag.empty() ? "" : ",") + name;
    if (milligpus < kWhole) flag += fmt::format(":{:g}", 1.0 * milligpus / kWhole);
  }
  return flag.empty() ? "none" : flag;
}

wire::PresenceT take_host(const HostFlags& flags, wire::Role role) {
  if (flags.name.size() > kLongestHostName) {
    throw InputError(fmt::format("--name takes at most {} bytes", kLongestHostName));
  }
  const std::vector<std::string> gpus = gpus_of(flags);
  const std::vector<GpuShare> shares = gpu_shares_of(flags);
  // Left to itself CUDA counts the fastest GPU first, and the driver does not.
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 0);
  setenv("CUDA_VISIBLE_DEVICES", fmt::format("{}", fmt::join(gpus, ",")).c_str(), 1);
  const int cores = flags.cpus > 0 ? flags.cpus : usable_core_count();
  if (const int usable = usable_core_count(); cores > usable && !flags.no_pin) {
    say("note: --cpus is {}, and there are only {} to run on", cores, counted(usable, "core"));
  }
  if (flags.cpus > 0 && !flags.no_pin) confine_to_cores(cores);

  wire::PresenceT self;
  self.role = role;
  self.id = random_hex(8);
  self.host = host_name();
  self.name = flags.name.empty() ? fmt::format("{}-{}", self.host, getpid()) : flags.name;
  self.version = ROLLQ_VERSION;
  self.protocol = kProtocol;
  self.millicpus = self.free_millicpus = cores * kWhole;
  for (const GpuShare& gpu : shares) {
    const InstalledGpu installed = installed_as(gpu.name);
    self.free_milligpus.push_back(gpu.milligpus);
    self.gpu_models.push_back(installed.model);
    self.gpu_bytes.push_back(installed.bytes);
  }
  if (std::ranges::count(self.free_milligpus, kWhole) < std::ssize(shares))
    self.milligpus = self.free_milligpus;
  return self;
}

}  // namespace rollq
