#include "lib/jobfile/model_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"

namespace rollq {
namespace {

/// Mnih et al. 2015.
const std::vector<Convolution> kAtariConvolutions{{32, 8, 4}, {64, 4, 2}, {64, 3, 1}};
constexpr int kAtariHidden = 512;

constexpr std::size_t kMaxConvolutions = 16;

Convolution read_convolution(const SettingValue& value, const std::string& key) {
  if (value.kind != SettingValue::Kind::list || value.items.size() != 3) {
    refuse_value(value, "each item of " + key, "[filters, size, stride]",
                 "write them as [[16, 8, 4], [32, 4, 2]]");
  }
  Convolution convolution;
  whole_field(convolution.filters, 1, 4096).read(value.items[0], "the filters in " + key);
  whole_field(convolution.size, 1, 256).read(value.items[1], "each size in " + key);
  whole_field(convolution.stride, 1, 256).read(value.items[2], "each stride in " + key);
  return convolution;
}

Field convolutions_field(std::vector<Convolution>& target) {
  const std::string takes =
      fmt::format(R"("atari", or a list of up to {} [filters, size, stride])", kMaxConvolutions);
  return {takes,
          [&target, takes](const SettingValue& value, const std::string& key) {
            if (text_in(value) == "atari") {
              target = kAtariConvolutions;
              return;
            }
            if (value.kind != SettingValue::Kind::list || value.items.size() > kMaxConvolutions) {
              refuse_value(value, key, takes);
            }
            target.clear();
            for (const SettingValue& item : value.items) {
              target.push_back(read_convolution(item, key));
            }
          },
          [&target] {
            std::vector<std::string> items;
            items.reserve(target.size());
            for (const auto& [filters, size, stride] : target) {
              items.push_back(fmt::format("[{}, {}, {}]", filters, size, stride));
            }
            return fmt::format("[{}]", fmt::join(items, ", "));
          }};
}

Field layer_norm_field(LayerNorm& target) {
  const std::string takes = R"(true, false or "critic")";
  return {takes,
          [&target, takes](const SettingValue& value, const std::string& key) {
            if (value.kind == SettingValue::Kind::boolean) {
              target = value.boolean ? LayerNorm::all : LayerNorm::none;
              return;
            }
            if (text_in(value) != "critic") refuse_value(value, key, takes);
            target = LayerNorm::critic;
          },
          [&target] {
            if (target == LayerNorm::critic) return R"("critic")";
            return target == LayerNorm::all ? "true" : "false";
          }};
}

}  // namespace

void describe_model(SettingKeys& keys, ModelSettings& model, const std::filesystem::path& folder) {
  const auto add = [&](const std::string& name, Field field, std::string help) -> SettingKey& {
    return keys.add(name, std::move(field), OnResume::fixed, std::move(help));
  };
  add("convolutions", convolutions_field(model.convolutions),
      "Come before the hidden layers. `atari` is `[[32, 8, 4], [64, 4, 2], [64, 3, 1]]`.");
  add("standardize_frames", boolean_field(model.standardize_frames),
      "Before the convolutions, brings each channel of each frame to mean 0 and standard deviation "
      "1.");
  add("hidden", whole_list_field(model.hidden, 1, 16'384, 16),
      "The widths of the hidden layers; `[]` is a linear model.")
      .default_note = fmt::format("{{}}; `[{}]` with convolutions", kAtariHidden);
  const auto widths = [](std::vector<int>& target) {
    return whole_list_field(target, 1, 16'384, 16);
  };
  add("critic_hidden", optional_field(model.critic_hidden, widths),
      "The widths of the hidden layers of a critic that is a network of its own.")
      .default_note = "those of `hidden`";
  add("activation", enum_field(model.activation, {"tanh", "relu", "elu"}),
      "Follows each convolution and hidden layer.")
      .default_note = R"({}; `"relu"` with convolutions)";
  add("layer_norm", layer_norm_field(model.layer_norm),
      "Brings each hidden layer to mean 0 and variance 1 before its activation: in every network, "
      "or only in critics that are networks of their own.");
  add("initialization",
      enum_field(model.initialization, {"auto", "gaussian", "orthogonal", "uniform"}),
      "How [the first weights](algorithms.md#first-weights) are drawn.");
  add("memory", enum_field(model.memory, {"none", "lstm", "gru"}),
      "A recurrent layer after the hidden ones.");
  add("memory_width", whole_field(model.memory_width, 1, 4096), "Its number of units.");
  add("sequence", whole_field(model.sequence, 1, 100'000),
      "The most steps that a gradient flows back through the memory.");
  add("critic", enum_field(model.shared_critic, {"separate", "shared"}),
      "The critic is a second network like the actor, or one more output of the actor's.")
      .default_note = R"({}; `"shared"` with convolutions)";
  add("file", path_field(model.file, folder),
      "A [TorchScript model](models.md#your-own-model) to train in place of the built-in "
      "actor.");
  add("observation_filter", enum_field(model.observation_filter, {"none", "mean_std"}),
      "`mean_std` standardises observations by their running mean and standard deviation.");
  add("log_std", real_field(model.log_std, -10, 5),
      "For continuous actions, the logarithm of the standard deviation that training starts from.");
  keys.add("init_from", path_field(model.init_from, folder), OnResume::ignored,
           "A run folder or checkpoint file whose weights the job starts from.");
}

void derive_model_defaults(ModelSettings& model, const SettingKeys& keys,
                           const std::string& table) {
  const auto stated = [&](const char* key) { return keys.stated(table + "." + key); };
  const auto refuse_with_file = [&](bool is_set, const char* key, const char* advice) {
    if (!is_set || model.file.empty()) return;
    const std::string named = fmt::format("{}.{}", table, stated(key) ? key : "file");
    throw InputError(fmt::format("{0}: {1}.{2} cannot go with {1}.file; {3}",
                                 keys.stated(named) ? keys.origin(named) : table, table, key,
                                 advice));
  };
  refuse_with_file(!model.convolutions.empty(), "convolutions", "put them in the file's model");
  refuse_with_file(model.memory != Memory::none, "memory", "only built-in models have a memory");
  refuse_with_file(model.shared_critic, "critic",
                   "remove the key, and let forward return (outputs, value)");
  if (model.standardize_frames && model.convolutions.empty()) {
    const std::string key = table + ".standardize_frames";
    throw InputError(fmt::format("{}: {} needs {}.convolutions; add them, or set it to false",
                                 keys.stated(key) ? keys.origin(key) : table, key, table));
  }
  if (!model.convolutions.empty() && stated("convolutions")) {
    if (!stated("hidden")) model.hidden = {kAtariHidden};
    if (!stated("activation")) model.activation = Activation::relu;
    if (!stated("critic")) model.shared_critic = !model.critic_hidden;
  }
  if (model.shared_critic && model.critic_hidden) {
    const std::string key = table + ".critic_hidden";
    throw InputError(fmt::format(
        R"({0}: a shared critic has no layers of its own; remove {1}, or set {2}.critic to "separate")",
        keys.stated(key) ? keys.origin(key) : table, key, table));
  }
}

}  // namespace rollq
