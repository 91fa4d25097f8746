#include "lib/backends/torch/device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include <array>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "lib/backends/torch/work_counts.h"

namespace rollq::nn {
namespace {

/// LibTorch's own default is TF32 in convolutions alone.
void allow_tf32(bool allowed) {
  static std::mutex mutex;
  static std::optional<bool> latest;
  const std::lock_guard lock(mutex);
  if (std::exchange(latest, allowed) == allowed) return;
  at::globalContext().setAllowTF32CuBLAS(allowed);
  at::globalContext().setAllowTF32CuDNN(allowed);
}

/// Each column starts on a 64-byte boundary, since MKL's rounding depends on alignment.
std::int64_t padded_bytes(const Column& column) {
  return (std::ssize(column.bytes()) + 63) / 64 * 64;
}

class WarningsOnce final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    const std::lock_guard lock(mutex_);
    if (said_.insert(warning.msg()).second) WarningHandler::process(warning);
  }

 private:
  std::mutex mutex_;
  std::set<std::string> said_;
};

}  // namespace

at::Device open_device(const BackendChoice& choice, int replica) {
  if (choice.gpu < 0) return at::kCPU;
  const int gpu = choice.gpu + replica;
  const std::string refusal = "cannot use GPU " + std::to_string(gpu) + ": ";
  if (!ROLLQ_TORCH_HAS_CUDA) {
    throw Error(refusal +
                "this LibTorch is built without CUDA. Point ROLLQ_LIBTORCH at a CUDA build and run "
                "scripts/build, or run on the CPU");
  }
  const auto count = static_cast<int>(at::getNumGPUs());
  if (gpu >= count) {
    throw Error(
        refusal + "CUDA sees " + std::to_string(count) +
        " GPUs here. Check nvidia-smi, --devices and CUDA_VISIBLE_DEVICES, or run on the CPU");
  }
  at::globalContext().lazyInitDevice(at::kCUDA);
  allow_tf32(choice.precision != Precision::float32);
  const at::Device device(at::kCUDA, static_cast<at::DeviceIndex>(gpu));
  // LibTorch returns to the current GPU after its calls, which would take memory on GPU 0.
  if (replica == 0) c10::impl::VirtualGuardImpl(at::kCUDA).setDevice(device);
  return device;
}

c10::Stream current_stream(at::Device gpu) {
  return c10::impl::VirtualGuardImpl(gpu.type()).getStream(gpu);
}

c10::Stream side_stream(at::Device gpu, bool urgent) {
  return c10::impl::VirtualGuardImpl(gpu.type()).getStreamFromGlobalPool(gpu, urgent);
}

TimedConvolutions::TimedConvolutions() { at::globalContext().setBenchmarkCuDNN(true); }
TimedConvolutions::~TimedConvolutions() { at::globalContext().setBenchmarkCuDNN(false); }

void use_serial_kernels() {
  static std::once_flag once;
  std::call_once(once, at::set_num_threads, 1);
  // OpenMP and MKL keep a number for each thread, which matrix products read without setting it.
  at::internal::lazy_init_num_threads();
  torch::jit::setGraphExecutorOptimize(false);
}

void say_warnings_once() {
  static WarningsOnce handler;
  c10::WarningUtils::set_warning_handler(&handler);
}

std::string message_of(const std::exception& error) {
  const auto* of_torch = dynamic_cast<const c10::Error*>(&error);
  std::string text = of_torch != nullptr ? of_torch->what_without_backtrace() : error.what();
  text.erase(0, text.find_first_not_of('\n'));
  text.erase(text.find_last_not_of('\n') + 1);
  return text;
}

at::ScalarType scalar_type_of(DType dtype) {
  constexpr std::array kTypes{at::kByte, at::kInt, at::kLong, at::kFloat, at::kDouble};
  return kTypes.at(static_cast<std::size_t>(dtype));
}

at::Tensor view_of(const Column& column) {
  return at::from_blob(const_cast<std::uint8_t*>(column.bytes().data()), column.shape(),
                       scalar_type_of(column.dtype()));
}

at::Tensor host_buffer(at::IntArrayRef shape, at::ScalarType type, at::Device device) {
  ++counts_of_thread().copies;
  return at::empty(shape, at::TensorOptions(type).pinned_memory(device.is_cuda()));
}

at::Tensor send(const at::Tensor& buffer, at::Device device) {
  return buffer.to(device, buffer.scalar_type(), /*non_blocking=*/true);
}

std::map<std::string, at::Tensor> send_together(const Columns& columns, at::Device device) {
  std::int64_t size = 0;
  for (const auto& [name, column] : columns) size += padded_bytes(column);
  const at::Tensor buffer = host_buffer({size}, at::kByte, device);
  auto* next = buffer.data_ptr<std::uint8_t>();
  for (const auto& [name, column] : columns) {
    std::ranges::copy(column.bytes(), next);
    next += padded_bytes(column);
  }

  const at::Tensor sent = send(buffer, device);
  std::map<std::string, at::Tensor> tensors;
  std::int64_t start = 0;
  for (const auto& [name, column] : columns) {
    tensors[name] = sent.narrow(0, start, std::ssize(column.bytes()))
                        .view(scalar_type_of(column.dtype()))
                        .view(column.shape());
    start += padded_bytes(column);
  }
  return tensors;
}

void fetch(const at::Tensor& tensor, std::span<float> out) {
  at::from_blob(out.data(), tensor.sizes(), at::kFloat).copy_(tensor);
}

}  // namespace rollq::nn
