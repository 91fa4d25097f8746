#include "producer/drivers/requirements.h"

#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

wire::RequirementsT requirements_of(const char* kind, wire::Demand demand, bool torch) {
  wire::RequirementsT requirements;
  requirements.demand = demand;
  requirements.capabilities = {kind};
  if (torch || demand.milligpus() > 0) {
    requirements.capabilities.emplace_back(capability::kTorch);
  }
  return requirements;
}

}  // namespace

wire::RequirementsT learner_requirements(const JobSettings& settings) {
  const TrainSettings& train = settings.train;
  const bool scripted = learns_by_script(settings);
  wire::RequirementsT requirements = requirements_of(
      capability::kTrain, demand_of(std::max(train.cpus, 1), train.gpus),
      train.backend == Backend::torch || any_model(settings, needs_torch) || scripted);
  if (scripted) requirements.capabilities.emplace_back(capability::kExec);
  return requirements;
}

wire::RequirementsT worker_requirements(const JobSettings& settings, const char* kind) {
  const RolloutSettings& rollout = settings.rollout;
  const bool samples = std::string_view(kind) == capability::kRollout;
  const bool learns = samples && sends_gradients(settings);
  wire::RequirementsT requirements =
      requirements_of(kind, demand_of(rollout.cpus, rollout.gpus),
                      settings.train.backend == Backend::torch ||
                          any_model(settings, learns ? needs_torch : acts_with_torch));
  requirements.resource_class = rollout.resource_class;
  if (is_hosted(settings.env) || acts_by_script(settings)) {
    requirements.capabilities.emplace_back(capability::kExec);
  }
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
