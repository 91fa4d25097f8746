// A3C from a worker's rows to the learner's weights, with the test deciding who answers when.
#include <cmath>

#include "learner/training.h"
#include "lib/backends/backend.h"
#include "lib/broker/placement.h"
#include "lib/core/wire.h"
#include "lib/jobfile/job_file.h"
#include "lib/rollout/gradient_report.h"
#include "lib/rollout/sampler.h"
#include "producer/drivers/requirements.h"
#include "producer/drivers/rollout_driver.h"
#include "tests/batch/made_rows.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

JobSettings small_a3c(const std::vector<std::string>& overrides = {}) {
  return parse_job(R"(
    algorithm = "a3c"
    env = { id = "CartPole-v1" }
    model = { hidden = [8], observation_filter = "mean_std" }
    rollout = { envs = 3, steps = 8, lanes = 3 }
    train = { max_staleness = 2, entropy = { start = 1, end = 0, steps = 800 } }
    stop = { updates = 100 }
  )",
                   "the test's job", overrides);
}

/// A driver and its training, and the tasks that are out.
class AsyncRig {
 public:
  explicit AsyncRig(const JobSettings& job, const Checkpoint* from = nullptr)
      : training(from == nullptr ? Training("job", job, env_spec(job.env), {}, nullptr)
                                 : Training("job", job, {}, *from)),
        driver_("job", job, Timing(),
                {.batch = [this](Batch batch) { batches_.push_back(std::move(batch)); }}) {
    driver_.expect_rows(training.row_forms());
    for (const auto& order : training.plan().orders()) take(driver_.order_batch(*order, {}));
  }

  wire::RolloutT request(int lane) const { return decode<wire::RolloutT>(out.at(lane)->payload); }

  wire::FragmentT work(int lane) const {
    const Policy policy = decode_policy(out.at(lane)->blobs.front()->content);
    const auto actor = make_actor(policy.model, {});
    const auto trainer = make_trainer(policy.model, {});
    actor->load(policy.weights);
    const LoadedPolicy loaded{&policy, actor.get()};
    return run_rollout(request(lane),
                       {.policies = {&loaded, 1},
                        .trainer_of = [&](std::size_t) -> Trainer& { return *trainer; }});
  }

  /// The metrics of the update that the answer led to; empty if there was none.
  Metrics answer(int lane, wire::FragmentT fragment) {
    wire::ResultT result;
    result.task = out.extract(lane).mapped()->id;
    result.attempt = 1;
    result.worker = result.worker_name = "one";
    result.payload = encode(std::move(fragment));
    take(driver_.on(result, {}));
    if (batches_.empty()) return {};
    const Training::Step step = training.learn(std::exchange(batches_, {}).front());
    take(driver_.order_batch(*step.next, {}));
    return step.row.values;
  }
  Metrics answer(int lane) { return answer(lane, work(lane)); }

  Training training;
  /// By the first of their environments, of which each lane has one.
  std::map<int, std::shared_ptr<const TaskOrder>> out;
  std::string said;

 private:
  void take(const Actions& actions) {
    for (const Action& action : actions) {
      if (const auto* line = std::get_if<action::Say>(&action)) said += line->line;
      if (const auto* publish = std::get_if<action::Publish>(&action)) {
        out[decode<wire::RolloutT>(publish->task->payload).first_env] = publish->task;
      }
    }
  }

  std::vector<Batch> batches_;
  RolloutDriver driver_;
};

