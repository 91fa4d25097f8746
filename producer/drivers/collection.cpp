#include "producer/drivers/collection.h"

#include <array>

#include "lib/core/error.h"
#include "lib/jobfile/job_keys.h"
#include "lib/rollout/sampler.h"

namespace rollq {
namespace {

const std::string kCollectionSection = "collection";
constexpr std::int64_t kMaxEpisodesInTask = 256;

}  // namespace

Bytes encode_collection(Collection collection) {
  Columns order;
  order.set("episodes", Column::of(std::array{collection.episodes}));
  order.set("greedy", Column::of(std::array{static_cast<std::uint8_t>(collection.greedy)}));
  collection.policies.sections[kCollectionSection] = encode_columns(order);
  return encode_checkpoint(collection.policies);
}

Collection decode_collection(ByteView bytes) {
  Collection collection{decode_checkpoint(bytes)};
  const Columns order = decode_columns(collection.policies.section(kCollectionSection));
  collection.episodes = order.get<std::int64_t>("episodes", {1}).front();
  collection.greedy = order.get<std::uint8_t>("greedy", {1}).front() != 0;
  if (collection.episodes < 1 || collection.episodes > kMaxEvaluationEpisodes) {
    throw FormatError("damaged job: its number of episodes is out of range");
  }
  return collection;
}

JobSettings collection_job(const JobSettings& run, std::int64_t episodes, const std::string& out) {
  // Nothing learns, so the algorithm stays the one that asks the least of a job.
  JobSettings job{.algorithm = job_defaults().algorithm,
                  .name = run.name,
                  .seed = run.seed,
                  .priority = run.priority};
  job.env = run.env;
  job.env.atari.end_on_life_loss = false;
  job.model = run.model;
  job.policies = run.policies;
  for (PolicySettings& policy : job.policies) policy.training.reset();
  job.agents = run.agents;
  job.train.backend = run.train.backend;

  const std::int64_t most = is_hosted(job.env) ? kHostedEvaluationEnvs : kMaxEpisodesInTask;
  RolloutSettings& rollout = job.rollout = run.rollout;
  rollout.envs = static_cast<int>(std::clamp<std::int64_t>(episodes / kCollectionWindow, 1, most));
  rollout.steps = 1;
  rollout.lanes = 1;
  rollout.lag = 0;
  rollout.batch_mode = BatchMode::complete_episodes;
  rollout.record = out;
  job.stop.updates = (episodes + rollout.envs - 1) / rollout.envs;
  return job;
}

}  // namespace rollq
