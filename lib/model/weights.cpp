#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/core/text.h"
#include "lib/model/model_spec.h"

namespace rollq {
namespace {

void add_layer(std::vector<WeightLayout>& layout, const std::string& name, Shape shape) {
  const std::int64_t outputs = shape.front();
  layout.push_back({name + ".weight", std::move(shape)});
  layout.push_back({name + ".bias", {outputs}});
}

/// Returns how many numbers come out of them. `key` is what an error calls them.
std::int64_t add_convolutions(std::vector<WeightLayout>& layout, std::string_view network,
                              const std::vector<Convolution>& convolutions, Image image,
                              std::string_view key) {
  for (std::size_t i = 0; i < convolutions.size(); ++i) {
    const auto [filters, size, stride] = convolutions[i];
    if (size > image.height || size > image.width) {
      throw InputError(
          fmt::format("convolution {0} of {4} is {1} × {1}, and its input only {2} × {3}; use "
                      "smaller sizes or strides, or larger frames",
                      i + 1, size, image.height, image.width, key));
    }
    add_layer(layout, fmt::format("{}.conv.{}", network, i), {filters, image.channels, size, size});
    image = {filters, (image.height - size) / stride + 1, (image.width - size) / stride + 1};
  }
  return image.channels * image.height * image.width;
}

void require_grid(const Shape& shape, std::string_view key) {
  if (shape.size() == 2 || shape.size() == 3) return;
  throw InputError(fmt::format(
      "{0} need observations of 2 or 3 dimensions, and these are shaped [{1}]; set {0} = []", key,
      fmt::join(shape, ", ")));
}

/// Returns how many numbers come out of it.
std::int64_t add_encoder(std::vector<WeightLayout>& layout, const std::string& name,
                         const MemberSpec& member, int frames) {
  std::int64_t inputs = member.size() * frames;
  if (!member.convolutions.empty()) {
    const std::string key = fmt::format("model.inputs.{}.convolutions", printable(member.name));
    require_grid(member.shape, key);
    inputs = add_convolutions(layout, name, member.convolutions, member.image(frames), key);
  }
  for (std::size_t i = 0; i < member.hidden.size(); ++i) {
    add_layer(layout, fmt::format("{}.{}", name, i), {member.hidden[i], inputs});
    inputs = member.hidden[i];
  }
  return inputs;
}

/// Returns how many numbers reach the first hidden layer.
std::int64_t add_encoders(std::vector<WeightLayout>& layout, std::string_view network,
                          const InputSpec& input) {
  if (!input.convolutions.empty()) {
    require_grid(input.frame, "model.convolutions");
    return add_convolutions(layout, network, input.convolutions, input.image(),
                            "model.convolutions");
  }
  std::int64_t width = input.members.empty() ? input.size : input.appended;
  for (std::size_t k = 0; k < input.members.size(); ++k) {
    if (!input.members[k].is_seen_by(network)) continue;
    width += add_encoder(layout, fmt::format("{}.encoder.{}", network, k), input.members[k],
                         input.frames);
  }
  return width;
}

/// All but the last layer. Returns how many numbers reach that.
std::int64_t add_body(std::vector<WeightLayout>& layout, std::string_view network,
                      const ModelSpec& spec) {
  std::int64_t inputs = add_encoders(layout, network, spec.input());
  const std::vector<int>& hidden = spec.hidden_of(network);
  for (std::size_t i = 0; i < hidden.size(); ++i) {
    add_layer(layout, fmt::format("{}.{}", network, i), {hidden[i], inputs});
    inputs = hidden[i];
  }
  if (spec.memory == Memory::none) return inputs;
  const std::int64_t gates = (spec.memory == Memory::lstm ? 4 : 3) * spec.memory_width;
  add_layer(layout, fmt::format("{}.memory.input", network), {gates, inputs});
  add_layer(layout, fmt::format("{}.memory.state", network), {gates, spec.memory_width});
  return spec.memory_width;
}

std::string last_layer(std::string_view network, const ModelSpec& spec) {
  return fmt::format("{}.{}", network, spec.hidden_of(network).size());
}

double gain_of(const std::string& name, const ModelSpec& spec) {
  // A small last layer makes the first policy nearly uniform.
  if (name == last_layer("actor", spec) + ".weight") return 0.01;
  const bool is_memory = name.find(".memory.") != std::string::npos;
  return is_memory || name == last_layer("critic", spec) + ".weight" ? 1 : std::numbers::sqrt2;
}

/// Gaussian entries with the variance of those of an orthogonal matrix times `gain`. That learns as
/// orthogonal weights do, and takes linear instead of cubic time for wide layers.
void fill_matrix(Column& matrix, double gain, RandomStream random) {
  const double scale = gain / std::sqrt(std::max(matrix.rows(), matrix.row_size()));
  for (float& weight : matrix.as<float>()) weight = static_cast<float>(scale * random.normal());
}

/// `gain` times a matrix whose rows, or columns if those are fewer, are orthonormal (Saxe et al.
/// 2014): Gram-Schmidt on Gaussian vectors.
void fill_orthogonally(Column& matrix, double gain, RandomStream random) {
  const std::size_t columns = matrix.row_size();
  const bool by_rows = matrix.rows() <= columns;
  const auto [count, length] = std::minmax<std::size_t>({matrix.rows(), columns});
  const std::span<float> weights = matrix.as<float>();
  const auto dot = [](const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  std::vector<std::vector<double>> basis;
  for (std::size_t i = 0; i < count; ++i) {
    std::vector<double> next(length);
    for (double& element : next) element = random.normal();
    for (const std::vector<double>& earlier : basis) {
      const double overlap = dot(next, earlier);
      for (std::size_t j = 0; j < length; ++j) next[j] -= overlap * earlier[j];
    }
    const double norm = std::sqrt(dot(next, next));
    for (std::size_t j = 0; j < length; ++j) {
      next[j] /= norm;
      weights[by_rows ? i * columns + j : j * columns + i] = static_cast<float>(gain * next[j]);
    }
    basis.push_back(std::move(next));
  }
}

/// As torch.nn.Linear starts, weights and biases alike. The published settings of DQN and SAC were
/// tuned on that.
void fill_uniformly(Column& column, std::size_t inputs, RandomStream random) {
  const double bound = 1 / std::sqrt(inputs);
  for (float& weight : column.as<float>()) {
    weight = static_cast<float>(random.uniform(-bound, bound));
  }
}

}  // namespace

std::vector<WeightLayout> weight_layout(const ModelSpec& spec) {
  std::vector<WeightLayout> layout = spec.script_weights;
  std::int64_t features = 0;
  if (spec.script.empty()) {
    features = add_body(layout, "actor", spec);
    add_layer(layout, last_layer("actor", spec), {spec.last_width(), features});
  }
  if (spec.log_std_size() > 0) layout.push_back({"actor.log_std", {spec.log_std_size()}});
  if (!spec.critic || (spec.shared_critic && !spec.script.empty())) return layout;
  if (!spec.shared_critic) features = add_body(layout, "critic", spec);
  add_layer(layout, last_layer("critic", spec), {1, features});
  return layout;
}

Columns initial_weights(const ModelSpec& spec, std::uint64_t seed, float log_std,
                        Initialization initialization) {
  if (initialization == Initialization::automatic) {
    const bool is_gaussian = spec.distribution().has_log_probs || !spec.script.empty();
    initialization = is_gaussian ? Initialization::gaussian : Initialization::uniform;
  }
  Columns weights;
  std::size_t layer_inputs = 0;
  for (const auto& [name, shape] : weight_layout(spec)) {
    Column column(DType::f32, shape);
    const RandomStream random(derive_key(seed, Purpose::weights, weights.size()));
    const bool is_matrix = name.ends_with(".weight");
    const bool is_built_in = !name.starts_with("actor.file.");
    if (is_matrix) layer_inputs = column.row_size();
    if (name == "actor.log_std") {
      std::ranges::fill(column.as<float>(), log_std);
    } else if (name.ends_with(".memory.state.bias")) {
      // In both kinds the second gate keeps the state, and starting it open lets gradients through.
      const auto width = static_cast<std::size_t>(spec.memory_width);
      std::ranges::fill(column.as<float>().subspan(width, width), 1.0F);
    } else if (is_built_in && initialization == Initialization::uniform) {
      fill_uniformly(column, layer_inputs, random);
    } else if (is_built_in && is_matrix) {
      const auto fill =
          initialization == Initialization::gaussian ? fill_matrix : fill_orthogonally;
      fill(column, gain_of(name, spec), random);
    }
    weights.set(name, std::move(column));
  }
  return weights;
}

}  // namespace rollq
