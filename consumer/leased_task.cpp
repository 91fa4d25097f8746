#include "consumer/leased_task.h"

#include "lib/broker/blobs.h"
#include "lib/broker/queues.h"
#include "lib/broker/results.h"
#include "lib/core/memory.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestTaskError = 2000;

/// Ends a slow transfer for a copy that nobody waits for, since others may need the link.
class Withdrawn : public UnavailableError {
 public:
  Withdrawn() : UnavailableError("another copy of the task has been answered") {}
};

}  // namespace

LeasedTask::LeasedTask(Broker& broker, const Message& delivery, std::string queue,
                       wire::ResultT signature, const Handlers& handlers)
    : Lease(broker, delivery, std::move(queue)),
      task_(decode<wire::TaskT>(delivery.data)),
      signature_(std::move(signature)) {
  if (!is_word(task_.job) || !is_word(task_.results) || !is_word(task_.kind)) {
    throw FormatError("damaged task: its job, kind and results must each be one word");
  }
  signature_.task = task_.id;
  signature_.attempt = task_.attempt;
  if (const auto known = handlers.find(task_.kind); known != handlers.end())
    handler_ = known->second;
}

void LeasedTask::perform(const std::function<void()>& computed) {
  wire::ResultT result = run();
  // The next task can start while this one's result travels.
  computed();
  answer(std::move(result));
}

void LeasedTask::hear_of_withdrawals(const std::set<std::string>& copies) {
  if (copies.empty() || !copies.contains(name_of_copy(task_.results, task_.id, task_.attempt)))
    return;
  is_withdrawn_ = true;
}

wire::ResultT LeasedTask::run() {
  if (is_withdrawn_) return handed_back(Withdrawn().what());
  if (!slot_) return handed_back("the worker could not take it when it came");
  wire::StartedT started;
  started.task = task_.id;
  started.attempt = task_.attempt;
  started.worker = signature_.worker;
  started.worker_name = signature_.worker_name;
  send_started(broker_, task_.results, std::move(started));

  wire::ResultT result = signature_;
  const Time start = Clock::now();
  try {
    if (handler_ == nullptr)
      throw Error(fmt::format("no handler for tasks of kind {}", task_.kind));
    if (task_.payload_blob) task_.payload = fetch(*task_.payload_blob);
    result.payload = handler_->run(task_, *this);
  } catch (const MissingBlob& error) {
    result = handed_back(error.what());
    result.missing_blob = error.hash();
  } catch (const UnavailableError& error) {
    result = handed_back(error.what());
  } catch (const std::exception& error) {
    result.outcome = wire::Outcome::failed;
    result.error = shortened(explain(error,
                                     "one task's environments, model and samples; raise "
                                     "rollout.lanes, or lower rollout.steps"),
                             kLongestTaskError);
    say("a {} of {} failed: {}", task_.kind, task_.job, result.error);
  }
  result.run_seconds = seconds_since(start) - fetch_seconds_;
  return result;
}

void LeasedTask::answer(wire::ResultT result) {
  phase_ = Phase::sending;
  if (!send(encode(std::move(result)))) send(encode(handed_back(Withdrawn().what())));
}

/// Results that shared a thin link would all come late, so they take turns.
void LeasedTask::wait_for_uplink() {
  while (broker_.bulk().sending().is_congested(Clock::now()) && stop_ == Stop::no) {
    if (is_withdrawn_) throw Withdrawn();
    ++parts_;
    stopped_.wait_for(broker_.timing().heartbeat() / 50);
  }
}

bool LeasedTask::send(Bytes result) {
  Reminder trouble(broker_.timing().reminder());
  const bool is_large = result.size() > Flow::kMinWindow;
  std::optional<ResultSender> sender;
  while (stop_ != Stop::drop) {
    try {
      if (!sender && is_large) wait_for_uplink();
      if (!sender) sender.emplace(broker_, task_.results, std::exchange(result, {}));
      sender->send([&] {
        ++parts_;
        if (is_large && sender->is_slow() && (is_withdrawn_ || stop_ == Stop::drop)) {
          throw Withdrawn();
        }
      });
      answer_broker(Acknowledgement::done);
      break;
    } catch (const Withdrawn&) {
      return false;
    } catch (const Error& error) {
      trouble.say(
          fmt::format("waiting: a result of {} cannot be sent: {}", task_.job, error.what()));
      // Unacknowledged, the task goes to another worker when its lease ends.
      if (stop_ != Stop::no) break;
      const bool is_refused = dynamic_cast<const BrokerRefused*>(&error) != nullptr;
      stopped_.wait_for(broker_.timing().heartbeat() / (is_refused ? 1 : 4));
    }
  }
  return true;
}

wire::ResultT LeasedTask::handed_back(const std::string& why) const {
  wire::ResultT result = signature_;
  result.outcome = wire::Outcome::handed_back;
  result.error = why;
  return result;
}

wire::ActivityT LeasedTask::identity() const {
  wire::ActivityT activity;
  activity.job = task_.job;
  if (slot_) activity.job_name = slot_->queue->job_name;
  activity.kind = task_.kind;
  activity.steps_to_rebuild = steps_to_rebuild_;
  return activity;
}

const wire::RequirementsT& LeasedTask::requirements() const {
  return *slot_.value().queue->requirements;
}

int LeasedTask::gpu() const { return slot_.value().gpu; }

Bytes LeasedTask::fetch(const wire::BlobRefT& blob) {
  const Time start = Clock::now();
  phase_ = Phase::fetching;
  Bytes content = BlobStore::of_inputs(broker_, task_.job, task_.epoch).get(blob, [&] {
    ++parts_;
    throw_if_stopped();
    if (is_withdrawn_ && Clock::now() - start > broker_.timing().heartbeat()) throw Withdrawn();
  });
  phase_ = Phase::running;
  fetch_seconds_ += seconds_since(start);
  return content;
}

void LeasedTask::pause(bool is_sign) {
  parts_ += is_sign ? 1 : 0;
  throw_if_stopped();
}

void LeasedTask::rebuilt(std::int64_t steps, std::int64_t total) {
  phase_ = Phase::rebuilding;
  steps_to_rebuild_ = total;
  steps_ = steps;
  throw_if_stopped();
}

void LeasedTask::progress() {
  phase_.store(Phase::running, std::memory_order_relaxed);
  // This thread is the only writer, so no locked instruction is needed.
  steps_.store(steps_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  throw_if_stopped();
}

}  // namespace rollq
