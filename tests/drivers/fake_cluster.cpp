#include "tests/drivers/fake_cluster.h"

#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

/// From the broker to the driver.
constexpr double kLastHop = 0.0001;

wire::ResultT result_with(wire::Outcome outcome, std::string error = "") {
  wire::ResultT result;
  result.outcome = outcome;
  result.error = std::move(error);
  return result;
}

wire::PresenceT presence_of(const FakeCluster::Worker& worker, Time now) {
  wire::PresenceT presence;
  presence.id = presence.name = presence.host = worker.id;
  presence.protocol = kProtocol;
  presence.classes = {"cpu"};
  presence.capabilities = {capability::kRollout, capability::kEvaluation, capability::kExec};
  presence.millicpus = presence.free_millicpus = worker.traits.slots * kWhole;
  presence.draining = worker.draining;
  for (const auto& run : worker.runs) {
    wire::ActivityT& activity =
        *presence.activities.emplace_back(std::make_unique<wire::ActivityT>());
    activity.job = "job";
    activity.kind = run->copy->publish.task->kind;
    activity.phase = "running";
    activity.seconds = seconds(now - run->since);
    activity.steps = worker.traits.flaw == Flaw::hangs ? 0 : 1;
    activity.still_seconds = worker.traits.flaw == Flaw::hangs ? activity.seconds : 0;
    presence.free_millicpus -= kWhole;
  }
  return presence;
}

}  // namespace

FakeCluster::FakeCluster(Timeline& timeline, std::uint64_t seed)
    : timeline_(timeline), random_(seed) {
  redeliver();
}

void FakeCluster::on_worker(Worker& worker, double delay, std::function<void()> work) {
  timeline_.after(delay, [&worker, work = std::move(work)] {
    if (!worker.alive) return;
    if (worker.frozen) return worker.after_thaw.push_back(work);
    work();
  });
}

void FakeCluster::to_broker(const Worker& worker, std::function<void()> work) {
  timeline_.after(worker.traits.round_trip / 2, [this, work = std::move(work)] {
    if (is_up()) work();
  });
}

FakeCluster::Worker& FakeCluster::join(Traits traits) {
  Worker& worker = workers_.emplace_back(Worker{"w" + std::to_string(workers_.size()), traits});
  beat(worker);
  return worker;
}

void FakeCluster::lose_runs(Worker& worker) {
  for (const auto& run : worker.runs) {
    run->hidden = true;
    losses_.insert(run->copy->publish.task->id);
  }
}

void FakeCluster::kill(Worker& worker) {
  lose_runs(worker);
  worker.runs.clear();
  worker.alive = false;
}

void FakeCluster::freeze(Worker& worker, double duration) {
  if (std::exchange(worker.frozen, true)) return;
  lose_runs(worker);
  timeline_.after(duration, [this, &worker] {
    worker.frozen = false;
    for (auto& work : std::exchange(worker.after_thaw, {})) on_worker(worker, 0, std::move(work));
    on_worker(worker, 0, [this, &worker] { pull_afresh(worker); });
  });
}

void FakeCluster::drain(Worker& worker, bool hand_back) {
  on_worker(worker, 0, [this, &worker, hand_back] {
    worker.draining = true;
    worker.served.clear();
    pull_afresh(worker);
    if (hand_back) {
      for (const auto& run : std::exchange(worker.runs, {})) {
        answer(worker, run->copy, result_with(wire::Outcome::handed_back));
      }
    }
    leave_if_drained(worker);
  });
}

void FakeCluster::leave_if_drained(Worker& worker) {
  if (!worker.draining || !worker.runs.empty()) return;
  on_worker(worker, 2 * worker.traits.round_trip, [this, &worker] {
    worker.alive = false;
    if (is_up()) roster_.erase(worker.id);
  });
}