TEST_CASE("a worker's gradient is the paper's sum over n-step returns") {
  constexpr double kGamma = 0.5;
  constexpr double kScale = 2;
  constexpr double kValueLoss = 0.25;
  constexpr double kEntropy = 0.125;
  const std::vector<MadeSegment> segments{
      {0, {{1, 1, 0}, {-2, 3, 1}}, SegmentEnd::terminated},
      {1, {{0.5F, -1, 1}, {3, 2, 0}, {-1, 1, 1}}, SegmentEnd::cut, /*final_observation=*/2}};
  // The logits are 0.5 x and -0.25 x, and the value is 0.75 x.
  Policy policy{
      .model = {.inputs = {{.size = 1}}, .heads = {{Head::categorical, 2}}, .critic = true},
      .with_critic = true};
  policy.weights = initial_weights(policy.model, 1);
  policy.weights.set("actor.0.weight", Column::of(std::vector{0.5F, -0.25F}, {2, 1}));
  policy.weights.set("critic.0.weight", Column::of(std::vector{0.75F}, {1, 1}));

  double first_logit = 0;
  double critic = 0;
  for (const MadeSegment& segment : segments) {
    double sum = segment.ending == SegmentEnd::terminated ? 0 : 0.75 * segment.final_observation;
    for (std::size_t t = segment.steps.size(); t-- > 0;) {
      const MadeStep& step = segment.steps[t];
      const double x = step.observation;
      const double p = 1 / (1 + std::exp(-0.75 * x));
      sum = kScale * step.reward + kGamma * sum;
      const double advantage = sum - 0.75 * x;
      const double log_prob_grad = (step.action == 0 ? 1 : 0) - p;
      const double entropy_grad = p * (1 - p) * std::log((1 - p) / p);
      first_logit -= x * (advantage * log_prob_grad + kEntropy * entropy_grad) / 5;
      critic -= x * 2 * kValueLoss * advantage / 5;
    }
  }

  wire::LearningT learning;
  learning.gamma = kGamma;
  learning.gae_lambda = 1;
  learning.reward_scale = kScale;
  learning.value_loss = kValueLoss;
  learning.entropy = kEntropy;
  const Columns sent =
      gradient_report(made_rows(segments), policy, learning, *make_trainer(policy.model, {}));
  CHECK(std::abs(sent.get<float>("gradient.actor.0.weight")[0] - first_logit) < 1e-5);
  CHECK(std::abs(sent.get<float>("gradient.actor.0.weight")[1] + first_logit) < 1e-5);
  CHECK(std::abs(sent.get<float>("gradient.critic.0.weight")[0] - critic) < 1e-5);
  CHECK(sent.get<double>("observations.means")[0] == 0.3);
}

TEST_CASE("gradients are applied as they come, and one that is too stale is dropped") {
  AsyncRig rig(small_a3c());
  CHECK(rig.work(0).rows.empty());
  CHECK(rig.answer(2).at("staleness") == 0);
  CHECK(rig.answer(2).at("staleness") == 0);
  CHECK(rig.answer(1).at("staleness") == 2);

  const std::string before = rig.training.weights_hash();
  const Bytes state = rig.work(0).lane_state;
  CHECK(rig.answer(0).empty());
  CHECK(rig.training.weights_hash() == before);
  // Its lane goes on from where it is, with the newest weights and schedules.
  CHECK(rig.request(0).lane_state == state);
  CHECK(rig.request(0).learning->entropy == 0.97F);
  const Metrics next = rig.answer(0);
  CHECK(next.at("staleness") == 0);
  CHECK(next.at("dropped") == 1);
  CHECK(rig.training.weights_hash() != before);
  CHECK(rig.training.updates() == 4);
  CHECK(rig.training.steps() == 5 * 8);
  CHECK(!decode_policy(rig.training.policies().front()->content).filter.mean.empty());
}

TEST_CASE("after a resume each of A3C's lanes goes on from its own last gradient") {
  const JobSettings job = small_a3c({"rollout.lag=1"});
  AsyncRig rig(job);
  REQUIRE(rig.out.size() == 6);
  for (const int lane : {4, 4, 0}) rig.answer(lane);
  const Checkpoint saved = rig.training.checkpoint();
  AsyncRig resumed(job, &saved);
  for (int lane = 0; lane < 6; ++lane) {
    CHECK(resumed.request(lane).lane_state == rig.request(lane).lane_state);
  }
  CHECK(resumed.request(0).learning->entropy == rig.request(0).learning->entropy);
  rig.answer(0);
  resumed.answer(0);
  CHECK(resumed.training.weights_hash() == rig.training.weights_hash());
}

TEST_CASE("a gradient that is missing, of another shape or not finite never reaches the weights") {
  const int fault = GENERATE(0, 1, 2);
  AsyncRig rig(small_a3c());
  wire::FragmentT fragment = rig.work(0);
  Columns sent = decode_columns(fragment.gradients.front()->rows);
  sent.set("gradient.actor.1.bias",
           Column::of(fault == 1 ? std::vector{0.0F} : std::vector{0.0F, NAN}));
  fragment.gradients.front()->rows = encode_columns(sent);
  if (fault == 0) fragment.gradients.clear();
  const Metrics update = rig.answer(0, std::move(fragment));
  CHECK(update.empty());
  CHECK_THAT(rig.said, says("worker one is set aside"));
}

TEST_CASE("A3C refuses what its workers cannot compute") {
  CHECK_THROWS_WITH(small_a3c({"train.loss=loss.py"}), says("only the built-in loss"));
  CHECK_THROWS_WITH(small_a3c({"train.normalize_rewards=true"}), says("use train.reward_scale"));
  CHECK_THROWS_WITH(small_a3c({"train.epochs=2"}), says("is only for algorithm"));
}

}  // namespace
}  // namespace rollq
