// The forward and backward pass of one network over a tile of samples. It knows of no loss.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/backends/fused/layout.h"
#include "lib/backends/fused/nonzeros.h"
#include "lib/backends/fused/wide_products.h"

namespace rollq::fused {

constexpr std::size_t kMaxTileRows = 256;

/// One thread's working memory, for any of a layout's networks.
class Pass {
 public:
  explicit Pass(const Layout& layout);

  /// The most samples in a tile. It depends on the model alone.
  std::size_t capacity() const { return capacity_; }

  /// Takes these rows of `observations` as the tile.
  void gather(const float* observations, std::span<const std::uint32_t> rows);
  /// Takes the first rows of `observations` as the tile.
  void take(const float* observations, std::size_t rows);

  /// A sample's outputs do not depend on its place in the tile, nor on the other samples.
  HeadTile forward(const Network& network, const float* weights, Mirrors mirrors = {});

  /// Follows forward, once its result has been replaced by the loss's derivatives by it. Adds the
  /// network's gradient to `gradient`, or replaces that part of it if `first`.
  void backward(const Network& network, const float* weights, Mirrors mirrors, float* gradient,
                bool first);

  /// Follows forward of a network with one output. Writes that output's derivatives by the inputs
  /// to `grads`, a row for each sample.
  void input_grads(const Network& network, const float* weights, Mirrors mirrors, Matrix grads);

 private:
  /// The observations at 0, and after them each hidden layer's units.
  Panels level(std::size_t index) { return {levels_[index].data(), capacity_, widths_[index]}; }
  HeadTile head(const Network& network);
  /// The normalised sums of a hidden level.
  NormalizedTile normalized(std::size_t index);
  /// Finds the zeros of a level that the next products take as their left factor.
  void find_zeros(std::size_t index);
  void activate(const Network& network, std::size_t index, const float* weights);
  /// Carries the derivatives by the sums of the layer above a level down to those by its own sums,
  /// in place of its units. Those by level 0, the inputs, go to `grads`.
  void descend(const Network& network, std::size_t index, const float* weights, Mirrors mirrors,
               float* bias_sums, Matrix grads = {});
  /// As descend, but stops at the derivatives by the activations' inputs.
  void descend_activation(const Network& network, std::size_t index, const float* weights,
                          Mirrors mirrors, float* bias_sums, Matrix grads);
  void descend_wide(const Layer& layer, std::size_t index, Mirrors mirrors, float* bias_sums,
                    Matrix grads);
  void add_head_gradient(const Network& network, float* gradient, bool first);
  void add_hidden_gradient(const Layer& layer, std::size_t index, float* gradient, bool first);

  const Kernels& kernels_;
  Activation activation_;
  std::size_t capacity_;
  std::size_t samples_ = 0;
  std::vector<Floats> levels_;
  std::vector<std::size_t> widths_;
  /// For each hidden level, if any network has layer normalisation.
  std::vector<Floats> normalized_, scales_;
  Nonzeros nonzeros_;
  Floats outputs_;
  /// One panel, for sums that are not finished.
  Floats scratch_;
  /// Takes the derivatives by biases where none are wanted.
  Floats unused_sums_;
  WideProducts wide_;
};

}  // namespace rollq::fused
