// The gradient of any Loss over a minibatch, added up in an order that no thread count changes.
#pragma once

#include <span>
#include <vector>

#include "lib/backends/fused/loss.h"
#include "lib/backends/fused/thread_pool.h"

namespace rollq::fused {

/// The threads of one trainer, each with its working memory.
struct Team {
  Team(const Layout& layout, std::size_t threads) : passes(threads, Pass(layout)) {}

  ThreadPool& pool() const { return ThreadPool::of_caller(passes.size()); }

  std::vector<Pass> passes;
};

/// The most floats in one task of a pass over all parameters.
constexpr std::size_t kParameterBlock = 16'384;

/// Such a task. It lies within one network, which a small model's thread has just had in its cache.
struct Block {
  std::size_t network;
  std::size_t first;
  std::size_t size;
};

class Backpropagation final : public Gradient {
 public:
  Backpropagation(const Layout& layout, Team& team);

  /// Replaces the gradient, and adds the loss's sums over `rows` to `sums`.
  void compute(const Loss& loss, const float* weights, const float* observations,
               std::span<const std::uint32_t> rows, LossStatistics& sums);

  /// Replaces the gradient by one that read gave. Throws FormatError, and then changes nothing.
  void adopt(const Columns& gradient);

  /// What Pass needs beside `weights` to go forwards and backwards over so many rows. Valid until
  /// the next call of these two or compute.
  Mirrors mirror(const float* weights, std::size_t rows);
  /// Prepares the weights for forward passes alone, which is nothing unless there are pieces.
  Mirrors mirror_for_forward(const float* weights, std::size_t rows);

  /// Calls task(index) for each part of a pass over the parameters. If one thread has computed the
  /// gradient and its cache holds them all, sharing them out would only move them between cores.
  template <class Task>
  void for_blocks(std::size_t count, const Task& task) const {
    if (task_sums_.size() <= 1 && layout_.size() <= kCachedParameters) {
      for (std::size_t index = 0; index < count; ++index) task(index);
    } else {
      team_.pool().run(count, [&](std::size_t index, std::size_t) { task(index); });
    }
  }

  std::span<const Block> blocks() const { return blocks_; }
  const float* values() const { return parts_.data(); }
  double norm() const { return norm_; }
  Columns read() const override { return layout_.unpack(values()); }

 private:
  static constexpr std::size_t kCachedParameters = 8 * kParameterBlock;

  /// One panel of a hidden layer's outputs.
  struct Band {
    std::size_t network;
    const Layer* layer;
    std::size_t first;
    std::size_t outputs;
  };

  std::size_t shard_rows(std::size_t rows) const;
  Mirrors fill(Mirrors mirrors, const float* weights);
  void mirror_band(const Band& band, const float* weights, Mirrors mirrors);
  void add_block(std::size_t block, std::size_t parts);
  void add_parts(std::size_t count);
  void find_norm();

  const Layout& layout_;
  Team& team_;
  std::vector<Block> blocks_;
  /// The tasks of `fill`.
  std::vector<Band> bands_;
  Floats mirrors_;
  /// One gradient for each shard of the minibatch. The first becomes their sum.
  Floats parts_;
  std::vector<LossStatistics> task_sums_;
  std::vector<float> block_squares_;
  double norm_ = 0;
};

}  // namespace rollq::fused
