// Keeps other threads out of LibTorch while one records a CUDA graph. A recording frees the
// workspaces of cuBLAS and the allocator's spare memory, which they may be about to use.
#pragma once

namespace rollq::nn {

/// Lives for as long as a thread is inside the module. Calls may nest.
struct ModuleCall {
  ModuleCall();
  ModuleCall(const ModuleCall&) = delete;
  ModuleCall& operator=(const ModuleCall&) = delete;
  ~ModuleCall();
};

/// Waits until all other threads have left the module, and keeps them out while it lives. Make it
/// only inside a ModuleCall.
struct SoleCaller {
  SoleCaller();
  SoleCaller(const SoleCaller&) = delete;
  SoleCaller& operator=(const SoleCaller&) = delete;
  ~SoleCaller();
};

}  // namespace rollq::nn
