#include "lib/jobfile/data_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestDataName = 200;

/// A list of what `make(T&)` takes, or one such value.
template <class T, class Make>
Field one_or_list_field(std::vector<T>& target, const std::string& takes, Make make) {
  return {takes,
          [&target, make](const SettingValue& value, const std::string& key) {
            const bool is_list = value.kind == SettingValue::Kind::list;
            target.clear();
            for (const SettingValue& item : is_list ? value.items : std::vector{value}) {
              make(target.emplace_back()).read(item, key);
            }
          },
          [&target, make] {
            std::vector<std::string> items;
            items.reserve(target.size());
            for (T& item : target) items.push_back(make(item).write());
            return fmt::format("[{}]", fmt::join(items, ", "));
          }};
}

Field action_bounds_field(std::vector<float>& bounds) {
  return one_or_list_field(bounds, "a number, or a list of numbers", [](float& bound) {
    return Field{"",
                 [&bound](const SettingValue& value, const std::string& key) {
                   double number = 0;
                   real_field(number, -1e30, 1e30).read(value, key);
                   bound = static_cast<float>(number);
                 },
                 [&bound] { return toml_real(std::stod(fmt::format("{}", bound))); }};
  });
}

void describe_data_spaces(SettingKeys& keys, DataSettings& data) {
  const auto add = [&](const char* name, Field field, const char* help) {
    keys.add(name, std::move(field), OnResume::fixed, help);
  };
  add("actions", whole_field(data.actions, 0, kMaxLoggedChoices),
      "The number of discrete actions; 0 to [infer the space](logs.md#spaces).");
  add("action_low", action_bounds_field(data.action_low),
      "Makes actions continuous, with these lower bounds. One number stands for all.");
  add("action_high", action_bounds_field(data.action_high), "Their upper bounds.");
  add("actions_normalized", optional_field(data.actions_normalized, boolean_field),
      "The logged actions have -1 and 1 at their bounds, and are not in the environment's units. "
      "RLlib's logs need it stated.");
  add("observations_normalized", optional_field(data.observations_normalized, boolean_field),
      "The logged observations have passed a [normalising "
      "wrapper](environments.md#normalising-wrappers). rollq's own logs say so themselves.");
  add("observation_shape", whole_list_field(data.observation_shape, 1, 1 << 24, 3),
      "The shape of one logged observation; `[]` to infer it.");
  add("states", whole_field(data.states, 0, kMaxLoggedChoices),
      "An observation is one of so many states, counted from 0, and becomes one-hot; 0 if it is "
      "numbers.");
  add("images", optional_field(data.images, boolean_field),
      "Whether observations are pixels from 0 to 255. Inferred unless stated.");
  add("channels", enum_field(data.channels, {"auto", "first", "last"}),
      "Where a logged observation of three dimensions has its channels.");
  add("frame_stack", whole_field(data.frame_stack, 1, 64),
      "A logged image is so many frames, stacked along its channels.");
}

void describe_data_columns(SettingKeys& keys, DataColumns& columns) {
  const auto name_field = [](std::string& name) { return text_field(name, kLongestDataName); };
  const auto several = [&](const char* key, DataColumns::Names& names, const char* help) {
    keys.add(key, one_or_list_field(names, "a name, or a list of names", name_field),
             OnResume::fixed, help)
        .default_note = "[the usual names](logs.md#columns)";
  };
  const auto one = [&](const char* key, DataColumns::Names& names, const char* help) {
    const std::string takes = "a name";
    const Field field{takes,
                      [&names, name_field](const SettingValue& value, const std::string& name) {
                        names.resize(1);
                        name_field(names.front()).read(value, name);
                        if (names.front().empty()) names.clear();
                      },
                      [&names] { return toml_text(names.empty() ? "" : names.front()); }};
    keys.add(key, field, OnResume::fixed, help).default_note = "[the usual names](logs.md#columns)";
  };
  keys.begin_table("data.columns");
  several("observation", columns.observation,
          "Each column holds a number or a list. `\"x_*\"` is all that start with `x_`.");
  several("next_observation", columns.next_observation,
          "Optional, like all below but `action` and `reward`. `\"none\"` leaves one unread.");
  several("action", columns.action, "The action that was taken.");
  several("mask", columns.mask, "1 for each legal choice, and 0 for each other.");
  several("next_mask", columns.next_mask, "The mask of the next observation.");
  one("reward", columns.reward, "What the action earned.");
  one("terminated", columns.terminated, "The episode ended by its rules.");
  one("truncated", columns.truncated, "A time limit ended it.");
  one("episode", columns.episode, "A number or text that the steps of an episode share.");
  one("step", columns.step, "The step's number in its episode.");
  one("agent", columns.agent, "Tells apart the agents of one episode.");
  one("probability", columns.probability, "Of the action, under the policy that took it.");
  one("log_probability", columns.log_probability, "Its natural logarithm.");
}

}  // namespace