void FakeCluster::stop_broker(double duration, bool emptied) {
  back_at_ = std::max(back_at_, timeline_.now() + from_seconds(duration));
  ++dials_;
  pulls_.clear();
  if (emptied) open(receive_);
  was_emptied_ |= emptied;
  for (Worker& worker : workers_) {
    for (const auto& run : worker.runs) run->hidden = true;
  }
}

void FakeCluster::open(std::function<void(const Event&)> receive) {
  receive_ = std::move(receive);
  ++generation_;
  was_emptied_ = false;
  queues_.clear();
  pulls_.clear();
  stored_results_ = 0;
  for (Worker& worker : workers_) {
    worker.runs.clear();
    worker.served.clear();
    worker.kept.clear();
    leave_if_drained(worker);
  }
}

void FakeCluster::list(const action::ListQueue& listing) {
  queues_[listing.queue].listing = listing;
  for (Worker& worker : workers_) announce(worker);
}

void FakeCluster::close(const action::CloseQueue& closing) {
  queues_.erase(closing.queue);
  for (Worker& worker : workers_) {
    worker.runs.remove_if(
        [&](const auto& run) { return run->copy->publish.queue == closing.queue; });
    if (worker.served.contains(closing.queue)) worker.kept.clear();
    announce(worker);
    leave_if_drained(worker);
  }
}

int FakeCluster::queues_with(std::int64_t task) const {
  const auto is_copy = [&](const SharedCopy& copy) { return copy->publish.task->id == task; };
  return static_cast<int>(std::ranges::count_if(queues_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.waiting, is_copy) ||
           std::ranges::any_of(entry.second.held, is_copy);
  }));
}

void FakeCluster::announce(Worker& worker) {
  std::set<std::string> served;
  for (const auto& [name, queue] : queues_) {
    const action::ListQueue& listing = queue.listing;
    if (holds(listing.barred, worker.id)) continue;
    if (!listing.invited || holds(*listing.invited, worker.id)) served.insert(name);
  }
  const double delay = happens(mishaps.late_listing) ? random_.uniform(0, 5) : 0;
  on_worker(worker, worker.traits.round_trip / 2 + delay,
            [this, &worker, served, number = ++listings_, generation = generation_] {
              if (number < worker.listing_seen || generation != generation_) return;
              worker.listing_seen = number;
              if (worker.draining || served == worker.served) return;
              worker.served = served;
              pull_afresh(worker);
            });
}

void FakeCluster::publish(const action::Publish& publish) {
  if (happens(mishaps.lost_publish)) return;
  std::deque<SharedCopy>& waiting = queues_.at(publish.queue).waiting;
  waiting.push_back(std::make_shared<Copy>(Copy{publish, generation_}));
  const auto copies = std::ranges::count_if(waiting, [&](const SharedCopy& copy) {
    return copy->publish.task == publish.task && copy->deliveries == 0;
  });
  most_waiting_copies_ = std::max(most_waiting_copies_, static_cast<int>(copies));
  dispatch();
}

void FakeCluster::dispatch() {
  const Time now = timeline_.now();
  std::erase_if(pulls_, [&](const Pull& one) { return !one.worker->alive || one.expires < now; });
  for (auto& [name, queue] : queues_) {
    for (auto open = pulls_.begin(); open != pulls_.end() && !queue.waiting.empty();) {
      if (!open->queues.contains(name)) {
        ++open;
        continue;
      }
      const SharedCopy copy = queue.held.emplace_back(queue.waiting.front());
      queue.waiting.pop_front();
      copy->lease_end = now + timing_.lease;
      Worker& worker = *open->worker;
      const double delay = worker.traits.round_trip / 2;
      const bool again = ++copy->deliveries > 1;
      on_worker(worker, delay,
                [this, &worker, copy, again, round = open->round, due = now + from_seconds(delay)] {
                  if (round == worker.round) --worker.open_pulls;
                  take(worker, copy, again || timeline_.now() > due);
                  pull(worker);
                });
      open = pulls_.erase(open);
    }
  }
}

