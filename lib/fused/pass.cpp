#include "lib/fused/pass.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace rollq::fused {
namespace {

std::size_t widest_hidden(const ModelSpec& spec) {
  return spec.hidden.empty() ? 0 : std::ranges::max(spec.hidden);
}

/// A narrow network's tile stays in the first cache. A wide one's is long, to reuse each weight.
std::size_t tile_rows(const ModelSpec& spec) {
  return widest_hidden(spec) <= 128 ? 64 : kMaxTileRows;
}

/// Most observations are a few numbers, for which a call of memcpy costs more than the copy. So
/// each row is moved in pieces of a fixed size, of which the last may overlap the one before.
template <std::size_t Piece, class RowOf>
void copy_in_pieces(ConstMatrix from, std::size_t rows, const RowOf& row_of, Matrix to) {
  const std::size_t last = from.stride - Piece;
  for (std::size_t s = 0; s < rows; ++s) {
    const float* source = from.row(row_of(s));
    float* target = to.row(s);
    for (std::size_t at = 0; at < last; at += Piece) {
      std::memcpy(target + at, source + at, Piece * sizeof(float));
    }
    std::memcpy(target + last, source + last, Piece * sizeof(float));
  }
}

template <class RowOf>
void copy_observations(ConstMatrix from, std::size_t rows, const RowOf& row_of, Matrix to) {
  if (from.stride >= 4) return copy_in_pieces<4>(from, rows, row_of, to);
  if (from.stride >= 2) return copy_in_pieces<2>(from, rows, row_of, to);
  copy_in_pieces<1>(from, rows, row_of, to);
}

}  // namespace

Pass::Pass(const Layout& layout)
    : kernels_(layout.kernels()),
      activation_(layout.spec().activation),
      inputs_(layout.spec().inputs),
      capacity_(tile_rows(layout.spec())),
      strides_{stride_for(inputs_)},
      outputs_(layout.spec().last_width() * stride_for(capacity_)) {
  std::size_t widest = layout.first_mirrored() == 0 ? strides_.front() : 0;
  for (const int width : layout.spec().hidden) {
    widest = std::max(widest, strides_.emplace_back(stride_for(width)));
  }
  for (const std::size_t stride : strides_) levels_.emplace_back(capacity_ * stride);
  slopes_.resize(capacity_ * widest);
  unused_sums_.resize(widest);
}

void Pass::gather(const float* observations, std::span<const std::uint32_t> rows) {
  samples_ = rows.size();
  copy_observations(
      {observations, inputs_}, samples_, [rows](std::size_t s) { return rows[s]; }, level(0));
}

void Pass::take(const float* observations, std::size_t rows) {
  samples_ = rows;
  copy_observations({observations, inputs_}, samples_, std::identity(), level(0));
}

HeadTile Pass::head(const Network& network) {
  return {{outputs_.data(), stride_for(capacity_)}, network.head.outputs, samples_};
}

HeadTile Pass::forward(const Network& network, const float* weights) {
  for (std::size_t i = 0; i < network.hidden.size(); ++i) {
    const Layer& layer = network.hidden[i];
    kernels_.multiply({.left = level(i).data,
                       .left_row_step = level(i).stride,
                       .left_depth_step = 1,
                       .right = layer.matrix(weights),
                       .start = {weights + layer.bias_offset, 0},
                       .out = level(i + 1),
                       .rows = samples_,
                       .columns = layer.outputs,
                       .depth = layer.inputs,
                       .finish = Finish::activate,
                       .activation = activation_});
  }
  const Layer& last = network.head;
  const HeadTile outputs = head(network);
  kernels_.project(level(network.hidden.size()), last.inputs, last.matrix(weights),
                   weights + last.bias_offset, outputs);
  return outputs;
}

void Pass::backward(const Network& network, const float* weights, const float* mirrors,
                    float* gradient, bool first) {
  const auto bias_gradient = [&](const Layer& layer) {
    if (first) std::fill_n(gradient + layer.bias_offset, whole_lines(layer.outputs), 0.0F);
    return gradient + layer.bias_offset;
  };
  const auto earlier = [&](const Layer& layer) {
    return first ? Matrix{} : layer.matrix(gradient);
  };

  const Layer& last = network.head;
  const HeadTile outputs = head(network);
  kernels_.add_output_sums(outputs, bias_gradient(last));
  kernels_.multiply({.left = outputs.values.data,
                     .left_row_step = outputs.values.stride,
                     .left_depth_step = 1,
                     .right = level(network.hidden.size()),
                     .start = earlier(last),
                     .out = last.matrix(gradient),
                     .rows = last.outputs,
                     .columns = last.inputs,
                     .depth = samples_});

  for (std::size_t i = network.hidden.size(); i-- > 0;) {
    const Layer& layer = network.hidden[i];
    const Matrix units = level(i + 1);
    kernels_.multiply(descent(network, i + 1, weights, mirrors, bias_gradient(layer)));
    kernels_.multiply({.left = level(i).data,
                       .left_row_step = 1,
                       .left_depth_step = level(i).stride,
                       .right = units,
                       .start = earlier(layer),
                       .out = layer.matrix(gradient),
                       .rows = layer.inputs,
                       .columns = layer.outputs,
                       .depth = samples_});
  }
}

ConstMatrix Pass::input_slopes(const Network& network, const float* weights, const float* mirrors) {
  std::fill_n(head(network).values.data, samples_, 1.0F);
  for (std::size_t i = network.hidden.size();; --i) {
    const Product down = descent(network, i, weights, mirrors, unused_sums_.data());
    kernels_.multiply(down);
    if (i == 0) return down.out;
  }
}

Product Pass::descent(const Network& network, std::size_t index, const float* weights,
                      const float* mirrors, float* bias_sums) {
  const bool is_head = index == network.hidden.size();
  const Layer& layer = is_head ? network.head : network.hidden[index];
  // A head's samples run along its rows, and a hidden layer's down its columns.
  const Matrix above = is_head ? head(network).values : level(index + 1);
  return {.left = above.data,
          .left_row_step = is_head ? 1 : above.stride,
          .left_depth_step = is_head ? above.stride : 1,
          .right = is_head ? layer.matrix(weights) : layer.mirror(mirrors),
          .out = {slopes_.data(), strides_[index]},
          .rows = samples_,
          .columns = layer.inputs,
          .depth = layer.outputs,
          .finish = index == 0 ? Finish::store : Finish::backward,
          .activation = activation_,
          .units = level(index),
          .unit_sums = bias_sums};
}

}  // namespace rollq::fused
