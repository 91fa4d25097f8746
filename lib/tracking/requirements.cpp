#include "lib/tracking/requirements.h"

#include "lib/broker/placement.h"
#include "lib/broker/resources.h"

namespace rollq {
namespace {

wire::RequirementsT requirements_of(const char* kind, wire::Demand demand, Backend backend) {
  wire::RequirementsT requirements;
  requirements.demand = demand;
  requirements.capabilities = {kind};
  if (backend == Backend::torch || demand.milligpus() > 0) {
    requirements.capabilities.emplace_back(capability::kTorch);
  }
  return requirements;
}

}  // namespace

wire::RequirementsT learner_requirements(const JobSettings& settings) {
  const TrainSettings& train = settings.train;
  return requirements_of(capability::kTrain, demand_of(std::max(train.cpus, 1), train.gpus),
                         train.backend);
}

wire::RequirementsT worker_requirements(const JobSettings& settings, const char* kind) {
  const RolloutSettings& rollout = settings.rollout;
  wire::RequirementsT requirements =
      requirements_of(kind, demand_of(rollout.cpus, rollout.gpus), settings.train.backend);
  requirements.resource_class = rollout.resource_class;
  if (is_hosted(settings.env)) requirements.capabilities.emplace_back(capability::kExec);
  return requirements;
}

std::string why_irreproducible(const JobSettings& settings) {
  if (settings.train.device == Device::cuda || settings.rollout.gpus > 0) {
    return "it uses CUDA, whose sums may round differently from run to run";
  }
  if (settings.stop.time) return "stop.time makes the number of updates depend on the machines";
  return "";
}

}  // namespace rollq