void FakeCluster::redeliver() {
  timeline_.after(seconds(timing_.heartbeat()), [this] { redeliver(); });
  if (!is_up()) return;
  for (auto& entry : queues_) {
    Queue& queue = entry.second;
    std::erase_if(queue.held, [&](const SharedCopy& copy) {
      if (copy->lease_end > timeline_.now()) return false;
      queue.waiting.push_front(copy);
      return true;
    });
  }
  dispatch();
}

std::optional<std::vector<event::QueueEmpty>> FakeCluster::inspect() const {
  if (was_emptied_) return std::nullopt;
  std::vector<event::QueueEmpty> empty;
  for (const auto& [name, queue] : queues_) {
    // JetStream counts a task that waits for its second delivery as held.
    if (!queue.waiting.empty() && queue.waiting.back()->deliveries == 0) continue;
    const bool idle = queue.waiting.empty() && queue.held.empty() && stored_results_ == 0;
    empty.push_back({name, timeline_.now(), idle});
  }
  return empty;
}

event::Fleet FakeCluster::fleet() {
  const Time now = timeline_.now();
  std::erase_if(roster_,
                [&](const auto& entry) { return entry.second.second < now - timing_.silence(); });
  event::Fleet fleet{.complete = now >= back_at_ + (dials_ > 1 ? 4 : 1) * timing_.heartbeat()};
  for (const auto& [id, heard] : roster_) fleet.members.push_back(heard.first);
  return fleet;
}

void FakeCluster::beat(Worker& worker) {
  on_worker(worker, seconds(timing_.heartbeat()), [this, &worker] { beat(worker); });
  if (!is_up()) return;
  if (std::exchange(worker.dial, dials_) != dials_) {
    pull_afresh(worker);
    announce(worker);
  }
  const Time now = timeline_.now();
  roster_[worker.id] = {presence_of(worker, now), now};
  for (const auto& run : worker.runs) run->copy->lease_end = now + timing_.lease;
  for (Pull& open : pulls_) {
    if (open.worker == &worker && open.round == worker.round) {
      open.expires = now + timing_.heartbeat();
    }
  }
}

void FakeCluster::pull(Worker& worker) {
  if (worker.served.empty()) return;
  for (; worker.open_pulls + std::ssize(worker.runs) < worker.traits.slots; ++worker.open_pulls) {
    to_broker(worker, [this, generation = generation_,
                       wanted = Pull{&worker, worker.served, worker.round}] {
      if (generation != generation_) return;
      pulls_.emplace_back(wanted).expires = timeline_.now() + timing_.heartbeat();
      dispatch();
    });
  }
}

void FakeCluster::pull_afresh(Worker& worker) {
  ++worker.round;
  worker.open_pulls = 0;
  pull(worker);
}

void FakeCluster::take(Worker& worker, const SharedCopy& copy, bool hidden) {
  if (copy->generation != generation_ || !queues_.contains(copy->publish.queue)) return;
  if (!worker.served.contains(copy->publish.queue) ||
      std::ssize(worker.runs) == worker.traits.slots) {
    return answer(worker, copy, result_with(wire::Outcome::handed_back));
  }
  const TaskOrder& task = *copy->publish.task;
  const std::optional<std::int64_t> turns = turns_to_rebuild(task, worker.kept);
  if (!turns) return answer(worker, copy, result_with(wire::Outcome::handed_back, kLaneIsNotHere));
  moves_ += turns > 0 && !worker.kept.contains(verified<wire::Rollout>(task.payload).first_env());
  const auto run =
      worker.runs.emplace_back(std::make_shared<Run>(Run{copy, timeline_.now(), hidden}));
  const std::string& queue = copy->publish.queue;
  worker.rollouts += queue == "rollouts" || (queue.starts_with("pinned") && task.id >= 0) ? 1 : 0;
  send_notice(worker, *run);
  int running = 0;
  for (const Worker& any : workers_) {
    for (const auto& one : any.runs) {
      running += !one->hidden && one->copy->publish.task->kind == capability::kRollout ? 1 : 0;
    }
  }
  most_running_ = std::max(most_running_, running);
  if (task.id == poison) return on_worker(worker, 0.001, [this, &worker] { kill(worker); });
  const double work = worker.traits.flaw == Flaw::fails ? 0 : length(task) * worker.traits.slowness;
  run->rebuild_seconds = static_cast<double>(*turns) * work;
  on_worker(worker, run->rebuild_seconds + work, [this, &worker, run] { finish(worker, run); });
}

