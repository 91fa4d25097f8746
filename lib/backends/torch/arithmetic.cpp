// Names what decides how LibTorch rounds: its version, and the device that it chooses kernels for.
#include <ATen/Version.h>
#include <dlfcn.h>
#include <torch/csrc/api/include/torch/version.h>

#include <array>
#include <fstream>
#include <string>

#include "lib/backends/torch/device.h"
#include "lib/backends/torch/models.h"

namespace rollq::nn {
namespace {

/// The instruction set is not enough, since MKL and oneDNN also go by the maker and the caches.
std::string cpu_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    // ARM processors state a part number in place of a name.
    const std::size_t colon = line.find(": ");
    if (colon != std::string::npos &&
        (line.starts_with("model name") || line.starts_with("CPU part"))) {
      return line.substr(colon + 2);
    }
  }
  return "a CPU";
}

/// Asks the driver, because LibTorch's own call for this needs the headers of a CUDA toolkit.
std::string gpu_name(int index) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (kDriver == nullptr) return "a GPU";
  const auto get_device = reinterpret_cast<int (*)(int*, int)>(dlsym(kDriver, "cuDeviceGet"));
  const auto get_name =
      reinterpret_cast<int (*)(char*, int, int)>(dlsym(kDriver, "cuDeviceGetName"));
  int device = 0;
  std::array<char, 256> name{};
  const bool is_named = get_device != nullptr && get_name != nullptr &&
                        get_device(&device, index) == 0 &&
                        get_name(name.data(), name.size() - 1, device) == 0;
  return is_named ? name.data() : "a GPU";
}

}  // namespace

std::string arithmetic_of(const BackendChoice& choice) {
  return guarded([&] {
    const at::Device device = open_device(choice);
    return "LibTorch " TORCH_VERSION " on " +
           (device.is_cuda() ? gpu_name(device.index())
                             : cpu_name() + " with " + at::get_cpu_capability());
  });
}

}  // namespace rollq::nn
