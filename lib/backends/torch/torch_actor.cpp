#include <ATen/ops/tensor.h>
#include <c10/core/GradMode.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "lib/backends/torch/async_readback.h"
#include "lib/backends/torch/device.h"
#include "lib/backends/torch/graphed_gradients.h"
#include "lib/backends/torch/models.h"
#include "lib/backends/torch/network.h"
#include "lib/backends/torch/recorded_pass.h"

namespace rollq::nn {
namespace {

/// One for each thread, so that a task waits for no other's work. With one for each actor, cuBLAS
/// would keep a workspace for every pair of thread and actor.
std::optional<c10::Stream> stream_of_thread(at::Device device) {
  if (!device.is_cuda()) return std::nullopt;
  thread_local std::map<c10::DeviceIndex, c10::Stream> streams;
  if (!streams.contains(device.index())) streams.emplace(device.index(), side_stream(device));
  return streams.at(device.index());
}

/// Does `work` on this thread's stream and waits for it, since another thread may act next.
template <class Work>
void set_up(at::Device device, const Work& work) {
  const std::optional<c10::Stream> stream = stream_of_thread(device);
  const c10::OptionalStreamGuard on_stream(stream);
  work();
  if (stream) stream->synchronize();
}

struct TorchPass final : StartedPass {
  TorchPass(const ModelSpec& of, const std::vector<float>& deviations, at::Device device)
      : spec(of), log_std(deviations), readback(device) {}

  TorchPass(const TorchPass&) = delete;
  TorchPass& operator=(const TorchPass&) = delete;

  /// Another thread may use `recorded` next, on another stream.
  ~TorchPass() override {
    try {
      if (recorded) guarded([&] { readback.wait(); });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device fails its next caller too.
    }
  }

  void finish(const ActorInput& in, const ActorOutput& out) override {
    if (memory.defined() && out.memory.size() != in.memory.size()) {
      throw Error("the actor has no room for its memory");
    }
    guarded([&] { readback.wait(); });
    recorded.reset();
    if (memory.defined()) std::copy_n(memory.data_ptr<float>(), memory.numel(), out.memory.begin());
    choose_actions(spec, outputs, log_std, in, out);
  }

  const ModelSpec& spec;
  const std::vector<float>& log_std;
  AsyncReadback readback;
  std::vector<float> outputs;
  at::Tensor memory;
  /// No other pass may use it while this one lives.
  std::shared_ptr<RecordedPass> recorded;
};

class TorchActor final : public Actor {
 public:
  TorchActor(const ModelSpec& spec, at::Device device, const BackendChoice& choice)
      : device_(device),
        network_(spec, zero_weights(spec, device), choice.precision),
        records_(choice.graphs && GraphedGradients::suit(spec)) {}

  void load(const Columns& weights) override {
    guarded([&] { set_up(device_, [&] { network_.flat().copy_(network_.flatten(weights)); }); });
    if (network_.spec().log_std_size() > 0) {
      const auto log_std = weights.get<float>("actor.log_std");
      log_std_.assign(log_std.begin(), log_std.end());
    }
  }

  void act(const ActorInput& in, const ActorOutput& out) override {
    if (!out.log_probs.empty()) start(in, out.log_probs.size())->finish(in, out);
  }

  std::unique_ptr<StartedPass> start(const ActorInput& in, std::size_t count) override {
    const ModelSpec& spec = network_.spec();
    const auto rows = static_cast<std::int64_t>(count);
    return guarded([&] {
      const c10::OptionalStreamGuard on_stream(stream_of_thread(device_));
      const c10::NoGradGuard no_gradient;
      auto pass = std::make_unique<TorchPass>(spec, log_std_, device_);
      pass->readback.begin();
      if (records_) pass->recorded = idle_pass(rows);
      const Outputs outputs = records_ ? run(*pass->recorded, in) : forward(in, rows);
      pass->outputs.resize(count * spec.last_width());
      pass->readback.deliver(outputs.actor, pass->outputs);
      if (spec.memory != Memory::none) pass->memory = pass->readback.bring_back(outputs.memory);
      pass->readback.end();
      return pass;
    });
  }

 private:
  template <class T>
  static void require_rows(std::span<const T> values, std::int64_t rows, std::int64_t width) {
    if (std::ssize(values) == rows * width) return;
    throw Error("the actor was given " + std::to_string(values.size()) + " numbers for " +
                std::to_string(rows) + " rows of " + std::to_string(width));
  }

  /// Copied on a CPU too: MKL's rounding depends on alignment, which the caller's span may lack.
  template <class T>
  at::Tensor sent(std::span<const T> values, std::int64_t rows, std::int64_t width) const {
    require_rows(values, rows, width);
    return send_copy(values, device_).view({rows, width});
  }

  Outputs forward(const ActorInput& in, std::int64_t rows) const {
    const ModelSpec& spec = network_.spec();
    Inputs inputs{spec.input().bytes ? sent(in.bytes, rows, spec.input().size)
                                     : sent(in.observations, rows, spec.input().size)};
    if (spec.memory != Memory::none) {
      inputs.memory = sent(in.memory, rows, spec.memory_size());
      inputs.steps = at::tensor(rows);
    }
    return network_.forward(inputs);
  }

  Outputs run(RecordedPass& pass, const ActorInput& in) const {
    const InputSpec& input = network_.spec().input();
    // Each graph keeps memory, and the rows of an evaluation or of several agents keep changing.
    constexpr int kMostGraphs = 4;
    const bool may_record =
        std::ranges::count_if(passes_, &RecordedPass::is_recorded) < kMostGraphs;
    if (input.bytes) {
      require_rows(in.bytes, pass.rows(), input.size);
      return {pass.run(in.bytes, may_record)};
    }
    require_rows(in.observations, pass.rows(), input.size);
    return {pass.run({reinterpret_cast<const std::uint8_t*>(in.observations.data()),
                      in.observations.size_bytes()},
                     may_record)};
  }

  /// The two halves of a lane take turns, so each finds its own stacks again.
  std::shared_ptr<RecordedPass> idle_pass(std::int64_t rows) {
    constexpr std::size_t kMostPasses = 16;
    const auto idle = std::ranges::find_if(
        passes_, [&](const auto& pass) { return pass.use_count() == 1 && pass->rows() == rows; });
    if (idle != passes_.end()) {
      std::rotate(passes_.begin(), idle, idle + 1);
    } else {
      if (passes_.size() == kMostPasses) {
        const auto oldest =
            std::ranges::find_if_not(passes_.rbegin(), passes_.rend(), &RecordedPass::is_recorded);
        passes_.erase(std::prev(oldest.base()));
      }
      passes_.insert(passes_.begin(), std::make_shared<RecordedPass>(network_, rows));
    }
    return passes_.front();
  }

  at::Device device_;
  Network network_;
  std::vector<float> log_std_;
  bool records_;
  /// The latest comes first.
  std::vector<std::shared_ptr<RecordedPass>> passes_;
};

}  // namespace

std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const BackendChoice& choice) {
  return guarded([&] {
    const at::Device device = open_device(choice);
    std::unique_ptr<Actor> actor;
    set_up(device,
           [&] { actor = std::make_unique<TorchActor>(acting_model(spec), device, choice); });
    return actor;
  });
}

}  // namespace rollq::nn
