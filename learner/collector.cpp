#include "learner/collector.h"

#include <numeric>

#include "learner/job_policies.h"
#include "lib/core/wire.h"
#include "lib/env/registry.h"
#include "lib/job/policies.h"
#include "lib/job/seat_model.h"
#include "lib/rollout/inference_batch.h"
#include "lib/rollout/policy_mapping.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

const std::string kCollectedEpisodes = "episodes";

JobSettings with_window(JobSettings settings) {
  settings.rollout.lag = kCollectionWindow - 1;
  return settings;
}

}  // namespace

Collector::Collector(Broker& broker, JobInbox& inbox, Reporter& reporter, JobSettings settings,
                     Collection collection, const wire::JobStatusT& claimed)
    : inbox_(inbox),
      reporter_(reporter),
      timing_(broker.timing()),
      settings_(with_window(std::move(settings))),
      collection_(std::move(collection)),
      policies_(policies_saved_in(collection_.policies, settings_)),
      sampling_(broker, inbox, reporter, settings_,
                {claimed.job, settings_.name, claimed.epoch, settings_.priority},
                RolloutUse::collection),
      tasks_((collection_.episodes + settings_.rollout.envs - 1) / settings_.rollout.envs),
      done_(claimed.updates),
      ordered_(done_),
      steps_(claimed.steps),
      earlier_seconds_(claimed.seconds) {
  for (const auto& metric : claimed.metrics) {
    if (metric->name == kCollectedEpisodes) episodes_ = metric->value;
  }
  returns_ = claimed.return_mean.value_or(0) * episodes_;
}

Ending Collector::run() {
  reporter_.begin_at(done_);
  std::variant<EnvSpec, Ending> described;
  if (is_hosted(settings_.env)) {
    described = sampling_.describe();
  } else {
    described = env_spec(settings_.env);
  }
  if (const auto* ending = std::get_if<Ending>(&described)) return *ending;
  expect_rows(std::get<EnvSpec>(described));
  for (int i = 0; i < kCollectionWindow; ++i) order_next();
  while (done_ < tasks_) {
    const std::optional<JobSignal> signal = inbox_.take(Clock::now() + timing_.heartbeat() / 4);
    if (signal && std::holds_alternative<Ending>(*signal)) return std::get<Ending>(*signal);
    if (signal) {
      count(std::get<Batch>(*signal));
      order_next();
    }
    report();
  }
  return {Ending::Kind::done, "updates"};
}

void Collector::expect_rows(const EnvSpec& spec) {
  const PolicyMapping mapping(collection_request(settings_, collection_, 0).policy_mapping.get(),
                              spec);
  mapping.require_recordable(spec);
  std::vector<RowForm> forms;
  for (std::size_t index = 0; index < mapping.players().size(); ++index) {
    const wire::PlayerT& player = mapping.players()[index];
    if (player.blob < 0) continue;
    const ModelSpec model = decode_policy(policies_[player.blob]->content).model;
    for (std::size_t seat = 0; seat < spec.seats.size(); ++seat) {
      if (mapping.may_play(index, seat)) require_fit(model, spec.seats[seat], spec.id);
    }
    if (!player.trains) continue;
    const std::optional<std::size_t> seat = mapping.seat_of(player.policy);
    if (!seat) {
      throw InputError(fmt::format("the policy '{}' plays no agent of {}", player.policy, spec.id));
    }
    forms.push_back({spec.seats[*seat], memory_form_of(model)});
  }
  sampling_.expect_rows(std::move(forms));
}

void Collector::order_next() {
  if (ordered_ >= tasks_) return;
  const std::int64_t task = ordered_++;
  sampling_.order_batch(std::make_shared<const BatchOrder>(
      BatchOrder{.batch = task,
                 .policies = policies_,
                 .requests = {encode(collection_request(settings_, collection_, task))}}));
}

void Collector::count(const Batch& batch) {
  const std::vector<double>& returns = batch.episodes.returns;
  ++done_;
  steps_ += batch.steps;
  episodes_ += static_cast<double>(returns.size());
  returns_ = std::accumulate(returns.begin(), returns.end(), returns_);
}

void Collector::report() {
  const DriverStatus driver = sampling_.status();
  reporter_.change([&](wire::JobStatusT& status) {
    status.updates = done_;
    status.steps = steps_;
    status.seconds = earlier_seconds_ + seconds_since(start_);
    status.steps_per_second = static_cast<double>(steps_) / status.seconds;
    if (episodes_ > 0) status.return_mean = returns_ / episodes_;
    status.metrics.clear();
    wire::NamedNumberT& metric = *status.metrics.emplace_back(boxed(wire::NamedNumberT()));
    metric.name = kCollectedEpisodes;
    metric.value = episodes_;
    status.workers = driver.workers;
    status.waiting = driver.waiting;
    status.working = driver.working;
    status.blocked = driver.blocked;
    status.notes = driver.notes;
  });
}

}  // namespace rollq
