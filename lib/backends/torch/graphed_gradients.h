// A minibatch's gradient from buffers that never move, so that a GPU can run its steps as a graph.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "lib/backends/torch/adam.h"
#include "lib/backends/torch/chunks.h"
#include "lib/backends/torch/cuda_graph.h"
#include "lib/backends/torch/row_loss.h"

namespace rollq::nn {

class GraphedGradients {
 public:
  /// Sequences differ in shape from step to step, and a user's code may wait for the device.
  static bool suit(const ModelSpec& spec) {
    return spec.memory == Memory::none && spec.script.empty();
  }

  /// Keeps the references.
  GraphedGradients(const Network& network, const StagedBatch& batch)
      : network_(network), batch_(batch) {}

  /// Sends a minibatch to the device. Throws FormatError if a column is missing or short.
  void choose(const RowLoss& loss, Chunk rows);

  /// Each works on the minibatch last chosen, and its result holds until the next call.
  GradientSums sums();
  /// One graph takes the mean gradient, and hands it and the statistics to `learn`, which must be
  /// the same work for the same `constants`. Returns the gradient.
  at::Tensor step(const AdamConstants& constants,
                  const std::function<void(const GradientSums&)>& learn);

 private:
  /// A staged column, and its copy at the start of a buffer that outlasts it.
  struct Slot {
    at::Tensor staged;
    at::Tensor buffer;
  };

  struct Step {
    at::Tensor index;
    /// Minibatch::factors, the number of rows that count, and then Minibatch::counted.
    at::Tensor numbers;
    std::vector<float> numbers_on_device;
    std::function<GradientSums()> work;
    FixedWork sums;
    FixedWork whole;
    AdamConstants constants_of_whole{};
  };

  /// All that a graph fixes: rows, the kind of loss, its constants, and the columns it reads.
  using Form = std::tuple<std::int64_t, std::size_t, std::array<float, 2>, std::string>;

  void refresh(std::string_view name, std::int64_t rows);
  Step& step_for(const RowLoss& loss, const std::vector<Term>& terms, std::int64_t rows);

  const Network& network_;
  const StagedBatch& batch_;
  std::map<std::string_view, Slot> slots_;
  std::map<Form, Step> steps_;
  Step* chosen_ = nullptr;
  std::int64_t chosen_rows_ = 0;
};

}  // namespace rollq::nn
