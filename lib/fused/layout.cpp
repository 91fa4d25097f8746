#include "lib/fused/layout.h"

#include <algorithm>

#include "lib/core/error.h"

namespace rollq::fused {
namespace {

void copy_rows(ConstMatrix from, std::size_t rows, std::size_t columns, Matrix to) {
  for (std::size_t r = 0; r < rows; ++r) std::copy_n(from.row(r), columns, to.row(r));
}

}  // namespace

Layout::Layout(const ModelSpec& spec, const Kernels& kernels)
    : spec_(spec), kernels_(kernels), names_(weight_layout(spec)) {
  for (const auto& [name, shape] : names_) {
    if (std::ranges::min(shape) >= 1) continue;
    throw InputError("the model's weight '" + name + "' would be " + describe(DType::f32, shape) +
                     "; its inputs, outputs and hidden layers must each be at least 1 wide");
  }
  add_network(spec.last_width());
  if (log_std_size() > 0) log_std_offset_ = add_place(1, log_std_size(), false).offset;
  if (spec.critic) add_network(1);
}

void Layout::add_network(std::size_t outputs) {
  Network network;
  std::size_t inputs = spec_.inputs;
  for (const std::size_t width : spec_.hidden) {
    Layer layer = add_layer(inputs, width, true);
    if (network.hidden.size() >= first_mirrored()) {
      layer.mirror_offset = mirrors_size_;
      mirrors_size_ += width * stride_for(inputs);
    }
    network.hidden.push_back(layer);
    inputs = width;
  }
  network.head = add_layer(inputs, outputs, false);
  networks_.push_back(std::move(network));
}

Layer Layout::add_layer(std::size_t inputs, std::size_t outputs, bool transposed) {
  const Place matrix = add_place(outputs, inputs, transposed);
  const Place bias = add_place(1, outputs, false);
  return {.inputs = inputs,
          .outputs = outputs,
          .matrix_offset = matrix.offset,
          .stride = matrix.stride,
          .bias_offset = bias.offset};
}

Layout::Place Layout::add_place(std::size_t rows, std::size_t columns, bool transposed) {
  const Place place{size_, rows, columns, stride_for(transposed ? rows : columns), transposed};
  size_ += (transposed ? columns : rows) * place.stride;
  places_.push_back(place);
  return place;
}

void Layout::pack(const Columns& weights, Floats& flat, const std::string& prefix) const {
  const auto values_of = [&](const WeightLayout& weight) {
    return (prefix.empty() ? weights.get<float>(weight.name, weight.shape)
                           : weights.get<float>(prefix + weight.name, weight.shape))
        .data();
  };
  std::ranges::for_each(names_, values_of);
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Place& place = places_[i];
    const ConstMatrix from{values_of(names_[i]), place.columns};
    const auto move = place.transposed ? kernels_.transpose : copy_rows;
    move(from, place.rows, place.columns, {flat.data() + place.offset, place.stride});
  }
}

Columns Layout::unpack(const float* flat) const {
  Columns weights;
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Place& place = places_[i];
    const ConstMatrix from{flat + place.offset, place.stride};
    const Matrix to{weights.add<float>(names_[i].name, names_[i].shape).data(), place.columns};
    if (place.transposed) {
      kernels_.transpose(from, place.columns, place.rows, to);
    } else {
      copy_rows(from, place.rows, place.columns, to);
    }
  }
  return weights;
}

}  // namespace rollq::fused
