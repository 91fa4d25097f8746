// The columns that a trainer has been given, on its device.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "lib/backends/torch/network.h"
#include "lib/model/staged.h"

namespace rollq::nn {

/// Staged rows, in the order in which the network takes them.
struct Selection {
  std::vector<std::int64_t> rows;
  /// The rows on the device.
  at::Tensor index;
  Inputs inputs;

  /// One past the highest row.
  std::int64_t end() const { return std::ranges::max(rows) + 1; }
};

/// [rows, inputs], from the staged columns of those names. Only a model of bytes has `frames`.
at::Tensor observations_at(const ModelSpec& spec, const at::Tensor& observations,
                           const at::Tensor& frames, const at::Tensor& index);

/// A unit is what a minibatch is made of: a row, or for a model with memory a sequence.
class StagedBatch {
 public:
  StagedBatch(ModelSpec spec, at::Device device) : spec_(std::move(spec)), device_(device) {}

  /// Sends the columns of lib/model/staged.h in one copy, and ignores others. Throws FormatError,
  /// and then changes nothing. `observations` is that column, if it is on the device already.
  void stage(const Columns& batch, const at::Tensor& observations = {});

  /// Stages what `leader` has just staged, from its device.
  void follow(const StagedBatch& leader, const Columns& batch);

  /// Stages columns that were worked out on a device.
  void hold(const NamedTensors& columns);

  bool has(std::string_view name) const { return columns_.contains(std::string(name)); }
  const NamedTensors& columns() const { return columns_; }

  /// Throws FormatError unless the column is staged with `rows` rows or more.
  const at::Tensor& column(std::string_view name, std::int64_t rows) const;

  /// The selected rows of a column. The second gives an undefined tensor if there is no such
  /// column.
  at::Tensor rows_of(std::string_view name, const Selection& selection) const;
  at::Tensor rows_if_staged(std::string_view name, const Selection& selection) const;

  std::int64_t rows_in(std::uint32_t unit) const;

  /// Units that hold the rows from `first` up to `end`. Sequences may hold others too.
  std::vector<std::uint32_t> units_of(std::int64_t first, std::int64_t end) const;

  /// Each sequence's final row comes with it if it is below `finals_end`.
  Selection select(std::span<const std::uint32_t> units, std::int64_t finals_end = 0) const;

 private:
  const Sequence& sequence(std::uint32_t unit) const;
  void pack_sequences(std::span<const std::uint32_t> units, std::int64_t finals_end,
                      Selection& selection) const;

  ModelSpec spec_;
  at::Device device_;
  NamedTensors columns_;
  std::vector<Sequence> sequences_;
  /// Keeps alive the frames that a CPU reads where they are.
  Column frames_;
};

}  // namespace rollq::nn
