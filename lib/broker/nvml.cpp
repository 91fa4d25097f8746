#include "lib/broker/nvml.h"

#include <dlfcn.h>

#include <array>

namespace rollq {
namespace {

/// NVML's nvmlMemory_t.
struct NvmlMemory {
  std::uint64_t total = 0;
  std::uint64_t free = 0;
  std::uint64_t used = 0;
};

/// Returns whether the library has that function, and the call succeeded.
template <class... Arguments>
bool call_nvml(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

std::string nvml_text(void* library, const char* name, void* device) {
  constexpr unsigned kLongest = 96;
  std::array<char, kLongest + 1> text{};
  return call_nvml(library, name, device, text.data(), kLongest) ? text.data() : "";
}

std::vector<InstalledGpu> ask_nvml() {
  std::vector<InstalledGpu> gpus;
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr || !call_nvml(library, "nvmlInit_v2")) return gpus;
  unsigned count = 0;
  call_nvml(library, "nvmlDeviceGetCount_v2", &count);
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    // CUDA too leaves out a GPU that this process has no leave to use.
    if (!call_nvml(library, "nvmlDeviceGetHandleByIndex_v2", index, &device)) continue;
    NvmlMemory memory;
    call_nvml(library, "nvmlDeviceGetMemoryInfo", device, &memory);
    gpus.push_back({nvml_text(library, "nvmlDeviceGetUUID", device),
                    nvml_text(library, "nvmlDeviceGetName", device),
                    static_cast<std::int64_t>(memory.total)});
  }
  call_nvml(library, "nvmlShutdown");
  return gpus;
}

}  // namespace

const std::vector<InstalledGpu>& installed_gpus() {
  static const std::vector<InstalledGpu> kGpus = ask_nvml();
  return kGpus;
}

}  // namespace rollq
