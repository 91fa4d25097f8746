#include "lib/jobfile/image_defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/text.h"
#include "lib/job/encoders.h"
#include "lib/job/policies.h"
#include "lib/jobfile/model_keys.h"
#include "lib/model/policy.h"

namespace rollq {
namespace {

/// Whether it is large enough to be a game's screen or a camera's picture.
bool is_screen(const Image& image) {
  constexpr std::int64_t kSmallestScreen = 36;
  return std::min(image.height, image.width) >= kSmallestScreen;
}

std::string model_table(const JobSettings& job, const PolicySettings& policy) {
  return job.policies.empty() ? "model" : fmt::format("policies.{}.model", policy.name);
}

/// The first seat that the policy may play, or null.
const Seat* first_seat_of(const JobSettings& job, const EnvSpec& spec, const std::string& policy) {
  for (const Seat& seat : spec.seats) {
    for (const AgentMapping& mapping : training_agents(job)) {
      const auto entry = mapping.find(mapping.contains(seat.agent) ? seat.agent : "*");
      if (entry != mapping.end() && holds(entry->second, policy)) return &seat;
    }
  }
  return nullptr;
}

bool starts_without_convolutions(const Checkpoint* start, const std::string& policy) {
  if (start == nullptr || !start->sections.contains(policy_section(policy))) return false;
  return !decode_policy(start->section(policy_section(policy))).model.input().has_convolutions();
}

std::string convolutions_toml(const Image& image) {
  std::vector<std::string> layers;
  for (const auto& [filters, size, stride] : convolutions_for(image)) {
    layers.push_back(fmt::format("[{}, {}, {}]", filters, size, stride));
  }
  return fmt::format("[{}]", fmt::join(layers, ", "));
}

/// Each is a key of [model] with its value. A lone image under stated layers keeps its MLP.
std::vector<std::string> network_for(const Seat& seat, const ModelSettings& model,
                                     bool states_hidden) {
  const std::vector<Image> images = images_of(seat);
  const auto is_tiny = [](const Image& image) { return convolutions_for(image).empty(); };
  const bool is_lone = seat.observation.is_image();
  if (std::ranges::all_of(images, is_tiny) || (is_lone && (states_hidden || model.critic_hidden))) {
    return {};
  }
  std::vector<std::string> settings{
      "convolutions = " + (is_lone ? convolutions_toml(images.front()) : toml_text("auto")),
      R"(activation = "relu")"};
  // An algorithm whose own layers are wide keeps them.
  if (!states_hidden && model.hidden.front() < kEncoderWidth) {
    const bool is_large = is_lone && is_screen(images.front());
    settings.push_back(fmt::format("hidden = [{}]", is_large ? 512 : kEncoderWidth));
  }
  if (!model.critic_hidden && model.critic_input.empty()) {
    settings.emplace_back(R"(critic = "shared")");
  }
  return settings;
}

}  // namespace

std::vector<std::string> open_network_keys(const JobSettings& job, const SettingKeys& keys) {
  std::vector<std::string> open;
  if (job.train.backend == Backend::fused) return open;
  for (const PolicySettings& policy : policies_of(job)) {
    const std::string table = model_table(job, policy);
    const auto is_stated = [&](const std::string& name) {
      return keys.stated("model." + name) || keys.stated(fmt::format("{}.{}", table, name));
    };
    if (!policy.has_model() || is_stated("convolutions") || !policy.model.file.empty()) continue;
    if (!policy.model.module.empty()) continue;
    for (const std::string name : {"convolutions", "hidden", "activation", "critic"}) {
      // A stored job that stated the key of [model] would state it for each policy.
      for (const std::string& key : {"model." + name, fmt::format("{}.{}", table, name)}) {
        if (!is_stated(name) && takes_key(keys, key) && !holds(open, key)) open.push_back(key);
      }
    }
  }
  return open;
}

std::vector<std::string> network_defaults(const JobSettings& job, const EnvSpec& spec,
                                          const std::vector<std::string>& open,
                                          const Checkpoint* start) {
  std::vector<std::string> settings;
  for (const PolicySettings& policy : policies_of(job)) {
    const std::string prefix = model_table(job, policy) + ".";
    const Seat* seat = first_seat_of(job, spec, policy.name);
    if (!policy.has_model() || seat == nullptr || !holds(open, prefix + "convolutions") ||
        starts_without_convolutions(start, policy.name)) {
      continue;
    }
    for (const std::string& own :
         network_for(*seat, policy.model, !holds(open, prefix + "hidden"))) {
      settings.push_back(prefix + own);
    }
  }
  return settings;
}

}  // namespace rollq
