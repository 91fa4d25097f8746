#include "producer/drivers/driver_runner.h"

namespace rollq {
namespace {

constexpr auto kTickPeriod = std::chrono::milliseconds(10);

}  // namespace

DriverRunner::DriverRunner(Broker& broker, Driver& driver, QueueOwner owner, Listeners listeners)
    : broker_(broker),
      driver_(driver),
      owner_(std::move(owner)),
      listeners_(std::move(listeners)),
      roster_(broker),
      results_(broker, {.started = [this](wire::StartedT started) { receive(std::move(started)); },
                        .result = [this](wire::ResultT result) { receive(std::move(result)); },
                        .damaged = [this](const std::string& why) { refuse(why); }}),
      thread_([this] { run(); }) {}

DriverRunner::~DriverRunner() {
  stopping_ = true;
  call([](Time) { return Actions(); });
  thread_.join();
}

DriverStatus DriverRunner::status() {
  const std::lock_guard lock(status_mutex_);
  return status_;
}

void DriverRunner::receive(Event event) {
  // The time of arrival, and not of this thread's turn, is what times a worker.
  call([this, event = std::move(event), arrived = Clock::now()](Time) {
    if (const auto* result = std::get_if<wire::ResultT>(&event)) {
      last_result_ = arrived;
      if (outlet_ && !result->missing_blob.empty()) outlet_->forget_blob(result->missing_blob);
    }
    return driver_.on(event, arrived);
  });
}

void DriverRunner::refuse(const std::string& why) {
  call([this, why](Time) {
    if (std::exchange(last_refusal_, why) == why) return Actions();
    return Actions{action::Say{fmt::format("refused a message: {}", why)}};
  });
}

void DriverRunner::run() {
  try {
    use_broker(Clock::now());
    while (!stopping_) turn();
  } catch (const std::exception& error) {
    listeners_.fail(error.what());
  }
  try {
    if (outlet_) outlet_->close();
  } catch (const Error& error) {
    say("the job's queues were left for a learner to remove: {}", error.what());
  }
}

void DriverRunner::turn() {
  for (const Call& work : inbox_.take_all(ticked_ + kTickPeriod)) take(work(Clock::now()));
  const Time now = Clock::now();
  if (now - ticked_ >= kTickPeriod) {
    ticked_ = now;
    if (broker_problem_.empty()) tell(event::Tick{});
  }
  if (now - looked_ >= broker_.timing().heartbeat() / 4) look_around(now);
  if (now >= retry_at_ && !stopping_) use_broker(now);
}

void DriverRunner::tell(const Event& event) { take(driver_.on(event, Clock::now())); }

void DriverRunner::take(Actions actions) {
  for (Action& action : actions) {
    if (const auto* said = std::get_if<action::Say>(&action)) {
      listeners_.say(said->line);
    } else if (const auto* failed = std::get_if<action::Fail>(&action)) {
      listeners_.fail(failed->error);
    } else if (const auto* copy = std::get_if<action::Withdraw>(&action)) {
      if (outlet_)
        withdraw_copy(broker_, name_of_copy(outlet_->token(), copy->task, copy->attempt));
    } else {
      outbox_.push_back(std::move(action));
    }
  }
}

void DriverRunner::use_broker(Time now) {
  const Timing& timing = broker_.timing();
  try {
    broker_.require_ready();
    const std::uint64_t dial = broker_.control().dials() + broker_.bulk().dials();
    const bool quiet = now - last_result_ > timing.heartbeat();
    const Duration period = quiet ? timing.heartbeat() : timing.lease;
    if (outlet_ && (dial != inspected_on_dial_ || now - inspected_ > period)) inspect_outlet();
    if (!outlet_) open_outlet();
    inspected_on_dial_ = dial;
    flush();
    outlet_->remove_unused_blobs();
    broker_problem_.clear();
  } catch (const UnavailableError& error) {
    broker_.doubt();
    broker_problem_ = error.what();
    retry_at_ = Clock::now() + timing.heartbeat() / 4;
    inspected_on_dial_ = 0;
  }
}

void DriverRunner::open_outlet() {
  auto outlet = std::make_unique<TaskOutlet>(broker_, owner_, ++generations_);
  results_.open(outlet->token());
  outlet_ = std::move(outlet);
  inspected_ = Clock::now();
  outbox_.clear();
  tell(event::BrokerEmpty{});
}

void DriverRunner::inspect_outlet() {
  // Tasks that are still here would seem to have vanished.
  const bool all_published = outbox_.empty();
  const auto empty_queues = outlet_->inspect();
  inspected_ = Clock::now();
  if (!empty_queues) {
    outlet_->close();
    outlet_.reset();
    listeners_.say("the broker has lost the job's queues; making them again");
  } else if (all_published) {
    // Behind the results that came meanwhile.
    for (const event::QueueEmpty& empty : *empty_queues) receive(empty);
  }
}

void DriverRunner::flush() {
  for (; !outbox_.empty(); outbox_.pop_front()) {
    if (const auto* listing = std::get_if<action::ListQueue>(&outbox_.front())) {
      list(*listing);
      continue;
    }
    if (const auto* closing = std::get_if<action::CloseQueue>(&outbox_.front())) {
      outlet_->close(*closing);
      continue;
    }
    const auto& task = std::get<action::Publish>(outbox_.front());
    const auto* next = outbox_.size() > 1 ? std::get_if<action::Publish>(&outbox_[1]) : nullptr;
    outlet_->publish(task, next == nullptr || next->queue != task.queue, copies_to_carry_);
  }
}

void DriverRunner::list(const action::ListQueue& listing) {
  try {
    outlet_->list(listing);
  } catch (const TooManyQueues& error) {
    // The job can do without a queue that is for some of its workers only.
    if (!listing.invited) throw;
    receive(event::QueueRefused{listing.queue, error.what()});
  }
}

void DriverRunner::look_around(Time now) {
  looked_ = now;
  results_.keep_pulling();
  tell(event::Fleet{roster_.members(), broker_problem_.empty() && roster_.is_complete()});
  DriverStatus status = driver_.status(now);
  // Enough to reach every worker, though each may take as many in a row as it has room for.
  copies_to_carry_ = status.workers > 1 ? std::max(status.workers, status.slots) : 1;
  if (outlet_ && outlet_->most_running() < status.slots) {
    status.notes.push_back(fmt::format(
        "the workers have room for {} tasks, and the broker's max_ack_pending lets only {} run",
        status.slots, outlet_->most_running()));
  }
  if (!broker_problem_.empty()) {
    status.waiting = broker_problem_;
    status.blocked = true;
  }
  const std::lock_guard lock(status_mutex_);
  status_ = std::move(status);
}

}  // namespace rollq
