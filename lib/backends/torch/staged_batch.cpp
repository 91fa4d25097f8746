#include "lib/backends/torch/staged_batch.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <numeric>
#include <string>

#include "lib/backends/torch/device.h"
#include "lib/core/text.h"

namespace rollq::nn {

at::Tensor observations_at(const ModelSpec& spec, const at::Tensor& observations,
                           const at::Tensor& frames, const at::Tensor& index) {
  if (!spec.input().bytes) return observations.index_select(0, index);
  return observations.index_select(0, frames.index_select(0, index).flatten())
      .view({-1, spec.input().size});
}

void StagedBatch::stage(const Columns& batch, const at::Tensor& observations) {
  check_staged(spec_, batch);
  Columns copied;
  for (const auto& [name, column] : batch) {
    if (name == staged::kObservation && observations.defined()) {
      columns_[name] = observations;
    } else if (name == staged::kObservation && spec_.input().bytes && device_.is_cpu()) {
      frames_ = column;
      columns_[name] = view_of(frames_);
    } else if (holds(staged::kNames, name) || name.starts_with(staged::kUserPrefix)) {
      copied.set(name, column);
    }
  }
  if (batch.find(staged::kObservation) != nullptr) {
    std::erase_if(columns_,
                  [](const auto& old) { return old.first.starts_with(staged::kUserPrefix); });
  }
  for (const auto& [name, tensor] : send_together(copied, device_)) columns_[name] = tensor;
  if (const Column* sequences = batch.find(staged::kSequence))
    sequences_ = sequences_in(*sequences);
}

void StagedBatch::follow(const StagedBatch& leader, const Columns& batch) {
  std::erase_if(columns_, [&](const auto& old) { return !leader.has(old.first); });
  for (const auto& [name, tensor] : leader.columns_) {
    if (batch.find(name) != nullptr) columns_[name] = send(tensor, device_);
  }
  sequences_ = leader.sequences_;
  frames_ = leader.frames_;
}

void StagedBatch::hold(const NamedTensors& columns) {
  for (const auto& [name, tensor] : columns) columns_[name] = send(tensor, device_);
}

const at::Tensor& StagedBatch::column(std::string_view name, std::int64_t rows) const {
  const auto found = columns_.find(std::string(name));
  if (found == columns_.end()) {
    throw FormatError("no column '" + std::string(name) + "' is staged");
  }
  if (found->second.size(0) < rows) {
    throw FormatError("the staged column '" + std::string(name) + "' has " +
                      std::to_string(found->second.size(0)) + " rows, and " + std::to_string(rows) +
                      " are needed");
  }
  return found->second;
}

at::Tensor StagedBatch::rows_of(std::string_view name, const Selection& selection) const {
  return column(name, selection.end()).index_select(0, selection.index);
}

at::Tensor StagedBatch::rows_if_staged(std::string_view name, const Selection& selection) const {
  return has(name) ? rows_of(name, selection) : at::Tensor();
}

const Sequence& StagedBatch::sequence(std::uint32_t unit) const {
  if (unit < sequences_.size()) return sequences_[unit];
  throw FormatError(std::to_string(sequences_.size()) + " sequences are staged, and number " +
                    std::to_string(unit) + " is needed");
}

std::int64_t StagedBatch::rows_in(std::uint32_t unit) const {
  return spec_.memory == Memory::none ? 1 : sequence(unit).rows;
}

std::vector<std::uint32_t> StagedBatch::units_of(std::int64_t first, std::int64_t end) const {
  if (spec_.memory != Memory::none && end > first) {
    column(staged::kSequence, 1);
    // Any earlier sequence may have its final row among them.
    first = 0;
    end = std::ranges::lower_bound(sequences_, end, {}, &Sequence::first) - sequences_.begin();
  }
  std::vector<std::uint32_t> units(static_cast<std::size_t>(end - first));
  std::iota(units.begin(), units.end(), static_cast<std::uint32_t>(first));
  return units;
}

void StagedBatch::pack_sequences(std::span<const std::uint32_t> units, std::int64_t finals_end,
                                 Selection& selection) const {
  const auto length = [&](std::int64_t unit) {
    const Sequence& one = sequence(static_cast<std::uint32_t>(unit));
    return one.rows + (one.final_row >= 0 && one.final_row < finals_end ? 1 : 0);
  };
  std::vector<std::int64_t> order(units.begin(), units.end());
  std::ranges::stable_sort(order, std::greater(), length);
  std::vector<std::int64_t> steps(static_cast<std::size_t>(length(order.front())));
  for (std::int32_t step = 0; step < std::ssize(steps); ++step) {
    for (const std::int64_t unit : order) {
      if (length(unit) <= step) break;
      const Sequence& one = sequences_[unit];
      selection.rows.push_back(step < one.rows ? one.first + step : one.final_row);
      ++steps[step];
    }
  }
  selection.inputs.steps = at::tensor(steps);
  selection.inputs.memory =
      column(staged::kMemory, 1).index_select(0, send_copy<std::int64_t>(order, device_));
}

Selection StagedBatch::select(std::span<const std::uint32_t> units, std::int64_t finals_end) const {
  Selection selection;
  if (spec_.memory == Memory::none) {
    selection.rows.assign(units.begin(), units.end());
  } else {
    pack_sequences(units, finals_end, selection);
  }
  selection.index = send_copy<std::int64_t>(selection.rows, device_);
  const std::int64_t end = selection.end();
  const at::Tensor frames = spec_.input().bytes ? column(staged::kFrames, end) : at::Tensor();
  selection.inputs.observations = observations_at(
      spec_, column(staged::kObservation, spec_.input().bytes ? 1 : end), frames, selection.index);
  return selection;
}

}  // namespace rollq::nn
