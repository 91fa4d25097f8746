// Where each weight lies in one flat array. Gradients and Adam's moments are laid out alike.
#pragma once

#include <cstddef>
#include <vector>

#include "lib/backends/fused/amx.h"
#include "lib/backends/fused/floats.h"
#include "lib/backends/fused/kernels.h"
#include "lib/model/trainer_checks.h"

namespace rollq::fused {

/// A hidden layer's matrix is [inputs][outputs], so that vectors run along its units. A head has
/// few outputs, and is [outputs][inputs]. All padding is zero.
struct Layer {
  std::size_t inputs = 0;
  std::size_t outputs = 0;
  bool is_head = false;
  std::size_t matrix_offset = 0;
  std::size_t bias_offset = 0;
  /// In a second array, which the backward pass reads: hidden layers as [outputs][inputs].
  bool has_mirror = false;
  std::size_t mirror_offset = 0;
  /// Whether the tile units can take it. The second array then has room for the pieces of the
  /// matrix and of any mirror.
  bool is_wide = false;

  template <class T>
  PanelsOf<T> matrix(T* flat) const {
    return {flat + matrix_offset, is_head ? outputs : inputs, is_head ? inputs : outputs};
  }
  template <class T>
  PanelsOf<T> mirror(T* mirrors) const {
    return {mirrors + mirror_offset, outputs, inputs};
  }
  template <class T>
  amx::PiecesOf<T> pieces(T* mirrors) const {
    return {mirrors + mirror_offset, inputs};
  }
  template <class T>
  amx::PiecesOf<T> mirror_pieces(T* mirrors) const {
    return {pieces(mirrors).from(outputs, 0).data, outputs};
  }
};

/// What a pass reads beside the weights, and is made from them.
struct Mirrors {
  const float* data = nullptr;
  bool in_pieces = false;
  /// False if it has only what forward passes read.
  bool backwards = true;

  bool has_pieces(const Layer& layer) const { return in_pieces && layer.is_wide; }
  bool has_mirror(const Layer& layer) const { return backwards && layer.has_mirror; }
};

struct Network {
  std::vector<Layer> hidden;
  Layer head;
  bool has_layer_norm = false;

  /// Where its weights start.
  std::size_t offset() const { return (hidden.empty() ? head : hidden.front()).matrix_offset; }
};

/// Indices into Layout::networks.
constexpr std::size_t kActor = 0;
constexpr std::size_t kCritic = 1;

/// Actors have too few rows at a time to gain from the tile units.
enum class Role : std::uint8_t { actor, trainer };

class Layout {
 public:
  /// Throws InputError if a size is not positive.
  Layout(const ModelSpec& spec, const Kernels& kernels, Role role);

  const ModelSpec& spec() const { return spec_; }
  const Kernels& kernels() const { return kernels_; }
  /// The actor, then the critic if there is one.
  const std::vector<Network>& networks() const { return networks_; }
  std::size_t log_std_offset() const { return log_std_offset_; }
  /// 0 for a categorical or squashed head.
  std::size_t log_std_size() const { return spec_.log_std_size(); }
  /// Whether so many rows make up for splitting the wide layers' weights into pieces.
  bool pays_to_split(std::size_t rows) const;
  /// Floats in the flat array, and in that of the mirrors.
  std::size_t size() const { return size_; }
  std::size_t mirrors_size() const { return mirrors_size_; }

  /// Throws FormatError, with `flat` unchanged, if a weight is missing or of another shape.
  void pack(const Columns& weights, Floats& flat, const std::string& prefix = "") const;
  Columns unpack(const float* flat) const;

 private:
  /// A named weight as a matrix, of one row if it is a vector.
  struct Place {
    std::size_t offset;
    std::size_t rows;
    std::size_t columns;
    bool transposed;

    template <class T>
    PanelsOf<T> in(T* flat) const {
      return {flat + offset, transposed ? columns : rows, transposed ? rows : columns};
    }
  };

  void add_network(std::size_t outputs, Role role);
  Layer add_layer(std::size_t inputs, std::size_t outputs, bool is_head);
  Place add_place(std::size_t rows, std::size_t columns, bool transposed);

  ModelSpec spec_;
  const Kernels& kernels_;
  std::vector<WeightLayout> names_;
  /// In the order of names_.
  std::vector<Place> places_;
  std::vector<Network> networks_;
  std::size_t log_std_offset_ = 0;
  std::size_t size_ = 0;
  std::size_t mirrors_size_ = 0;
};

}  // namespace rollq::fused
