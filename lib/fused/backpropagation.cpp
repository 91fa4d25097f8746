#include "lib/fused/backpropagation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace rollq::fused {
namespace {

/// A shard has a gradient of its own to write and add, which a few hundred rows make up for.
constexpr std::size_t kShardRows = 256;
constexpr std::size_t kMaxShards = 32;
constexpr std::size_t kMaxPartsBytes = std::size_t{256} << 20;

void add_row_sums(const LossStatistics& part, LossStatistics& sums) {
  sums.policy_loss += part.policy_loss;
  sums.value_loss += part.value_loss;
  sums.entropy += part.entropy;
  sums.kl += part.kl;
  sums.clip_fraction += part.clip_fraction;
  sums.action_value += part.action_value;
  sums.conservative_gap += part.conservative_gap;
}

}  // namespace

Backpropagation::Backpropagation(const Layout& layout, Team& team)
    : layout_(layout), team_(team), mirrors_(layout.mirrors_size()), parts_(layout.size()) {
  std::size_t first = 0;
  const std::vector<Network>& networks = layout.networks();
  for (std::size_t index = 0; index < networks.size(); ++index) {
    const std::size_t end =
        index + 1 < networks.size() ? networks[index + 1].offset() : layout.size();
    for (; first < end; first += blocks_.back().size) {
      blocks_.push_back({first, std::min(kParameterBlock, end - first)});
    }
    const std::vector<Layer>& hidden = networks[index].hidden;
    for (std::size_t i = layout.first_mirrored(); i < hidden.size(); ++i) {
      const std::size_t band = whole_lines(divide_up(kParameterBlock, hidden[i].inputs));
      for (std::size_t output = 0; output < hidden[i].outputs; output += band) {
        bands_.push_back({&hidden[i], output, std::min(band, hidden[i].outputs - output)});
      }
    }
  }
  block_squares_.resize(blocks_.size());
}

std::size_t Backpropagation::shard_rows(std::size_t rows) const {
  const std::size_t fitting = kMaxPartsBytes / (layout_.size() * sizeof(float));
  const std::size_t most = std::clamp<std::size_t>(fitting, 1, kMaxShards);
  return divide_up(divide_up(rows, kShardRows), most) * kShardRows;
}

void Backpropagation::compute(const Loss& loss, const float* weights, const float* observations,
                              std::span<const std::uint32_t> rows, LossStatistics& sums) {
  const std::size_t length = shard_rows(rows.size());
  const std::size_t shards = divide_up(rows.size(), length);
  parts_.resize(std::max(parts_.size(), shards * layout_.size()));
  task_sums_.resize(shards * layout_.networks().size());
  mirror(weights);

  team_.pool.run(task_sums_.size(), [&](std::size_t task, std::size_t thread) {
    const std::size_t index = task / shards;
    const std::size_t shard = task % shards;
    const Network& network = layout_.networks()[index];
    float* gradient = parts_.data() + shard * layout_.size();
    if (index == kActor) {
      std::fill_n(gradient + layout_.log_std_offset(), layout_.log_std_size(), 0.0F);
    }

    Pass& pass = team_.passes[thread];
    LossStatistics shard_sums;
    const std::size_t begin = shard * length;
    const std::size_t end = std::min(begin + length, rows.size());
    for (std::size_t at = begin; at < end; at += pass.capacity()) {
      const auto tile = rows.subspan(at, std::min(pass.capacity(), end - at));
      pass.gather(observations, tile);
      const HeadTile outputs = pass.forward(network, weights);
      loss.differentiate({index, tile, outputs, weights, gradient}, shard_sums);
      pass.backward(network, weights, mirrors_.data(), gradient, at == begin);
    }
    task_sums_[task] = shard_sums;
  });

  for (const LossStatistics& part : task_sums_) add_row_sums(part, sums);
  add_parts(shards);
}

void Backpropagation::adopt(const Columns& gradient) {
  // A new array, since a gradient that was NaN has reached the old one's padding.
  Floats packed(layout_.size());
  layout_.pack(gradient, packed);
  std::ranges::copy(packed, parts_.begin());
  add_parts(1);
}

const float* Backpropagation::mirror(const float* weights) {
  for_blocks(bands_.size(), [&](std::size_t task) {
    const auto [layer, first, outputs] = bands_[task];
    layout_.kernels().transpose(layer->matrix(weights).from(0, first), layer->inputs, outputs,
                                layer->mirror(mirrors_.data()).from(first, 0));
  });
  return mirrors_.data();
}

void Backpropagation::add_parts(std::size_t count) {
  for_blocks(block_squares_.size(), [&](std::size_t block) {
    const auto [first, size] = blocks_[block];
    block_squares_[block] =
        layout_.kernels().add_parts({parts_.data() + first, layout_.size()}, count, size);
  });
  norm_ = std::sqrt(std::accumulate(block_squares_.begin(), block_squares_.end(), 0.0));
}

}  // namespace rollq::fused
