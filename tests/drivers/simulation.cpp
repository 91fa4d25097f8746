#include "tests/drivers/simulation.h"

#include <fmt/format.h>

#include "lib/broker/placement.h"
#include "lib/core/wire.h"
#include "lib/jobfile/job_keys.h"
#include "producer/drivers/sampling_requests.h"
#include "tests/drivers/fake_work.h"

namespace rollq {
namespace {

constexpr int kUpdatesBetweenSaves = 3;
constexpr auto kLongestSilentWait = std::chrono::seconds(10);

JobSettings job_for(const Workload& workload) {
  JobSettings job = job_defaults();
  job.env.id = "CartPole-v1";
  if (workload.pinned) {
    job.env.kind = EnvKind::gymnasium;
    job.env.params = fmt::format(R"({{"max_episode_steps":{}}})", workload.episode_turns);
  }
  job.rollout.lanes = workload.lanes;
  job.rollout.envs = workload.lanes + workload.larger_lanes;
  job.rollout.steps = 1;
  job.rollout.lag = workload.lag;
  job.rollout.max_tasks = workload.max_tasks;
  job.evaluation = {.every = workload.evaluate_every, .episodes = 2, .env = job.env};
  return job;
}

}  // namespace

Simulation::Simulation(const Workload& workload, std::uint64_t seed)
    : cluster(timeline, 2 * seed),
      workload_(workload),
      job_(job_for(workload)),
      random_(2 * seed + 1),
      expected_(policies_by_definition(job_, workload.updates)),
      plan_(job_.rollout, {first_fake_policy()}),
      policies_{first_fake_policy()},
      saved_{0, plan_.save()} {
  cluster.length = [this](const TaskOrder& task) {
    const int lanes = workload_.lanes;
    const int envs = envs_in_lane(job_.rollout, static_cast<int>(task.id % lanes + lanes) % lanes);
    return envs * workload_.task_seconds * (1 + workload_.noise * random_.uniform(-1, 1));
  };
  replace_learner();
  turn();
}

void Simulation::run_for(double duration) {
  const double end = timeline.elapsed() + duration;
  while (is_running() && timeline.elapsed() < end) timeline.step();
}

double Simulation::measure_rate(double duration, int least_updates) {
  // With a lag, batches come in bursts: count whole turns of the sets of lanes.
  const auto run_to = [&](std::int64_t update) {
    const double limit = timeline.elapsed() + 1000 * workload_.task_seconds + 100;
    while (is_running() && updates() < update) {
      require(timeline.elapsed() < limit, "the job goes on");
      timeline.step();
    }
  };
  run_to(updates() + 1);
  const double start = timeline.elapsed();
  const std::int64_t first = updates();
  while (is_running() &&
         (timeline.elapsed() < start + duration || updates() < first + least_updates)) {
    run_to(updates() + workload_.lag + 1);
  }
  return is_running() ? static_cast<double>(updates() - first) / (timeline.elapsed() - start) : 0;
}

bool Simulation::is_done() const {
  return workload_.updates > 0 && updates() == workload_.updates && evaluations_.empty();
}

int Simulation::most_losses() const {
  int most = 0;
  for (const std::int64_t task : rollouts_.tasks) most = std::max(most, cluster.losses(task));
  return most;
}

void Simulation::require(bool kept, const char* promise) {
  if (kept || !broken_promise_.empty()) return;
  broken_promise_ =
      fmt::format("at {:.3f} s, update {}: {}", timeline.elapsed(), updates(), promise);
}

void Simulation::turn() {
  // Long tasks get fewer ticks than the runner's, which only makes the driver slower to act.
  timeline.after(std::clamp(workload_.task_seconds / 50, 0.01, 0.25), [this] { turn(); });
  if (cluster.is_up()) take(driver_->on(event::Tick{}, timeline.now()));
  if (timeline.now() - looked_ >= timing_.heartbeat() / 4) look_around();
  use_broker();
}

void Simulation::look_around() {
  const Time now = looked_ = timeline.now();
  take(driver_->on(cluster.fleet(), now));
  // The runner itself says that the broker is away.
  if (!cluster.is_up()) return;
  if (rollouts_.tasks.empty() && evaluations_.empty()) return;
  const Time progress = rollouts_.tasks.empty() ? evaluations_progress_ : rollouts_.progress;
  if (now - progress < kLongestSilentWait) return;
  require(!status().waiting.empty() || !status().working.empty(), "a long wait has a reason");
}

void Simulation::use_broker() {
  if (!cluster.is_up()) return;
  const Time now = timeline.now();
  const bool quiet = now - last_result_ > timing_.heartbeat();
  std::vector<event::QueueEmpty> empty;
  if (has_outlet_ && (inspected_on_dial_ != cluster.dials() ||
                      now - inspected_ > (quiet ? timing_.heartbeat() : timing_.lease))) {
    const auto found = cluster.inspect();
    inspected_ = now;
    has_outlet_ = found.has_value();
    if (found && outbox_.empty()) empty = *found;
  }
  if (!has_outlet_) open_outlet();
  inspected_on_dial_ = cluster.dials();
  for (const event::QueueEmpty& queue : empty) take(driver_->on(queue, now));
  for (const Action& action : std::exchange(outbox_, {})) {
    if (const auto* listing = std::get_if<action::ListQueue>(&action)) {
      require(!listing->queue.starts_with("pinned") || listing->invited->size() == 1,
              "a pinned lane's queue is for one worker");
      cluster.list(*listing);
    } else if (const auto* closing = std::get_if<action::CloseQueue>(&action)) {
      cluster.close(*closing);
    } else {
      const auto& publish = std::get<action::Publish>(action);
      cluster.publish(publish);
      require(!workload_.pinned || cluster.queues_with(publish.task->id) <= 2,
              "a pinned lane's task is only with the worker that has the lane and the next");
    }
  }
}

void Simulation::open_outlet() {
  cluster.open([this](const Event& event) { receive(event); });
  has_outlet_ = true;
  inspected_ = timeline.now();
  outbox_.clear();
  take(driver_->on(event::BrokerEmpty{}, timeline.now()));
}

void Simulation::receive(const Event& event) {
  if (const auto* result = std::get_if<wire::ResultT>(&event)) {
    last_result_ = timeline.now();
    if (result->outcome == wire::Outcome::done && result->error.empty() &&
        rollouts_.tasks.erase(result->task) > 0) {
      rollouts_.progress = timeline.now();
    }
  }
  take(driver_->on(event, timeline.now()));
  use_broker();
}

void Simulation::take(Actions actions) {
  for (Action& action : actions) {
    if (const auto* failed = std::get_if<action::Fail>(&action)) {
      if (failure_.empty()) failure_ = failed->error;
    } else if (!std::holds_alternative<action::Say>(action) &&
               !std::holds_alternative<action::Withdraw>(action)) {
      if (const auto* publish = std::get_if<action::Publish>(&action)) note_published(*publish);
      outbox_.push_back(std::move(action));
    }
  }
}

void Simulation::note_published(const action::Publish& publish) {
  if (publish.task->id < 0) return;
  ++published_;
  most_attempts_ = std::max(most_attempts_, publish.attempt);
  if (publish.task->kind != capability::kRollout) return;
  histories_sent_ += decode<wire::RolloutT>(publish.task->payload).history.empty() ? 0 : 1;
  require(rollouts_.tasks.contains(publish.task->id), "a finished task is not published again");
}

void Simulation::replace_learner() {
  ++epoch_;
  failure_.clear();
  cluster.open([](const Event&) {});
  has_outlet_ = false;
  driver_ = std::make_unique<RolloutDriver>(
      "job", job_, timing_,
      RolloutDriver::Listeners{[this](Batch batch) { on_batch(std::move(batch)); },
                               [this](const Evaluated& done) { on_evaluated(done); }});
  plan_ = SamplingPlan(job_.rollout, saved_.updates, saved_.plan, {});
  driver_->expect_rows({{env_spec({"CartPole-v1"}).seats.front()}});
  policies_.resize(static_cast<std::size_t>(saved_.updates) + 1);
  next_batch_ = saved_.updates;
  batches_.clear();
  rollouts_.tasks.clear();
  evaluations_.clear();
  use_broker();
  for (const auto& batch : plan_.orders()) order(*batch);
  for (const std::int64_t update : saved_.evaluations) evaluate(update);
  use_broker();
}

void Simulation::order(const BatchOrder& batch) {
  if (workload_.updates > 0 && updates() == workload_.updates) return;
  if (rollouts_.tasks.empty()) rollouts_.progress = timeline.now();
  for (int lane = 0; lane < workload_.lanes; ++lane) {
    rollouts_.tasks.insert(batch.batch * workload_.lanes + lane);
  }
  ordered_ += workload_.lanes;
  take(driver_->order_batch(batch, timeline.now()));
}

void Simulation::evaluate(std::int64_t update) {
  if (evaluations_.empty()) evaluations_progress_ = timeline.now();
  evaluations_.insert(update);
  ++ordered_;
  take(driver_->order_evaluation(update, {policies_.at(update)}, timeline.now()));
}

void Simulation::on_batch(Batch batch) {
  require(batch.number == next_batch_++, "batches come once each, in order");
  batches_.push_back(std::move(batch));
  if (batches_.size() == 1) start_update();
}

void Simulation::on_evaluated(const Evaluated& evaluated) {
  require(evaluations_.erase(evaluated.update) == 1, "evaluations come once each");
  require(
      evaluated.episodes.returns == std::vector(2, fake_return(*policies_.at(evaluated.update))),
      "an evaluation is of its own update's policy");
  evaluations_progress_ = timeline.now();
}

void Simulation::start_update() {
  if (batches_.empty() || (workload_.updates > 0 && updates() == workload_.updates)) return;
  timeline.after(workload_.update_seconds, [this, epoch = epoch_] {
    if (epoch == epoch_) finish_update();
  });
}

void Simulation::finish_update() {
  Batch& batch = batches_.front();
  const SharedBlob policy = policies_.emplace_back(fake_update(policies_.back(), batch));
  require(workload_.updates == 0 || policy->content == expected_.at(updates())->content,
          "a batch has the same bytes as without faults");
  order(*plan_.advance(std::move(batch.lane_states), {policy}));
  batches_.pop_front();
  const int every = workload_.evaluate_every;
  if (every > 0 && updates() % every == 0) evaluate(updates());
  if (workload_.updates > 0 && updates() % kUpdatesBetweenSaves == 0) {
    saved_ = {updates(), plan_.save(), evaluations_};
  }
  start_update();
  use_broker();
}

}  // namespace rollq
