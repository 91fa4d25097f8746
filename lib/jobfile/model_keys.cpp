#include "lib/jobfile/model_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/setting_hints.h"
#include "lib/job/encoders.h"
#include "lib/jobfile/params_field.h"
#include "lib/jobfile/python_keys.h"

namespace rollq {
namespace {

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
  const std::string takes = fmt::format(
      R"("auto", "atari", or a list of up to {} [filters, size, stride])", kMaxConvolutions);
  return {takes,
          [&target, takes](const SettingValue& value, const std::string& key) {
            if (text_in(value) == "atari" || text_in(value) == "auto") {
              target = text_in(value) == "auto" ? kAutoConvolutions : kAtariConvolutions;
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
            if (target == kAutoConvolutions) return toml_text("auto");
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

Field widths_field(std::vector<int>& target) { return whole_list_field(target, 1, 16'384, 16); }

using Encoders = std::map<std::string, EncoderSettings>;

/// A table inside that of a member is for one of its own members.
void read_encoders(Encoders& encoders, const SettingValue& table, const std::string& path,
                   const std::string& key) {
  for (const SettingValue& item : table.items) {
    const std::string item_key = key + "." + excerpt(item.name);
    if (item.kind == SettingValue::Kind::table) {
      const std::string name = item.name.starts_with('"')
                                   ? parse_toml("name = " + item.name, item.origin).items.at(0).text
                                   : item.name;
      read_encoders(encoders, item, path.empty() ? name : fmt::format("{}.{}", path, name),
                    item_key);
    } else if (!path.empty() && item.name == "convolutions") {
      optional_field(encoders[path].convolutions, convolutions_field).read(item, item_key);
    } else if (!path.empty() && item.name == "hidden") {
      optional_field(encoders[path].hidden, widths_field).read(item, item_key);
    } else {
      throw InputError(fmt::format(
          "{}: unknown key '{}'; write [model.inputs.NAME] for a member of the observation, with "
          "the keys convolutions and hidden",
          item.origin, item_key));
    }
  }
}

std::string encoders_toml(Encoders& encoders) {
  std::vector<std::string> tables;
  for (auto& [name, encoder] : encoders) {
    std::vector<std::string> items;
    if (encoder.convolutions) {
      items.push_back("convolutions = " + convolutions_field(*encoder.convolutions).write());
    }
    if (encoder.hidden) items.push_back("hidden = " + widths_field(*encoder.hidden).write());
    tables.push_back(fmt::format("{} = {{ {} }}", param_key(name), fmt::join(items, ", ")));
  }
  return tables.empty() ? "{}" : fmt::format("{{ {} }}", fmt::join(tables, ", "));
}

Field encoders_field(Encoders& target) {
  const std::string takes = "a table of `convolutions` and `hidden` for each member";
  return {takes,
          [&target, takes](const SettingValue& value, const std::string& key) {
            if (value.kind != SettingValue::Kind::table) refuse_value(value, key, takes);
            if (!value.partial) target.clear();
            read_encoders(target, value, "", key);
            std::erase_if(target, [](const auto& entry) {
              return !entry.second.convolutions && !entry.second.hidden;
            });
          },
          [&target] { return encoders_toml(target); }};
}

void check_critic_is_apart(const ModelSettings& model, const SettingKeys& keys,
                           const std::string& table) {
  if (!model.shared_critic || model.critic_input.empty()) return;
  const std::string key = table + ".critic_input";
  throw InputError(fmt::format(
      R"({0}: a shared critic sees what the actor does; remove {1}, or set {2}.critic to "separate")",
      keys.stated(key) ? keys.origin(key) : table, key, table));
}

}  // namespace

bool takes_key(const SettingKeys& keys, const std::string& name) {
  const auto key = std::ranges::find(keys.all(), name, &SettingKey::name);
  return key != keys.all().end() && key->barred.empty();
}

void describe_model(SettingKeys& keys, ModelSettings& model, const std::filesystem::path& folder) {
  const auto add = [&](const std::string& name, Field field, std::string help) -> SettingKey& {
    return keys.add(name, std::move(field), OnResume::fixed, std::move(help));
  };
  add("convolutions", convolutions_field(model.convolutions),
      "Come before the hidden layers, for each image. `atari` is `[[32, 8, 4], [64, 4, 2], [64, 3, "
      "1]]`, and `auto` [suits its size](observations.md#images).")
      .default_note = R"({}; `"auto"` for [images](observations.md#images))";
  add("inputs", encoders_field(model.inputs),
      "The [encoders](observations.md#encoders) of the members of a `Dict` or `Tuple`.");
  add("standardize_frames", boolean_field(model.standardize_frames),
      "Before the convolutions, brings each channel of each frame to mean 0 and standard deviation "
      "1.");
  add("hidden", whole_list_field(model.hidden, 1, 16'384, 16),
      "The widths of the hidden layers; `[]` is a linear model.")
      .default_note = fmt::format("{{}}; `[{}]` with convolutions", kAtariHidden);
  add("critic_hidden", optional_field(model.critic_hidden, widths_field),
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
  add("critic_input", text_field(model.critic_input, 256),
      "The member of a `Dict` that [only the critic "
      "sees](observations.md#a-critic-that-sees-more), "
      "or `state` for the environment's `state()`.");
  describe_module(keys, model, folder);
  add("file", path_field(model.file, folder),
      "A [TorchScript model](torchscript.md) to train in place of the built-in "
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
  derive_module(model, keys, table);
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
  refuse_with_file(!model.inputs.empty(), "inputs", "put the encoders in the file's model");
  refuse_with_file(!model.critic_input.empty(), "critic_input", "its actor takes the whole row");
  if (model.standardize_frames && model.convolutions.empty() && model.inputs.empty()) {
    const std::string key = table + ".standardize_frames";
    throw InputError(fmt::format("{}: {} needs {}.convolutions; add them, or set it to false",
                                 keys.stated(key) ? keys.origin(key) : table, key, table));
  }
  if (!model.convolutions.empty() && stated("convolutions")) {
    if (!stated("hidden")) model.hidden = {kAtariHidden};
    if (!stated("activation")) model.activation = Activation::relu;
    if (!stated("critic") && takes_key(keys, table + ".critic")) {
      model.shared_critic = !model.critic_hidden && model.critic_input.empty();
    }
  }
  check_critic_is_apart(model, keys, table);
  if (model.shared_critic && model.critic_hidden) {
    const std::string key = table + ".critic_hidden";
    throw InputError(fmt::format(
        R"({0}: a shared critic has no layers of its own; remove {1}, or set {2}.critic to "separate")",
        keys.stated(key) ? keys.origin(key) : table, key, table));
  }
}

}  // namespace rollq
