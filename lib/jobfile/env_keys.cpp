#include "lib/jobfile/env_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/env/registry.h"
#include "lib/jobfile/params_field.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestEnvText = 4000;
constexpr double kLongestEnvWait = 7 * 86'400;

/// Gives the relative form of a path in a --set argument, which starts at the current folder and
/// not at the job file's.
std::string from_job_folder(const std::string& path, const std::string& folder) {
  if (folder.empty() || path.starts_with('/')) return path;
  const std::string moved = std::filesystem::absolute(path).lexically_proximate(folder);
  return path.starts_with("./") && !holds(moved, '/') ? "./" + moved : moved;
}

std::string env_text_in(const SettingValue& value, const std::string& key,
                        const std::string& takes) {
  const std::optional<std::string> text = text_in(value);
  if (!text) refuse_value(value, key, takes, "write it in quotes");
  if (text->size() > kLongestEnvText || holds(*text, '\0')) refuse_value(value, key, takes);
  return *text;
}

std::string env_path_in(const SettingValue& value, const std::string& key, const std::string& takes,
                        const std::string& folder) {
  const std::string path = env_text_in(value, key, takes);
  if (std::ranges::any_of(path, [](unsigned char c) { return c == '\\' || c < ' '; })) {
    refuse_value(value, key, takes, "write paths with / in place of \\");
  }
  return value.origin.starts_with("--set") && !path.empty() ? from_job_folder(path, folder) : path;
}

/// "file.py:name" or "module:name". With `registered`, any text without ".py" is an id.
Field code_field(std::string& target, const std::string& folder, bool registered = false) {
  const std::string takes =
      fmt::format(R"({}"file.py:name" or "module:name")", registered ? "an id, " : "");
  return {takes,
          [&target, &folder, takes, registered](const SettingValue& value, const std::string& key) {
            target = env_text_in(value, key, takes);
            const bool unnamed = target.ends_with(".py") || target.ends_with(':') ||
                                 (!registered && !target.empty() && !holds(target, ':'));
            if (unnamed) refuse_value(value, key, takes, "add a colon and the name in that file");
            if (target.find(".py:") != std::string::npos) {
              target = env_path_in(value, key, takes, folder);
            }
          },
          [&target] { return toml_text(target); }};
}

std::string toml_texts(const std::vector<std::string>& texts) {
  std::vector<std::string> items(texts.size());
  std::ranges::transform(texts, items.begin(), toml_text);
  return fmt::format("[{}]", fmt::join(items, ", "));
}

/// A list of texts, or one text. They are paths if `folder` is given.
Field env_list_field(std::vector<std::string>& target, const std::string* folder) {
  const std::string takes = folder != nullptr ? "a list of paths" : "a list of texts";
  return {takes,
          [&target, folder, takes](const SettingValue& value, const std::string& key) {
            const bool is_list = value.kind == SettingValue::Kind::list;
            target.clear();
            for (const SettingValue& item : is_list ? value.items : std::vector{value}) {
              target.push_back(folder != nullptr ? env_path_in(item, key, takes, *folder)
                                                 : env_text_in(item, key, takes));
            }
          },
          [&target] { return toml_texts(target); }};
}

/// A name, or a table with a name and its parameters.
WrapperSettings wrapper_in(const SettingValue& item, const std::string& key,
                           const std::string& folder) {
  WrapperSettings wrapper;
  const Field name = code_field(wrapper.name, folder);
  if (item.kind != SettingValue::Kind::table) name.read(item, "each item of " + key);
  for (const SettingValue& member : item.items) {
    if (member.name != "name" && member.name != "params") {
      throw InputError(
          fmt::format("{0}: an item of {1} takes name and params, and not '{2}'; write params = {{ "
                      "{2} = ... }}",
                      member.origin, key, excerpt(member.name)));
    }
    (member.name == "name" ? name : params_field(wrapper.params))
        .read(member, fmt::format("{} in {}", member.name, key));
  }
  if (wrapper.name.empty()) {
    throw InputError(fmt::format(R"({}: each item of {} needs a name, such as "my.py:Wrapper")",
                                 item.origin, key));
  }
  if (params_at(wrapper.params, 0) != wrapper.params) {
    throw InputError(fmt::format(
        "{}: the params of a wrapper cannot follow a schedule; only those of env.params can",
        item.origin));
  }
  return wrapper;
}

