#include "lib/backends/fused/backpropagation.h"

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
  sums.error_size += part.error_size;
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
      blocks_.push_back({index, first, std::min(kParameterBlock, end - first)});
    }
    for (const Layer& layer : networks[index].hidden) {
      if (!layer.has_mirror && !layer.is_wide) continue;
      for_panels(layer.outputs, [&](std::size_t output, std::size_t count) {
        bands_.push_back({index, &layer, output, count});
      });
    }
  }
  block_squares_.resize(blocks_.size());
}

std::size_t Backpropagation::shard_rows(std::size_t rows) const {
  // A lone large network would otherwise be one task, and leave every other core idle.
  if (layout_.networks().size() == 1 && layout_.size() > 2 * kParameterBlock &&
      rows <= kShardRows) {
    return std::max(whole_lines(divide_up(rows, 2)), kPanel);
  }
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
  // A small network's only task does all its work, so that threads meet less often.
  const bool is_whole = shards == 1 && layout_.size() <= kCachedParameters;
  const Mirrors mirrors{mirrors_.data(), layout_.pays_to_split(rows.size())};
  if (!is_whole) fill(mirrors, weights);

  team_.pool().run(task_sums_.size(), [&](std::size_t task, std::size_t thread) {
    const std::size_t index = task / shards;
    const std::size_t shard = task % shards;
    const Network& network = layout_.networks()[index];
    float* gradient = parts_.data() + shard * layout_.size();
    if (index == kActor) {
      std::fill_n(gradient + layout_.log_std_offset(), layout_.log_std_size(), 0.0F);
    }

    for (const Band& band : is_whole ? bands_ : std::span<Band>()) {
      if (band.network == index) mirror_band(band, weights, mirrors);
    }

    Pass& pass = team_.passes[thread];
    LossStatistics shard_sums;
    const std::size_t begin = shard * length;
    const std::size_t end = std::min(begin + length, rows.size());
    for (std::size_t at = begin; at < end; at += pass.capacity()) {
      const auto tile = rows.subspan(at, std::min(pass.capacity(), end - at));
      pass.gather(observations, tile);
      const HeadTile outputs = pass.forward(network, weights, mirrors);
      loss.differentiate({index, tile, outputs, weights, gradient}, shard_sums);
      pass.backward(network, weights, mirrors, gradient, at == begin);
    }
    task_sums_[task] = shard_sums;
    for (std::size_t block = 0; is_whole && block < blocks_.size(); ++block) {
      if (blocks_[block].network == index) add_block(block, 1);
    }
  });

  for (const LossStatistics& part : task_sums_) add_row_sums(part, sums);
  is_whole ? find_norm() : add_parts(shards);
}

void Backpropagation::adopt(const Columns& gradient) {
  // A new array, since a gradient that was NaN has reached the old one's padding.
  Floats packed(layout_.size());
  layout_.pack(gradient, packed);
  std::ranges::copy(packed, parts_.begin());
  add_parts(1);
}

Mirrors Backpropagation::mirror(const float* weights, std::size_t rows) {
  return fill({mirrors_.data(), layout_.pays_to_split(rows)}, weights);
}

Mirrors Backpropagation::mirror_for_forward(const float* weights, std::size_t rows) {
  if (!layout_.pays_to_split(rows)) return {};
  return fill({.data = mirrors_.data(), .in_pieces = true, .backwards = false}, weights);
}

Mirrors Backpropagation::fill(Mirrors mirrors, const float* weights) {
  for_blocks(bands_.size(), [&](std::size_t band) { mirror_band(bands_[band], weights, mirrors); });
  return mirrors;
}

void Backpropagation::mirror_band(const Band& band, const float* weights, Mirrors mirrors) {
  const Layer& layer = *band.layer;
  if (mirrors.has_pieces(layer)) {
    return split_weights(layout_.kernels(), layer, band.first, mirrors.has_mirror(layer), weights,
                         mirrors_.data());
  }
  if (!mirrors.has_mirror(layer)) return;
  for_panels(layer.inputs, [&](std::size_t input, std::size_t inputs) {
    layout_.kernels().transpose(layer.matrix(weights).from(input, band.first), inputs, band.outputs,
                                layer.mirror(mirrors_.data()).from(band.first, input));
  });
}

void Backpropagation::add_block(std::size_t block, std::size_t parts) {
  const Matrix values{parts_.data() + blocks_[block].first, layout_.size()};
  block_squares_[block] = layout_.kernels().add_parts(values, parts, blocks_[block].size);
}

void Backpropagation::add_parts(std::size_t count) {
  for_blocks(blocks_.size(), [&](std::size_t block) { add_block(block, count); });
  find_norm();
}

void Backpropagation::find_norm() {
  norm_ = std::sqrt(std::accumulate(block_squares_.begin(), block_squares_.end(), 0.0));
}

}  // namespace rollq::fused
