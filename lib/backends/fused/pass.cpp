#include "lib/backends/fused/pass.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace rollq::fused {
namespace {

std::size_t widest_hidden(const ModelSpec& spec) {
  int widest = 0;
  for (const char* network : {"actor", "critic"}) {
    for (const int width : spec.hidden_of(network)) widest = std::max(widest, width);
  }
  return widest;
}

/// A narrow network's tile stays in the first cache. A wide one's is long, to reuse each weight.
std::size_t tile_rows(const ModelSpec& spec) {
  return widest_hidden(spec) <= 128 ? 64 : kMaxTileRows;
}

/// Most observations are a few numbers, for which a call of memcpy costs more than the copy. So
/// each row is moved in pieces of a fixed size, of which the last may overlap the one before.
template <std::size_t Piece, class RowOf>
void copy_in_pieces(ConstMatrix from, std::size_t rows, std::size_t columns, const RowOf& row_of,
                    Matrix to) {
  const std::size_t last = columns - Piece;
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
void copy_observations(const float* observations, std::size_t rows, const RowOf& row_of,
                       const Panels& level) {
  for_panels(level.columns, [&](std::size_t first, std::size_t count) {
    const ConstMatrix from{observations + first, level.columns};
    const Matrix to = level.from(0, first);
    if (count >= 4) return copy_in_pieces<4>(from, rows, count, row_of, to);
    if (count >= 2) return copy_in_pieces<2>(from, rows, count, row_of, to);
    copy_in_pieces<1>(from, rows, count, row_of, to);
  });
}

/// What follows the `rows` rows of `square` in a matrix, up to a square more.
std::span<const float> after(ConstMatrix square, std::size_t rows, const ConstPanels& whole) {
  const float* next = square.row(rows);
  return {next, std::min<std::size_t>(kPanel * kPanel, whole.data + whole.size() - next)};
}

}  // namespace

Pass::Pass(const Layout& layout)
    : kernels_(layout.kernels()),
      activation_(layout.spec().activation),
      capacity_(tile_rows(layout.spec())),
      widths_{static_cast<std::size_t>(layout.spec().input().size)},
      nonzeros_(kernels_, capacity_, widest_hidden(layout.spec())),
      outputs_(layout.spec().last_width() * (capacity_ + kLine)),
      scratch_(capacity_ * kPanel),
      unused_sums_(whole_lines(widest_hidden(layout.spec()))),
      wide_(layout, capacity_) {
  // The networks take turns in the levels, so each has room for the wider one.
  for (const Network& network : layout.networks()) {
    widths_.resize(std::max(widths_.size(), network.hidden.size() + 1));
    for (std::size_t i = 0; i < network.hidden.size(); ++i) {
      widths_[i + 1] = std::max(widths_[i + 1], network.hidden[i].outputs);
    }
  }
  for (const std::size_t width : widths_) {
    levels_.emplace_back(Panels{nullptr, capacity_, width}.size());
  }
  if (layout.spec().layer_norm == LayerNorm::none) return;
  normalized_.assign(levels_.begin() + 1, levels_.end());
  scales_.assign(normalized_.size(), Floats(capacity_));
}

void Pass::gather(const float* observations, std::span<const std::uint32_t> rows) {
  samples_ = rows.size();
  copy_observations(observations, samples_, [rows](std::size_t s) { return rows[s]; }, level(0));
}

void Pass::take(const float* observations, std::size_t rows) {
  samples_ = rows;
  copy_observations(observations, samples_, std::identity(), level(0));
}

HeadTile Pass::head(const Network& network) {
  // A stride that is a power of two would put a whole column into a few sets of the cache.
  return {{outputs_.data(), capacity_ + kLine}, network.head.outputs, samples_};
}

NormalizedTile Pass::normalized(std::size_t index) {
  return {{normalized_[index - 1].data(), capacity_, widths_[index]},
          scales_[index - 1].data(),
          samples_};
}

void Pass::find_zeros(std::size_t index) {
  index > 0 && activation_ == Activation::relu ? nonzeros_.find(level(index), samples_)
                                               : nonzeros_.clear();
}

HeadTile Pass::forward(const Network& network, const float* weights, Mirrors mirrors) {
  for (std::size_t i = 0; i < network.hidden.size(); ++i) {
    const Layer& layer = network.hidden[i];
    widths_[i + 1] = layer.outputs;
    if (mirrors.has_pieces(layer)) {
      wide_.activate(layer, weights, mirrors.data, level(i), samples_, level(i + 1));
    } else {
      activate(network, i, weights);
    }
  }
  const HeadTile outputs = head(network);
  kernels_.project(level(network.hidden.size()), network.head.matrix(weights),
                   weights + network.head.bias_offset, outputs);
  return outputs;
}

void Pass::activate(const Network& network, std::size_t index, const float* weights) {
  const Layer& layer = network.hidden[index];
  const ConstPanels matrix = layer.matrix(weights);
  const Panels out = network.has_layer_norm ? normalized(index + 1).normalized : level(index + 1);
  const Finish finish = network.has_layer_norm ? Finish::store : Finish::activate;
  find_zeros(index);
  for_panels(layer.outputs, [&](std::size_t output, std::size_t outputs) {
    const Matrix units = out.from(0, output);
    for_panels(layer.inputs, [&](std::size_t input, std::size_t inputs) {
      const Matrix below = level(index).from(0, input);
      const ConstMatrix square = matrix.from(input, output);
      kernels_.multiply(
          {.left = below.data,
           .left_row_step = below.stride,
           .left_depth_step = 1,
           .right = square,
           .start = input == 0 ? ConstMatrix{weights + layer.bias_offset + output, 0} : units,
           .out = units,
           .rows = samples_,
           .columns = outputs,
           .depth = inputs,
           .finish = input + inputs == layer.inputs ? finish : Finish::store,
           .activation = activation_,
           .ahead = after(square, inputs, matrix),
           .nonzeros = nonzeros_.of_rows(input)});
    });
  });
  if (network.has_layer_norm)
    kernels_.normalize(activation_, normalized(index + 1), level(index + 1).data);
}

void Pass::backward(const Network& network, const float* weights, Mirrors mirrors, float* gradient,
                    bool first) {
  const auto bias_gradient = [&](const Layer& layer) {
    if (first) std::fill_n(gradient + layer.bias_offset, whole_lines(layer.outputs), 0.0F);
    return gradient + layer.bias_offset;
  };
  kernels_.add_output_sums(head(network), bias_gradient(network.head));
  add_head_gradient(network, gradient, first);
  for (std::size_t i = network.hidden.size(); i-- > 0;) {
    const Layer& layer = network.hidden[i];
    descend(network, i + 1, weights, mirrors, bias_gradient(layer));
    if (mirrors.has_pieces(layer)) {
      wide_.add_gradient(level(i), level(i + 1), samples_, layer.matrix(gradient), first);
    } else {
      add_hidden_gradient(layer, i, gradient, first);
    }
  }
}

void Pass::input_grads(const Network& network, const float* weights, Mirrors mirrors,
                       Matrix grads) {
  std::fill_n(head(network).values.data, samples_, 1.0F);
  for (std::size_t i = network.hidden.size() + 1; i-- > 0;) {
    descend(network, i, weights, mirrors, unused_sums_.data(), grads);
  }
}

void Pass::descend(const Network& network, std::size_t index, const float* weights, Mirrors mirrors,
                   float* bias_sums, Matrix grads) {
  const bool is_normalized = network.has_layer_norm && index > 0;
  descend_activation(network, index, weights, mirrors,
                     is_normalized ? unused_sums_.data() : bias_sums, grads);
  if (is_normalized) kernels_.normalize_backward(normalized(index), level(index).data, bias_sums);
}

void Pass::descend_activation(const Network& network, std::size_t index, const float* weights,
                              Mirrors mirrors, float* bias_sums, Matrix grads) {
  const Layer& layer = index == network.hidden.size() ? network.head : network.hidden[index];
  if (mirrors.has_pieces(layer)) return descend_wide(layer, index, mirrors, bias_sums, grads);
  const ConstPanels matrix = layer.is_head ? layer.matrix(weights) : layer.mirror(mirrors.data);
  const Matrix sums{scratch_.data(), kPanel};
  // Layer normalisation leaves no derivative zero.
  const bool may_skip = !layer.is_head && !network.has_layer_norm && layer.inputs >= kPanel;
  may_skip ? find_zeros(index + 1) : nonzeros_.clear();
  for_panels(layer.inputs, [&](std::size_t input, std::size_t inputs) {
    for_panels(layer.outputs, [&](std::size_t output, std::size_t outputs) {
      // A head's samples run along its rows, and a hidden layer's down its columns.
      const Matrix above =
          layer.is_head ? head(network).values.from(output, 0) : level(index + 1).from(0, output);
      const ConstMatrix square = matrix.from(output, input);
      const bool finishes = index > 0 && output + outputs == layer.outputs;
      kernels_.multiply({.left = above.data,
                         .left_row_step = layer.is_head ? 1 : above.stride,
                         .left_depth_step = layer.is_head ? above.stride : 1,
                         .right = square,
                         .start = output == 0 ? Matrix{} : sums,
                         .out = sums,
                         .rows = samples_,
                         .columns = inputs,
                         .depth = outputs,
                         .finish = finishes ? Finish::backward : Finish::store,
                         .activation = activation_,
                         .units = level(index).from(0, input),
                         .unit_sums = finishes ? bias_sums + input : nullptr,
                         .ahead = after(square, outputs, matrix),
                         .nonzeros = nonzeros_.of_rows(output)});
    });
    if (index == 0) copy_rows(sums, samples_, inputs, grads.from(0, input));
  });
}

void Pass::descend_wide(const Layer& layer, std::size_t index, Mirrors mirrors, float* bias_sums,
                        Matrix grads) {
  const auto finish = [&](std::size_t input, Matrix sums) {
    if (index == 0) return copy_rows(sums, samples_, kPanel, grads.from(0, input));
    kernels_.backward(activation_, sums, samples_, level(index).from(0, input), bias_sums + input);
  };
  wide_.descend(layer, mirrors.data, level(index + 1), samples_, finish);
}

void Pass::add_head_gradient(const Network& network, float* gradient, bool first) {
  const Layer& layer = network.head;
  const Matrix grads = head(network).values;
  for_panels(layer.inputs, [&](std::size_t input, std::size_t inputs) {
    const Matrix sums = layer.matrix(gradient).from(0, input);
    kernels_.multiply({.left = grads.data,
                       .left_row_step = grads.stride,
                       .left_depth_step = 1,
                       .right = level(network.hidden.size()).from(0, input),
                       .start = first ? Matrix{} : sums,
                       .out = sums,
                       .rows = layer.outputs,
                       .columns = inputs,
                       .depth = samples_});
  });
}

void Pass::add_hidden_gradient(const Layer& layer, std::size_t index, float* gradient, bool first) {
  const Panels matrix = layer.matrix(gradient);
  find_zeros(index);
  for_panels(layer.outputs, [&](std::size_t output, std::size_t outputs) {
    for_panels(layer.inputs, [&](std::size_t input, std::size_t inputs) {
      const Matrix sums = matrix.from(input, output);
      for_panels(samples_, [&](std::size_t sample, std::size_t samples) {
        const Matrix below = level(index).from(sample, input);
        kernels_.multiply(
            {.left = below.data,
             .left_row_step = 1,
             .left_depth_step = below.stride,
             .right = level(index + 1).from(sample, output),
             .start = first && sample == 0 ? Matrix{} : sums,
             .out = sums,
             .rows = inputs,
             .columns = outputs,
             .depth = samples,
             .ahead = sample == 0 ? after(sums, inputs, matrix) : std::span<const float>(),
             .nonzeros = nonzeros_.of_columns(sample, input)});
      });
    });
  });
}

}  // namespace rollq::fused
