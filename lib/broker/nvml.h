// The machine's GPUs, as NVIDIA's driver lists them. Device files would miss those of WSL2 and of
// some sandboxes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rollq {

struct InstalledGpu {
  /// Such as "GPU-8932f937-...", which CUDA_VISIBLE_DEVICES may shorten.
  std::string uuid;
  std::string model;
  std::int64_t bytes = 0;
};

/// In the order of nvidia-smi. Empty without a working driver. It takes no memory on any GPU.
const std::vector<InstalledGpu>& installed_gpus();

}  // namespace rollq