void describe_data(SettingKeys& keys, DataSettings& data, const std::filesystem::path& folder) {
  SettingKeys own;
  own.begin_table("data");
  own.add("train", path_field(data.train, folder), OnResume::free,
          "The [logs](logs.md) that an offline job learns from: a file, folder or glob. On resume "
          "they may move, but not change.");
  own.add("test", path_field(data.test, folder), OnResume::free,
          "The logs on which its policy is judged.");
  own.add("policy", text_field(data.policy, kLongestDataName), OnResume::fixed,
          "Whose steps to take from multi-agent batches that hold several policies'.");
  const auto steps = [](int& limit) { return whole_field(limit, 0, 1'000'000'000); };
  own.add("time_limit", optional_field(data.time_limit, steps), OnResume::fixed,
          "An episode of so many steps was truncated, whatever its flags say; 0 says that there is "
          "no limit, and 1 that each row is a decision of its own.");
  own.add("decimal", enum_field(data.decimal, {"auto", "point", "comma"}), OnResume::fixed,
          "The decimal mark of CSV files. Once it is stated, the other mark may group thousands.");
  describe_data_spaces(own, data);
  describe_data_columns(own, data.columns);

  // They are left out of the resolved file of a job that reads no logs.
  for (SettingKey key : own.all()) {
    key.field.write = [&data, write = key.field.write] {
      return data.train.empty() && data.prefill.empty() ? "" : write();
    };
    const std::size_t point = key.name.rfind('.');
    keys.begin_table(key.name.substr(0, point));
    const std::string fallback = own.value(key.name);
    if (key.default_note.empty() && data.train.empty() && !fallback.empty()) {
      key.default_note = fmt::format("`{}`", fallback);
    }
    keys.add(key.name.substr(point + 1), key.field, key.on_resume, key.help).default_note =
        key.default_note;
  }
}

void check_data(const DataSettings& data, const SettingKeys& keys) {
  const auto refuse = [&](const std::string& key, std::string_view problem) {
    throw InputError(fmt::format("{}: {}", keys.origin(key), problem));
  };
  const bool only_says_how = !data.prefill.empty() && data.test.empty();
  if (data.train.empty() && keys.stated("data") && !only_says_how) {
    refuse("data", R"(data.train is missing; under [data], write train = "PATH" with the logs)");
  }
  if (data.action_low.size() != data.action_high.size()) {
    refuse("data", "data.action_low and data.action_high must have as many numbers as each other");
  }
  if (!std::ranges::equal(data.action_low, data.action_high, std::less{})) {
    refuse("data.action_low", "each of data.action_low must be below its data.action_high");
  }
  if (data.actions > 0 && !data.action_low.empty()) {
    refuse("data.actions",
           "data.actions is for discrete actions and data.action_low for continuous ones; remove "
           "one");
  }
  if (data.states > 0 &&
      (!data.observation_shape.empty() || data.images.value_or(false) || data.frame_stack > 1)) {
    refuse("data.states",
           "data.states is for an observation that is one number; remove it, or "
           "data.observation_shape, data.images and data.frame_stack");
  }
}

}  // namespace rollq