Field wrappers_field(EnvSettings& env) {
  return {R"(a list of "file.py:name", "module:name" or { name, params })",
          [&env](const SettingValue& value, const std::string& key) {
            const bool is_list = value.kind == SettingValue::Kind::list;
            env.wrappers.clear();
            for (const SettingValue& item : is_list ? value.items : std::vector{value}) {
              env.wrappers.push_back(wrapper_in(item, key, env.folder));
            }
          },
          [&env] {
            std::vector<std::string> items;
            items.reserve(env.wrappers.size());
            for (auto& [name, params] : env.wrappers) {
              items.push_back(params == "{}"
                                  ? toml_text(name)
                                  : fmt::format("{{ name = {}, params = {} }}", toml_text(name),
                                                params_field(params).write()));
            }
            return fmt::format("[{}]", fmt::join(items, ", "));
          }};
}

Field library_field(EnvSettings& env) {
  return {"a path",
          [&env](const SettingValue& value, const std::string& key) {
            env.id = env_path_in(value, key, "a path", env.folder);
          },
          [&env] { return toml_text(env.id); }};
}

Field command_field(EnvSettings& env) {
  const std::string takes = "a list of a program and its arguments";
  return {takes,
          [&env, takes](const SettingValue& value, const std::string& key) {
            if (value.kind != SettingValue::Kind::list || value.items.empty()) {
              refuse_value(value, key, takes, R"(write it as ["./sim", "--fast"])");
            }
            env_list_field(env.arguments, nullptr).read(value, key);
            env.id = env.arguments.front();
            env.arguments.erase(env.arguments.begin());
            if (holds(env.id, '/')) env.id = env_path_in(value.items[0], key, takes, env.folder);
          },
          [&env] {
            std::vector<std::string> words{env.id};
            words.insert(words.end(), env.arguments.begin(), env.arguments.end());
            return toml_texts(words);
          }};
}

/// One of the keys that name the environment. The last to be read decides its kind.
Field kind_field(EnvSettings& env, EnvKind kind, const Field& field) {
  return {field.takes,
          [&env, kind, field](const SettingValue& value, const std::string& key) {
            env.arguments.clear();
            field.read(value, key);
            env.kind = kind;
          },
          [&env, kind, field] { return env.kind == kind && !env.id.empty() ? field.write() : ""; }};
}

/// Left out of the resolved file of a job whose kind of environment has no use for it.
Field only_for(const EnvSettings& env, bool (*uses)(const EnvSettings&), Field field) {
  field.write = [&env, uses, write = field.write] {
    return uses(env) || env.id.empty() ? write() : "";
  };
  return field;
}

void describe_kinds(SettingKeys& keys, EnvSettings& env) {
  const auto add = [&](const char* name, EnvKind kind, const Field& field, const char* help) {
    keys.add(name, kind_field(env, kind, field), OnResume::fixed, help);
  };
  add("id", EnvKind::builtin, choice_field(env.id, env_ids()),
      "A built-in environment. A job needs this key or one of the next five.");
  add("gymnasium", EnvKind::gymnasium, code_field(env.id, env.folder, /*registered=*/true),
      "A Gymnasium environment: its registered id, or a function or class that makes it.");
  add("pettingzoo", EnvKind::pettingzoo, code_field(env.id, env.folder, /*registered=*/true),
      "A PettingZoo environment, turn-based or parallel: its registered id, or what makes it.");
  add("rllib", EnvKind::rllib, code_field(env.id, env.folder),
      "What makes an environment in one of RLlib's forms. Ray is not needed.");
  add("library", EnvKind::library, library_field(env), "A shared library built on `rollq_env.h`.");
  add("command", EnvKind::command, command_field(env), "A program that speaks the host protocol.");
}

void describe_hosting(SettingKeys& keys, EnvSettings& env) {
  const auto hosted = [&](Field field) { return only_for(env, is_hosted, std::move(field)); };
  const auto python = [&](Field field) { return only_for(env, is_python, std::move(field)); };
  keys.add("files", hosted(env_list_field(env.files, &env.folder)), OnResume::free,
           "Files and folders that travel to workers, besides the code that other keys name.");
  keys.add("python", python(text_field(env.python, kLongestEnvText)), OnResume::free,
           "The Python interpreter on workers: a name on their `PATH`, or an absolute path.")
      .default_note = "the worker's `--python`";
  keys.add("requirements", python(env_list_field(env.requirements, nullptr)), OnResume::free,
           "What `pip` installs in a virtual environment that each worker keeps: requirements, "
           "local wheels or folders, and `.txt` files that list them.");
  keys.add("wrappers", python(wrappers_field(env)), OnResume::fixed,
           "[Wrappers](environments.md#wrappers) around each environment, the innermost first.");
  keys.add("callbacks", python(code_field(env.callbacks, env.folder)), OnResume::free,
           "A class with `on_episode_start`, `on_episode_step` or `on_episode_end`.");
  keys.add("vector", only_for(env, is_gymnasium, boolean_field(env.vector)), OnResume::fixed,
           "Makes one Gymnasium vector environment for each lane.");
  keys.add("save_state", hosted(boolean_field(env.save_state)), OnResume::fixed,
           "Saves the environment's state between tasks, so that it may carry something from one "
           "episode to the next. The "
           "job first checks that this works.");
  keys.add("frame_stack", hosted(whole_field(env.frame_stack, 0, 64)), OnResume::fixed,
           "How many of the latest observations a policy sees. 0 is 4 for Atari, and otherwise 1.");
  keys.add("channels", python(enum_field(env.channels, {"auto", "first", "last"})), OnResume::fixed,
           "Where an observation of three dimensions has its channels, if [the "
           "guess](environments.md#spaces) is wrong.");
  keys.add("unbounded_from", hosted(real_field(env.unbounded_from, 1, kPastFloats)),
           OnResume::fixed,
           "A bound of an action that is this far from 0, or further, counts as none.");
  keys.add("timeout", hosted(duration_field(env.timeout, 0.01, kLongestEnvWait)), OnResume::free,
           "A lane's step or reset that takes longer has hung, and the environment is restarted. "
           "Closing has this long too.");
  keys.add("start_timeout", hosted(duration_field(env.start_timeout, 0.01, kLongestEnvWait)),
           OnResume::free,
           "The same limit for installing requirements, and for making a lane's environments.");
}

