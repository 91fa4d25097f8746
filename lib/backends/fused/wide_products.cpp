#include "lib/backends/fused/wide_products.h"

#include <algorithm>
#include <array>

namespace rollq::fused {
namespace {

struct alignas(kLineBytes) Square {
  std::array<float, kPanel * kPanel> values;

  Matrix matrix() { return {values.data(), kPanel}; }
};

}  // namespace

void split_weights(const Kernels& kernels, const Layer& layer, std::size_t output, bool mirrored,
                   const float* weights, float* mirrors) {
  Square turned;
  for_panels(layer.inputs, [&](std::size_t input, std::size_t) {
    const ConstMatrix square = layer.matrix(weights).from(input, output);
    amx::split_right(square, kPanel, layer.pieces(mirrors).from(output, input));
    if (!mirrored) return;
    kernels.transpose(square, kPanel, kPanel, turned.matrix());
    amx::split_right(turned.matrix(), kPanel, layer.mirror_pieces(mirrors).from(input, output));
  });
}

WideProducts::WideProducts(const Layout& layout, std::size_t capacity)
    : kernels_(layout.kernels()), activation_(layout.spec().activation), capacity_(capacity) {
  const amx::Pieces tile{nullptr, capacity};
  for (const Network& network : layout.networks()) {
    for (const Layer& layer : network.hidden) {
      if (!layer.is_wide) continue;
      left_.resize(tile.size(kRun));
      right_.resize(tile.size(kPanel));
      const std::size_t columns = keeps_sums(layer) ? layer.inputs : kPanel;
      if (layer.has_mirror) sums_.resize(std::max(sums_.size(), capacity * columns));
    }
  }
}

WideProducts::Run WideProducts::take_run(Panels level, std::size_t samples, std::size_t first) {
  const amx::Pieces pieces{left_.data(), std::min(kRun, level.columns - first)};
  for_panels(pieces.depth, [&](std::size_t along, std::size_t) {
    for_panels(samples, [&](std::size_t sample, std::size_t count) {
      amx::split_left(level.from(sample, first + along), count, pieces.from(sample, along));
    });
  });
  return {pieces, amx::whole_steps(samples), first, first + pieces.depth == level.columns};
}

void WideProducts::multiply(const Run& run, amx::ConstPieces weights, std::size_t column,
                            std::size_t columns, ConstMatrix start, Matrix out) {
  std::span<const float> ahead;
  if (column + kPanel < columns) {
    ahead = {weights.from(column + kPanel, run.first).data, run.pieces.size(kPanel)};
  }
  amx::multiply({.left = run.pieces,
                 .right = weights.from(column, run.first),
                 .start = run.first == 0 ? start : out,
                 .out = out,
                 .rows = run.rows,
                 .depth = run.pieces.depth,
                 .ahead = ahead});
}

void WideProducts::activate(const Layer& layer, const float* weights, const float* mirrors,
                            Panels below, std::size_t samples, Panels units) {
  for (std::size_t input = 0; input < layer.inputs; input += kRun) {
    const Run run = take_run(below, samples, input);
    for_panels(layer.outputs, [&](std::size_t output, std::size_t) {
      const Matrix out = units.from(0, output);
      multiply(run, layer.pieces(mirrors), output, layer.outputs,
               {weights + layer.bias_offset + output, 0}, out);
      if (run.is_last) kernels_.activate(activation_, out, samples);
    });
  }
}

void WideProducts::add_gradient(Panels below, Panels above, std::size_t samples, Panels gradient,
                                bool first) {
  const amx::Pieces left{left_.data(), divide_up(samples, kPanel) * kPanel};
  const amx::Pieces right{right_.data(), left.depth};
  Square turned;
  for (std::size_t input = 0; input < gradient.rows; input += kRun) {
    const std::size_t inputs = std::min(kRun, gradient.rows - input);
    for_panels(inputs, [&](std::size_t line, std::size_t) {
      for_panels(samples, [&](std::size_t sample, std::size_t count) {
        if (count < kPanel) turned.values.fill(0);
        kernels_.transpose(below.from(sample, input + line), count, kPanel, turned.matrix());
        amx::split_left(turned.matrix(), kPanel, left.from(line, sample));
      });
    });
    for_panels(gradient.columns, [&](std::size_t output, std::size_t) {
      for_panels(samples, [&](std::size_t sample, std::size_t count) {
        amx::split_right(above.from(sample, output), count, right.from(0, sample));
      });
      const Matrix sums = gradient.from(input, output);
      std::span<const float> ahead;
      if (output + kPanel < gradient.columns) {
        ahead = {gradient.from(input, output + kPanel).data, inputs * kPanel};
      }
      amx::multiply({.left = left,
                     .right = right,
                     .start = first ? Matrix{} : sums,
                     .out = sums,
                     .rows = inputs,
                     .depth = amx::whole_steps(samples),
                     .ahead = ahead});
    });
  }
}

}  // namespace rollq::fused
