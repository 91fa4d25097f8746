// What a worker or learner is told about its machine, and what it then offers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schema/presence_generated.h"

namespace rollq {

constexpr std::size_t kLongestHostName = 100;

struct HostFlags {
  /// 0 for all.
  int cpus = 0;
  std::optional<std::string> devices;
  bool no_pin = false;
  std::string name;
  std::string exec = "auto";
};

/// What a process may use of one GPU.
struct GpuShare {
  /// As CUDA_VISIBLE_DEVICES has it.
  std::string name;
  int milligpus = 0;
};

/// The GPUs that --devices chooses among CUDA_VISIBLE_DEVICES, or else among all that the driver
/// has. Throws InputError for a bad list.
std::vector<GpuShare> gpu_shares_of(const HostFlags& flags);
/// Their names.
std::vector<std::string> gpus_of(const HostFlags& flags);

/// The value of --devices that gives these.
std::string devices_flag(const std::vector<GpuShare>& gpus);

/// Confines this process to its cores and GPUs, which it then numbers from 0, and describes it with
/// nothing in use. Call it before any thread starts. Throws InputError.
wire::PresenceT take_host(const HostFlags& flags, wire::Role role);

}  // namespace rollq
