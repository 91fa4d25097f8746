#include "learner/training.h"
#include "lib/backends/backend.h"
#include "lib/jobfile/job_file.h"
#include "lib/rollout/sampler.h"
#include "producer/drivers/sampling_requests.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

TEST_CASE("rollouts get halved weights every few updates, and learning corrects for that") {
  const JobSettings job = parse_job(R"(
    algorithm = "ppo"
    env = { id = "CartPole-v1" }
    rollout = { envs = 2, steps = 16, lanes = 1, lag = 0, publish_every = 3, half_precision = true }
    stop = { updates = 100 }
  )",
                                    "the test's job");
  Training training("job", job, env_spec(job.env), {}, nullptr);
  for (int update = 0; update < 7; ++update) {
    const SamplingPlan::SharedOrder order = training.plan().orders().front();
    const Bytes& sent = order->policies.front()->content;
    const Bytes exact = training.policies().front()->content;
    const Policy policy = decode_policy(sent);
    CHECK(policy.version == update / 3 * 3);
    CHECK(decode_policy(exact).version == update);
    CHECK(sent.size() < exact.size() * 11 / 20);

    const auto actor = make_actor(policy.model, {});
    actor->load(policy.weights);
    const LoadedPolicy loaded{&policy, actor.get()};
    const wire::FragmentT fragment =
        run_rollout(rollout_request(job, update, 0, order->lane_states.front().saved),
                    {.policies = {&loaded, 1}});
    const Metrics metrics = training.learn(batch_of(fragment, training.row_forms())).row.values;
    if (update % 3 != 0) CHECK(metrics.at("lag_kl") > 0);
  }
}

}  // namespace
}  // namespace rollq
