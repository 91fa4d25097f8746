#include <algorithm>

#include "lib/backends/fused/fused.h"
#include "lib/backends/fused/pass.h"

namespace rollq::fused {
namespace {

class FusedActor final : public Actor {
 public:
  FusedActor(const ModelSpec& spec, const Kernels& kernels)
      : layout_(spec, kernels, Role::actor), weights_(layout_.size()), pass_(layout_) {}

  void load(const Columns& weights) override { layout_.pack(weights, weights_); }

  void act(const ActorInput& in, const ActorOutput& out) override {
    const ModelSpec& spec = layout_.spec();
    std::span<const float> observations = in.observations;
    if (spec.input().bytes) {
      scaled_.resize(in.bytes.size());
      scale_bytes(in.bytes, scaled_.data());
      observations = scaled_;
    }
    const std::size_t rows = observations.size() / spec.input().size;
    const std::size_t width = spec.last_width();
    outputs_.resize(rows * width);
    for (std::size_t first = 0; first < rows; first += pass_.capacity()) {
      pass_.take(&observations[first * spec.input().size],
                 std::min(pass_.capacity(), rows - first));
      const HeadTile tile = pass_.forward(layout_.networks()[kActor], weights_.data());
      layout_.kernels().transpose(tile.values, width, tile.samples,
                                  {&outputs_[first * width], width});
    }
    const auto log_std =
        std::span(weights_).subspan(layout_.log_std_offset(), layout_.log_std_size());
    if (rows > 0) choose_actions(spec, outputs_, log_std, in, out);
  }

 private:
  Layout layout_;
  Floats weights_;
  Pass pass_;
  std::vector<float> scaled_;
  std::vector<float> outputs_;
};

}  // namespace

std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const std::string& instruction_set) {
  return std::make_unique<FusedActor>(acting_model(spec), kernels_for(instruction_set));
}

}  // namespace rollq::fused
