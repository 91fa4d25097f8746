#include "lib/model/staged.h"

#include <fmt/format.h>

#include <cmath>
#include <initializer_list>

#include "lib/core/error.h"

namespace rollq {
namespace {

/// Null if there is no such column. Allocates nothing unless it throws.
const Column* find_shaped(const Columns& batch, std::string_view name, DType dtype,
                          std::initializer_list<std::int64_t> row) {
  const Column* column = batch.find(name);
  if (column == nullptr) return nullptr;
  const Shape& shape = column->shape();
  if (column->dtype() == dtype && std::ranges::equal(std::span(shape).subspan(1), row)) {
    return column;
  }
  Shape wanted{shape.front()};
  for (const std::int64_t size : row) wanted.push_back(size);
  return &batch.require(name, dtype, wanted);
}

void check_frames(const ModelSpec& spec, const Columns& batch) {
  const Column* frames = find_shaped(batch, staged::kObservation, DType::u8,
                                     {spec.input().size / spec.input().frames});
  const Column* index = find_shaped(batch, staged::kFrames, DType::i32, {spec.input().frames});
  if ((frames == nullptr) != (index == nullptr)) {
    throw FormatError("observations of bytes must be staged together with their 'frames'");
  }
  if (index == nullptr) return;
  for (const std::int32_t frame : index->as<std::int32_t>()) {
    if (frame >= 0 && static_cast<std::size_t>(frame) < frames->rows()) continue;
    throw FormatError(fmt::format("the batch names frame {} of {}", frame, frames->rows()));
  }
}

/// On a GPU an index out of range would end the process's use of the device.
void check_choice(double choice, int choices, const std::uint8_t* mask) {
  if (!(choice >= 0 && choice < choices && choice == std::trunc(choice))) {
    throw FormatError(
        fmt::format("the batch holds action {}, and the model has {} choices", choice, choices));
  }
  if (mask != nullptr && mask[static_cast<std::size_t>(choice)] == 0) {
    throw FormatError(fmt::format("the batch holds action {}, which its mask forbids", choice));
  }
}

void check_actions(const ModelSpec& spec, const Columns& batch) {
  const bool categorical = spec.has_one_choice();
  const int action_size = spec.action_size();
  const int mask_size = spec.mask_size();
  const Column* actions = categorical
                              ? find_shaped(batch, staged::kAction, DType::i32, {})
                              : find_shaped(batch, staged::kAction, DType::f32, {action_size});
  const Column* masks = find_shaped(batch, staged::kMask, DType::u8, {mask_size});
  if (masks != nullptr && (actions == nullptr ? batch.find(staged::kObservation) == nullptr
                                              : masks->rows() < actions->rows())) {
    throw FormatError(
        "masks must be staged together with their actions, one for each, or with observations");
  }
  if (actions == nullptr || mask_size == 0) return;
  const auto mask_at = [&](std::size_t row, std::size_t first) {
    return masks == nullptr ? nullptr : masks->bytes().data() + row * mask_size + first;
  };
  if (categorical) {
    const auto choices = actions->as<std::int32_t>();
    for (std::size_t row = 0; row < choices.size(); ++row) {
      check_choice(choices[row], spec.outputs(), mask_at(row, 0));
    }
    return;
  }
  const auto values = actions->as<float>();
  for (std::size_t row = 0; row < actions->rows(); ++row) {
    for (std::size_t part = 0, first = 0; part < spec.parts().size();
         first += spec.parts()[part++].size) {
      check_choice(values[row * action_size + part], spec.parts()[part].size, mask_at(row, first));
    }
  }
}

void check_sequences(const ModelSpec& spec, const Columns& batch) {
  const Column* sequences = find_shaped(batch, staged::kSequence, DType::i32, {3});
  const Column* memory = find_shaped(batch, staged::kMemory, DType::f32, {spec.memory_size()});
  if (sequences == nullptr && memory == nullptr) return;
  if (sequences == nullptr || memory == nullptr || sequences->rows() != memory->rows()) {
    throw FormatError("sequences must be staged together with their memory, one for each");
  }
  std::int64_t next = 0;
  for (const auto& [first, rows, final_row] : sequences_in(*sequences)) {
    if (first != next || rows < 1 || final_row < -1) {
      throw FormatError(fmt::format("no staged sequence starts at row {}", next));
    }
    next += rows;
  }
}

}  // namespace

void check_staged(const ModelSpec& spec, const Columns& batch) {
  if (spec.input().bytes) {
    check_frames(spec, batch);
  } else {
    find_shaped(batch, staged::kObservation, DType::f32, {spec.input().size});
  }
  check_actions(spec, batch);
  check_sequences(spec, batch);
  find_shaped(batch, staged::kGradOutput, DType::f32, {spec.last_width()});
  for (const std::string_view name : {staged::kProximalLogProb, staged::kAdvantage, staged::kWeight,
                                      staged::kValueTarget, staged::kProximalValue}) {
    find_shaped(batch, name, DType::f32, {});
  }
}

std::vector<Sequence> sequences_in(const Column& column) {
  const auto numbers = column.as<std::int32_t>();
  std::vector<Sequence> sequences;
  for (std::size_t i = 0; i < numbers.size(); i += 3) {
    sequences.push_back({numbers[i], numbers[i + 1], numbers[i + 2]});
  }
  return sequences;
}

void scale_bytes(ByteView bytes, float* scaled) {
  for (const std::uint8_t byte : bytes) *scaled++ = static_cast<float>(byte) * kByteScale;
}

Column stacked_frames(const Column& frames, const Column& index) {
  const std::size_t size = frames.row_size();
  Column stacked(DType::f32,
                 {index.shape().front(), static_cast<std::int64_t>(index.row_size() * size)});
  float* next = stacked.as<float>().data();
  for (const std::int32_t frame : index.as<std::int32_t>()) {
    if (frames.dtype() == DType::u8) {
      scale_bytes(frames.bytes().subspan(frame * size, size), next);
    } else {
      std::ranges::copy(frames.as<float>().subspan(frame * size, size), next);
    }
    next += size;
  }
  return stacked;
}

}  // namespace rollq