void describe_atari(SettingKeys& keys, EnvSettings& env) {
  AtariSettings& atari = env.atari;
  const auto add = [&](const char* name, Field field, const char* help) {
    keys.add(name, only_for(env, is_gymnasium, std::move(field)), OnResume::fixed, help);
  };
  keys.begin_table("env.atari");
  add("preprocess", boolean_field(atari.preprocess),
      "Whether a game of `ale-py`, named by its id, gets what the keys below describe.");
  add("frame_size", whole_field(atari.frame_size, 8, 160), "Frames are shrunk to this square.");
  add("frame_skip", whole_field(atari.frame_skip, 1, 64),
      "Frames for each action. The observation is the maximum of the last two.");
  add("noop_max", whole_field(atari.noop_max, 0, 1000),
      "A game starts with up to so many frames of doing nothing.");
  add("grayscale", boolean_field(atari.grayscale), "One channel in place of three.");
  add("clip_rewards", boolean_field(atari.clip_rewards),
      "Rewards become −1, 0 or 1. The game's own total is the metric `score`.");
  add("end_on_life_loss", boolean_field(atari.end_on_life_loss),
      "Losing a life ends the episode, and the next one goes on with the same game. "
      "Evaluations play whole games.");
  add("crop", whole_list_field(atari.crop, 0, 250, 4),
      "Pixels cut from the screen's top, bottom, left and right before it is shrunk.");
  add("actions", env_list_field(atari.actions, nullptr),
      R"(The actions to choose from, such as `["NOOP", "RIGHT", "LEFT"]`; `[]` for the game's own.)");
}

}  // namespace

void describe_env(SettingKeys& keys, EnvSettings& env, const std::filesystem::path& folder) {
  if (env.folder.empty()) {
    env.folder = std::filesystem::absolute(folder.empty() ? "." : folder).lexically_normal();
  }
  keys.begin_table("env");
  describe_kinds(keys, env);
  keys.add("params", params_field(env.params), OnResume::free,
           "The environment's own parameters. A number may follow a schedule.");
  Field base = path_field(env.folder, folder);
  // A job that is submitted takes its files along, so the folder is no part of it.
  base.write = [] { return std::string(); };
  keys.add("base", std::move(base), OnResume::ignored, "Where the relative paths of `[env]` start.")
      .default_note = "the job file's folder";
  describe_hosting(keys, env);
  describe_atari(keys, env);
}

void describe_evaluation_env(SettingKeys& keys, EnvSettings& evaluation, EnvSettings& training) {
  keys.add("params", params_field(evaluation.params, &training.params), OnResume::free,
           "Laid over `env.params` in evaluations.");
  keys.add("function",
           only_for(training, is_python, code_field(evaluation.function, training.folder)),
           OnResume::free,
           "A Python function that is handed the policies, plays in place of rollq, and returns "
           "metrics.");
}

Field hosted_code_field(std::string& target, const EnvSettings& env) {
  return code_field(target, env.folder);
}

void derive_env(EnvSettings& training, EnvSettings& evaluation) {
  std::string params = merged_params(training.params, evaluation.params);
  if (!is_hosted(training)) {
    training.params = plain_numbers(training.params);
    params = plain_numbers(params);
  }
  std::string function = std::move(evaluation.function);
  evaluation = training;
  evaluation.params = std::move(params);
  evaluation.function = std::move(function);
  // An evaluation scores whole games, and not their first lives.
  evaluation.atari.end_on_life_loss = false;
}

}  // namespace rollq