void FakeCluster::send_notice(const Worker& worker, Run& run) {
  const bool lost = happens(mishaps.lost_notice) || !is_up();
  const double delay = happens(mishaps.late_notice) ? random_.uniform(0, 2) : 0;
  run.hidden |= lost || delay > 0;
  if (lost) return;
  timeline_.after(worker.traits.round_trip / 2 + kLastHop + delay,
                  [this, &worker, copy = run.copy] {
                    if (!is_up() || copy->generation != generation_) return;
                    wire::StartedT started;
                    started.task = copy->publish.task->id;
                    started.attempt = copy->publish.attempt;
                    started.worker = started.worker_name = worker.id;
                    receive_(started);
                  });
}

void FakeCluster::finish(Worker& worker, const std::shared_ptr<Run>& run) {
  if (!holds(worker.runs, run)) return;
  const Flaw flaw = worker.traits.flaw;
  if (flaw == Flaw::hangs) {
    return on_worker(worker, 1, [this, &worker, run] { finish(worker, run); });
  }
  const TaskOrder& task = *run->copy->publish.task;
  wire::ResultT result;
  if (flaw == Flaw::fails) {
    result = result_with(wire::Outcome::failed, "no such library");
  } else if (flaw == Flaw::hands_back) {
    result = result_with(wire::Outcome::handed_back);
  } else {
    result.payload = flaw == Flaw::damages ? damaged_fragment(task, random_)
                                           : fake_fragment(task, worker.kept, run->rebuild_seconds);
  }
  // The driver ignores this; the simulation tells by it which results are of no use.
  if (flaw == Flaw::damages) result.error = "damaged";
  worker.has_failed |= flaw == Flaw::fails || flaw == Flaw::damages;
  result.run_seconds = seconds(timeline_.now() - run->since);
  worker.runs.remove(run);
  answer(worker, run->copy, std::move(result));
  pull(worker);
  leave_if_drained(worker);
}

void FakeCluster::answer(Worker& worker, const SharedCopy& copy, wire::ResultT result) {
  result.task = copy->publish.task->id;
  result.attempt = copy->publish.attempt;
  result.worker = result.worker_name = worker.id;
  result.round_trip_seconds = worker.traits.round_trip;
  timeline_.after(worker.traits.round_trip / 2, [this, &worker, copy, result = std::move(result)] {
    if (is_up()) return store(copy, result);
    on_worker(worker, seconds(timing_.heartbeat()),
              [this, &worker, copy, result] { answer(worker, copy, result); });
  });
}

void FakeCluster::store(const SharedCopy& copy, const wire::ResultT& result) {
  if (copy->generation != generation_) return;
  const auto stored = std::make_shared<const Event>(result);
  forward(generation_, stored, kLastHop);
  if (happens(mishaps.repeated_result)) forward(generation_, stored, random_.uniform(0, 10));
  if (happens(mishaps.lost_acknowledgement) || !queues_.contains(copy->publish.queue)) return;
  Queue& queue = queues_.at(copy->publish.queue);
  std::erase(queue.held, copy);
  std::erase(queue.waiting, copy);
}

void FakeCluster::forward(int generation, const std::shared_ptr<const Event>& result,
                          double delay) {
  ++stored_results_;
  timeline_.after(delay, [this, generation, result] {
    if (generation != generation_) return;
    --stored_results_;
    if (!is_up()) return forward(generation, result, seconds(timing_.heartbeat()));
    receive_(*result);
  });
}

}  // namespace rollq
