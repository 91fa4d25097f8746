#include "lib/backends/torch/cuda_graph.h"

#include <memory>
#include <thread>
#include <utility>

#include "lib/backends/torch/device.h"
#include "lib/backends/torch/work_counts.h"

#if ROLLQ_CUDA_GRAPHS
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/util/ScopeExit.h>

namespace at::cuda {
// Its own header needs those of cuBLAS, cuSPARSE and cuSOLVER.
TORCH_CUDA_CPP_API void clearCublasWorkspaces();
}  // namespace at::cuda
#endif

namespace rollq::nn {

#if ROLLQ_CUDA_GRAPHS
namespace {

class CudaGraph {
 public:
  CudaGraph(at::Device device, FixedWork work)
      : stream_(side_stream(device, /*urgent=*/true)), work_(std::move(work)) {}

  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;

  /// Ending a graph frees the workspaces of its stream, which another may be using.
  ~CudaGraph() {
    if (!graph_) return;
    const ModuleCall call;
    const SoleCaller alone;
    graph_.reset();
  }

  std::vector<at::Tensor> run() {
    if (!is_recorded_) {
      // Each thread has handles and plans of its own, and an actor moves between threads.
      const std::thread::id thread = std::this_thread::get_id();
      const bool has_moved = std::exchange(warmed_thread_, thread) != thread;
      if (++runs_ <= kWarmUps || has_moved) return warm_up();
      record();
    }
    graph_->replay();
    return results_;
  }

 private:
  /// Plain runs first, in which libraries make their handles and plans. A capture forbids that.
  static constexpr std::int64_t kWarmUps = 3;

  static void hand_over(c10::Stream from, c10::Stream to) {
    c10::Event done(at::kCUDA);
    done.record(from);
    done.block(to);
  }

  /// On the stream of the capture, since autograd remembers streams.
  std::vector<at::Tensor> warm_up() {
    const c10::Stream usual = current_stream(stream_.device());
    hand_over(usual, stream_);
    const c10::StreamGuard on_stream(stream_);
    const TimedConvolutions timed;
    std::vector<at::Tensor> results = work_();
    hand_over(stream_, usual);
    // Else their memory could go to another graph's warm-up while they are still being read.
    for (const at::Tensor& result : results) {
      if (result.defined()) result.record_stream(usual);
    }
    return results;
  }

  /// Waits for the device, and does not run the work.
  void record() {
    const SoleCaller alone;
    // Beginning may fill memory that queued work has yet to read.
    current_stream(stream_.device()).synchronize();
    const c10::StreamGuard on_stream(stream_);
    // Streams are shared, and so are their workspaces. This graph needs one that lasts as it does.
    at::cuda::clearCublasWorkspaces();
    const auto forget = c10::make_scope_exit([] { at::cuda::clearCublasWorkspaces(); });
    // During a capture the allocator cannot give back what warm-ups and old graphs have left.
    c10::cuda::CUDACachingAllocator::emptyCache();

    std::string failure;
    const auto attempt = [&](const auto& step) {
      try {
        step();
      } catch (const std::exception& error) {
        if (failure.empty()) failure = message_of(error);
      }
    };
    attempt([&] {
      graph_ = std::make_unique<at::cuda::CUDAGraph>();
      graph_->capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
      // The stream is unusable until the capture has ended, even a failed one.
      attempt([&] { results_ = work_(); });
      graph_->capture_end();
    });
    is_recorded_ = failure.empty();
    if (is_recorded_) return;
    throw Error(
        "a step could not be recorded as a CUDA graph; set train.graphs = false, or for a worker "
        "ROLLQ_GRAPHS=0. " +
        failure);
  }

  c10::Stream stream_;
  FixedWork work_;
  std::unique_ptr<at::cuda::CUDAGraph> graph_;
  bool is_recorded_ = false;
  std::thread::id warmed_thread_;
  std::vector<at::Tensor> results_;
  std::int64_t runs_ = 0;
};

}  // namespace
#endif

FixedWork as_graph([[maybe_unused]] at::Device device, FixedWork work) {
#if ROLLQ_CUDA_GRAPHS
  if (device.is_cuda()) {
    const c10::DeviceGuard on_device(device);
    return [graph = std::make_shared<CudaGraph>(device, std::move(work))] { return graph->run(); };
  }
#endif
  return [repeated = std::move(work), results = std::vector<at::Tensor>()]() mutable {
    const GraphLaunch launch;
    const std::vector<at::Tensor> latest = repeated();
    if (results.empty()) return results = latest;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].defined()) results[i].copy_(latest[i]);
    }
    return results;
  };
}

}  // namespace rollq::nn
