#include "lib/jobfile/python_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"
#include "lib/jobfile/params_field.h"

namespace rollq {
namespace {

bool names_installed_module(const std::string& text) {
  return is_python_target(text) && text.find(".py:") == std::string::npos;
}

Field paths_field(std::vector<std::string>& target, const std::filesystem::path& folder) {
  const std::string takes = "a list of paths";
  return {takes,
          [&target, folder, takes](const SettingValue& value, const std::string& key) {
            if (value.kind != SettingValue::Kind::list) refuse_value(value, key, takes);
            target.clear();
            for (const SettingValue& item : value.items) {
              path_field(target.emplace_back(), value.typed ? "." : folder).read(item, key);
            }
            std::erase(target, "");
          },
          [&target] {
            std::vector<std::string> items(target.size());
            std::ranges::transform(target, items.begin(), toml_text);
            return fmt::format("[{}]", fmt::join(items, ", "));
          }};
}

}  // namespace

Field loss_field(std::string& target, const std::filesystem::path& folder) {
  Field field = path_field(target, folder);
  field.takes = R"("file.py:name", "module:name" or a path)";
  field.read = [&target, as_path = field.read](const SettingValue& value, const std::string& key) {
    const std::string text = text_in(value).value_or("");
    if (!names_installed_module(text)) return as_path(value, key);
    target = text;
  };
  return field;
}

Field python_field(std::string& target, const std::filesystem::path& folder) {
  Field field = loss_field(target, folder);
  field.takes = R"("file.py:name" or "module:name")";
  field.read = [takes = field.takes, read = field.read](const SettingValue& value,
                                                        const std::string& key) {
    const std::optional<std::string> text = text_in(value);
    if (!text) refuse_value(value, key, takes, "write it in quotes");
    if (!text->empty() && !is_python_target(*text)) {
      refuse_value(value, key, takes, "name a Python file, and after a colon a class in it");
    }
    read(value, key);
  };
  return field;
}

void describe_module(SettingKeys& keys, ModelSettings& model, const std::filesystem::path& folder) {
  keys.add("module", python_field(model.module, folder), OnResume::fixed,
           "[A `torch.nn.Module` of your own](models.md#your-own-model), in place of the built-in "
           "network.");
  keys.add("params", params_field(model.params), OnResume::fixed, "Its keyword arguments.");
  keys.add("critic_module", python_field(model.critic_module, folder), OnResume::fixed,
           "For `sac` and `td3`: [a module for each critic](models.md#critics-of-sac-and-td3).");
  keys.add("critic_params", params_field(model.critic_params), OnResume::fixed,
           "Its keyword arguments.");
  keys.add("files", paths_field(model.files, folder), OnResume::free,
           "Files and folders that your Python reads, and that travel with it.");
}

void derive_module(ModelSettings& model, const SettingKeys& keys, const std::string& table) {
  const auto refuse_if = [&](bool is_wrong, const char* key, const std::string& problem) {
    if (!is_wrong) return;
    const std::string name = fmt::format("{}.{}", table, key);
    throw InputError(
        fmt::format("{}: {} {}", keys.stated(name) ? keys.origin(name) : table, name, problem));
  };
  // A policy that does without the job's module inherits none of its arguments.
  if (model.module.empty() && !keys.stated(table + ".params")) model.params = "{}";
  if (model.critic_module.empty() && !keys.stated(table + ".critic_params")) {
    model.critic_params = "{}";
  }
  refuse_if(model.module.empty() && model.params != "{}", "params",
            R"(are a module's arguments; add module = "net.py:Net", or remove them)");
  refuse_if(model.critic_module.empty() && model.critic_params != "{}", "critic_params",
            R"(are a critic's arguments; add critic_module = "net.py:Critic", or remove them)");
  if (model.module.empty()) return;
  const std::string with = fmt::format("cannot go with {}.module; ", table);
  refuse_if(!model.file.empty(), "file", with + "keep one of them");
  refuse_if(!model.convolutions.empty(), "convolutions", with + "put them in the module");
  refuse_if(!model.inputs.empty(), "inputs", with + "put the encoders in the module");
  refuse_if(!model.critic_input.empty(), "critic_input",
            with + "the module gets the whole observation, and decides what its critic sees");
  refuse_if(model.memory != Memory::none, "memory", with + "let forward take and return a state");
  refuse_if(model.shared_critic, "critic",
            with + "remove the key, and let forward return (outputs, value)");
}

void check_python(const JobSettings& job, const KeyChecker& check) {
  const TrainSettings& train = job.train;
  if (train.params != "{}" && !updates_in_python(job)) {
    check.refuse(
        {"train.params"},
        R"(they are for your own Python; add train.loss = "loss.py:loss", or remove them)");
  }
  const auto has_critic_module = [](const ModelSettings& model) {
    return !model.critic_module.empty();
  };
  if (any_model(job, has_critic_module) && !job.algorithm.info().takes_critic_module) {
    check.refuse({"algorithm"},
                 "it takes no model.critic_module; remove that key. For a critic of states, let "
                 "the module's forward return (outputs, value)");
  }
  if (!learns_in_python(job)) {
    if (!any_model(job, [](const ModelSettings& model) { return !model.files.empty(); })) return;
    check.refuse({"model.files"}, "they are for a module; an environment's go in env.files");
  }
  const auto is_torchscript = [](const ModelSettings& model) { return !model.file.empty(); };
  const bool has_script_loss = !train.loss.empty() && !is_python_target(train.loss);
  if (has_script_loss || (updates_in_python(job) && any_model(job, is_torchscript))) {
    check.refuse({train.loss.empty() ? "algorithm" : "train.loss"},
                 "TorchScript cannot go with Python code; name the loss's function after a colon, "
                 R"(as in "loss.py:loss", and use model.module in place of model.file)");
  }
  if (train.backend == Backend::fused) {
    check.refuse({"train.backend"}, R"(Python code runs in PyTorch; set train.backend to "auto")");
  }
  if (train.gpus > 1) check.refuse({"train.gpus"}, "Python code trains on one GPU; use 1 or less");
  if (train.precision == Precision::bfloat16) {
    check.refuse({"train.precision"},
                 R"(Python code chooses its own types, as with torch.autocast; use "tf32")");
  }
}

}  // namespace rollq
