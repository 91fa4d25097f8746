#include "learner/sampling.h"

namespace rollq {

Sampling::Sampling(Broker& broker, JobInbox& inbox, Reporter& reporter, const JobSettings& settings,
                   const QueueOwner& owner, RolloutUse use)
    : inbox_(inbox),
      reporter_(reporter),
      timing_(broker.timing()),
      samples_(settings.rollout.record.empty()
                   ? nullptr
                   : std::make_unique<SampleWriter>(broker, inbox, reporter, owner,
                                                    settings.rollout.record_backlog * 1e6)),
      driver_(owner.job, settings, timing_,
              {.batch =
                   [this](Batch batch) {
                     send_ahead(batch);
                     samples_ ? samples_->add(std::move(batch)) : inbox_.post(std::move(batch));
                   },
               .evaluation = [this](Evaluated done) { inbox_.post(std::move(done)); },
               .description = [this](EnvSpec spec) { inbox_.post(std::move(spec)); }},
              use),
      runner_(broker, driver_, owner,
              {.say = [this](const std::string& line) { reporter_.log(line); },
               .fail =
                   [this](const std::string& error) {
                     inbox_.post(Ending{Ending::Kind::failed, error});
                   }}) {}

std::variant<EnvSpec, Ending> Sampling::describe() {
  runner_.call([this](Time now) { return driver_.order_description(now); });
  while (true) {
    std::optional<JobSignal> signal = inbox_.take(Clock::now() + timing_.heartbeat() / 4);
    const DriverStatus driver = signal ? DriverStatus() : status();
    reporter_.change([&](wire::JobStatusT& status) {
      status.workers = driver.workers;
      status.waiting = driver.waiting;
      status.working = driver.working;
      status.blocked = driver.blocked;
      status.notes = driver.notes;
    });
    if (!signal) continue;
    if (auto* spec = std::get_if<EnvSpec>(&*signal)) return std::move(*spec);
    return std::get<Ending>(std::move(*signal));
  }
}

DriverStatus Sampling::status() {
  DriverStatus status = runner_.status();
  if (std::string problem = samples_ ? samples_->problem() : ""; !problem.empty()) {
    status.waiting = std::move(problem);
    status.blocked = true;
  }
  return status;
}

void Sampling::expect_rows(std::vector<RowForm> forms) {
  if (samples_) samples_->expect_rows(forms);
  runner_.call([this, forms = std::move(forms)](Time) {
    driver_.expect_rows(forms);
    forms_ = forms;
    return Actions();
  });
}

void Sampling::send_ahead(const Batch& batch) const {
  if (!batch.gradients.empty()) return;
  for (std::size_t policy = 0; policy < batch.rows.size(); ++policy) {
    const auto& prefetch = forms_.at(policy).prefetch;
    if (prefetch && !batch.rows[policy].empty()) prefetch(batch.rows[policy]);
  }
}

void Sampling::order_batch(const SamplingPlan::SharedOrder& batch) {
  runner_.call([this, batch](Time now) { return driver_.order_batch(*batch, now); });
}

void Sampling::order_evaluation(std::int64_t update, const PolicySet& policies) {
  runner_.call([this, update, policies](Time now) {
    return driver_.order_evaluation(update, policies, now);
  });
}

}  // namespace rollq
