#include "producer/drivers/requirements.h"

#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

struct Needs {
  bool libtorch = false;
  bool python = false;
  bool users_code = false;
};

wire::RequirementsT requirements_of(const char* kind, wire::Demand demand, const Needs& needs,
                                    const JobSettings& settings) {
  wire::RequirementsT requirements;
  requirements.demand = demand;
  std::vector<std::string>& capabilities = requirements.capabilities = {kind};
  if (needs.libtorch) capabilities.emplace_back(capability::kTorch);
  // No machine can say beforehand what an interpreter of the job's own choice has.
  if (needs.python && settings.env.python.empty()) capabilities.emplace_back(capability::kPyTorch);
  if (needs.python || needs.users_code) capabilities.emplace_back(capability::kExec);
  return requirements;
}

bool has_no_module(const ModelSettings& model) { return model.module.empty(); }

}  // namespace

wire::RequirementsT learner_requirements(const JobSettings& settings) {
  const TrainSettings& train = settings.train;
  const bool scripted = learns_by_torchscript(settings);
  const auto is_built_in = [](const ModelSettings& model) {
    return model.module.empty() && model.critic_module.empty();
  };
  const bool asks_for_libtorch = (train.backend == Backend::torch || train.gpus > 0) &&
                                 !updates_in_python(settings) && any_model(settings, is_built_in);
  return requirements_of(
      capability::kTrain, demand_of(std::max(train.cpus, 1), train.gpus),
      {.libtorch = asks_for_libtorch || any_model(settings, needs_torch) || scripted,
       .python = learns_in_python(settings),
       .users_code = scripted},
      settings);
}

wire::RequirementsT worker_requirements(const JobSettings& settings, const char* kind) {
  const RolloutSettings& rollout = settings.rollout;
  const bool samples = std::string_view(kind) == capability::kRollout;
  const bool learns = samples && sends_gradients(settings);
  const bool asks_for_libtorch = (settings.train.backend == Backend::torch || rollout.gpus > 0) &&
                                 any_model(settings, has_no_module);
  wire::RequirementsT requirements = requirements_of(
      kind, demand_of(rollout.cpus, rollout.gpus),
      {.libtorch = asks_for_libtorch || any_model(settings, learns ? needs_torch : acts_with_torch),
       .python = acts_in_python(settings),
       .users_code = is_hosted(settings.env) || acts_by_torchscript(settings)},
      settings);
  requirements.resource_class = rollout.resource_class;
  return requirements;
}

std::string why_irreproducible(const JobSettings& settings, bool stops_by_time) {
  if (sends_gradients(settings)) {
    return "A3C applies gradients in the order in which they arrive; \"impala\" is reproducible";
  }
  if (settings.train.device == Device::cuda || settings.rollout.gpus > 0) {
    return "it uses CUDA, whose sums may round differently from run to run";
  }
  if (stops_by_time) return "stop.time makes the number of updates depend on the machines";
  return "";
}

}  // namespace rollq
