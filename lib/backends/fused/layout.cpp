#include "lib/backends/fused/layout.h"

#include <algorithm>

#include "lib/core/error.h"

namespace rollq::fused {
namespace {

/// In a narrower layer, splitting the factors costs what the tile units save.
bool suits_tile_units(std::size_t width) { return width >= 128 && width % kPanel == 0; }

}  // namespace

Layout::Layout(const ModelSpec& spec, const Kernels& kernels, Role role)
    : spec_(spec), kernels_(kernels), names_(weight_layout(spec)) {
  for (const auto& [name, shape] : names_) {
    if (std::ranges::min(shape) >= 1) continue;
    throw InputError("the model's weight '" + name + "' would be " + describe(DType::f32, shape) +
                     "; its inputs, outputs and hidden layers must each be at least 1 wide");
  }
  add_network(spec.last_width(), role);
  if (log_std_size() > 0) log_std_offset_ = add_place(1, log_std_size(), false).offset;
  if (spec.critic) add_network(1, role);
}

bool Layout::pays_to_split(std::size_t rows) const {
  return rows >= 192 && std::ranges::any_of(networks_, [](const Network& network) {
           return std::ranges::any_of(network.hidden, &Layer::is_wide);
         });
}

void Layout::add_network(std::size_t outputs, Role role) {
  const char* name = networks_.empty() ? "actor" : "critic";
  Network network{.has_layer_norm = spec_.has_layer_norm(name)};
  std::size_t inputs = spec_.input().size;
  for (const std::size_t width : spec_.hidden_of(name)) {
    Layer layer = add_layer(inputs, width, /*is_head=*/false);
    layer.is_wide = role == Role::trainer && kernels_.has_amx && !network.has_layer_norm &&
                    suits_tile_units(inputs) && suits_tile_units(width) && amx::start();
    // Only derivatives by the inputs go back through the first layer.
    layer.has_mirror = !network.hidden.empty() || has_input_gradient(spec_);
    layer.mirror_offset = mirrors_size_;
    if (layer.is_wide) {
      mirrors_size_ += (layer.has_mirror ? 2 : 1) * amx::Pieces{nullptr, inputs}.size(width);
    } else if (layer.has_mirror) {
      mirrors_size_ += Panels{nullptr, width, inputs}.size();
    }
    network.hidden.push_back(layer);
    inputs = width;
  }
  network.head = add_layer(inputs, outputs, /*is_head=*/true);
  networks_.push_back(std::move(network));
}

Layer Layout::add_layer(std::size_t inputs, std::size_t outputs, bool is_head) {
  const Place matrix = add_place(outputs, inputs, !is_head);
  const Place bias = add_place(1, outputs, false);
  return {.inputs = inputs,
          .outputs = outputs,
          .is_head = is_head,
          .matrix_offset = matrix.offset,
          .bias_offset = bias.offset};
}

Layout::Place Layout::add_place(std::size_t rows, std::size_t columns, bool transposed) {
  const Place place{size_, rows, columns, transposed};
  size_ += Panels{nullptr, transposed ? columns : rows, transposed ? rows : columns}.size();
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
    const Panels to = place.in(flat.data());
    for_panels(to.columns, [&](std::size_t first, std::size_t count) {
      if (place.transposed) {
        kernels_.transpose(from.from(first, 0), count, to.rows, to.from(0, first));
      } else {
        copy_rows(from.from(0, first), to.rows, count, to.from(0, first));
      }
    });
  }
}

Columns Layout::unpack(const float* flat) const {
  Columns weights;
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Place& place = places_[i];
    const ConstPanels from = place.in(flat);
    const Matrix to{weights.add<float>(names_[i].name, names_[i].shape).data(), place.columns};
    for_panels(from.columns, [&](std::size_t first, std::size_t count) {
      if (place.transposed) {
        kernels_.transpose(from.from(0, first), from.rows, count, to.from(first, 0));
      } else {
        copy_rows(from.from(0, first), from.rows, count, to.from(0, first));
      }
    });
  }
  return weights;
}

}  // namespace rollq::fused
