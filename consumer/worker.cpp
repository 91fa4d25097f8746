#include "consumer/worker.h"

#include "consumer/commands/leased_command.h"
#include "consumer/leased_task.h"
#include "lib/broker/queues.h"
#include "lib/command/command_queues.h"
#include "lib/core/allocator.h"
#include "lib/core/error.h"
#include "lib/core/overloaded.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxActivities = 64;
constexpr std::size_t kMaxWithdrawals = 4096;
constexpr std::size_t kLongestCopyName = 200;

}  // namespace

Worker::Worker(Broker& broker, wire::PresenceT self, const std::string& exec, Handlers handlers,
               CommandHost& commands)
    : broker_(broker),
      handlers_(std::move(handlers)),
      commands_(commands),
      self_(std::move(self)),
      scheduler_(self_, broker.timing()),
      deliveries_subject_(broker.control().new_inbox()),
      description_(self_),
      directory_(
          broker,
          {.changed = [this] { inbox_.post(QueuesChanged{}); },
           .has_work = [this](const auto& queue) { inbox_.post(WorkNotice{queue}); },
           .has_no_work = [this](const auto& queue) { inbox_.post(WorkNotice{queue, false}); }}),
      exec_(broker, exec, [this] { inbox_.post(QueuesChanged{}); }),
      heartbeat_(broker,
                 [this] {
                   const std::lock_guard lock(description_mutex_);
                   return description_;
                 }),
      deliveries_(
          broker.control().subscribe(deliveries_subject_ + ".*",
                                     [this](Message message) { inbox_.post(std::move(message)); })),
      work_notices_(broker.control().subscribe(broker.names().work_notice("*"),
                                               [this](const Message& message) {
                                                 inbox_.post(
                                                     WorkNotice{last_token(message.subject)});
                                               })),
      withdrawals_(broker.control().subscribe(
          broker.names().withdrawal_notice(),
          [this](const Message& message) {
            inbox_.post(Withdrawal{std::string(text_of(message.data).substr(0, kLongestCopyName))});
          })),
      stop_notices_(
          broker.control().subscribe(broker.names().stop_notice(self_.id),
                                     [this](const Message&) { inbox_.post(StopNotice{}); })),
      drain_notices_(broker.control().subscribe(broker.names().drain_notice(self_.id),
                                                [this](const Message&) { drain(); })) {}

void Worker::run() {
  while (!self_.draining || !held_.empty()) {
    const Time now = Clock::now();
    if (give_up_at_ && now >= *give_up_at_) break;
    const Duration heartbeat = broker_.timing().heartbeat();
    const Time deadline = scheduler_.next_deadline(now);
    // A pull that is overdue stays open until the link has caught up.
    const Time wake =
        deadline > now ? std::min(deadline, now + heartbeat / 2) : now + heartbeat / 100;
    for (Event& event : inbox_.take_all(wake)) handle(event);
    if (exec_.update(self_.capabilities)) update_queues();
    send_pulls();
    keep_house();
  }
  for (const Shared& task : held_) task->abandon();
}

void Worker::handle(Event& event) {
  std::visit(Overloaded{
                 [&](const Message& message) { on_delivery(message); },
                 [&](const WorkNotice& notice) {
                   notice.has_work ? scheduler_.hear_of_work(notice.queue)
                                   : scheduler_.hear_of_no_work(notice.queue);
                 },
                 [&](QueuesChanged) { update_queues(); },
                 [&](StopNotice) {
                   for (const Shared& task : held_) task->hear_of_stop();
                 },
                 [&](Withdrawal& withdrawal) { withdraw(std::move(withdrawal.copy)); },
                 [&](const Computed& computed) {
                   if (const auto& slot = computed.task->slot()) {
                     scheduler_.release(slot->id, Clock::now());
                   }
                   if (computed.task->makes_way())
                     scheduler_.make_way(computed.task->queue(), Clock::now());
                   ++sending_;
                 },
                 [&](const Answered& answered) {
                   held_.remove(answered.task);
                   --sending_;
                 },
                 [&](StopAsked) { begin_leaving(true); },
                 [&](DrainAsked) { begin_leaving(false); },
             },
             event);
}

void Worker::on_delivery(const Message& message) {
  const Time now = Clock::now();
  const std::optional<Receipt> receipt = parse_receipt(message.reply);
  if (!receipt) {
    // After any other status the pull ends at its deadline, so that it is not repeated at once.
    if (message.status == kPullExpired) {
      scheduler_.end_pull(std::strtoull(last_token(message.subject).c_str(), nullptr, 10), now);
    }
    return;
  }
  std::optional<Scheduler::Slot> slot = scheduler_.accept(receipt->consumer, receipt->waiting, now);
  try {
    const Shared task = hold(message, *receipt);
    if (slot) task->assign(*slot);
    start(task);
  } catch (const FormatError& error) {
    say("refused a message: {}", error.what());
    acknowledge(broker_.control(), message.reply, Acknowledgement::done);
    if (slot) scheduler_.release(slot->id, now);
  }
}

Worker::Shared Worker::hold(const Message& delivery, const Receipt& receipt) {
  if (receipt.stream == broker_.names().commands.name) {
    return std::make_shared<LeasedCommand>(broker_, delivery, receipt.consumer, self_, commands_);
  }
  wire::ResultT signature;
  signature.worker = self_.id;
  signature.worker_name = self_.name;
  signature.round_trip_seconds = heartbeat_.round_trip();
  return std::make_shared<LeasedTask>(broker_, delivery, receipt.consumer, signature, handlers_);
}

void Worker::start(const Shared& task) {
  if (const auto& slot = task->slot(); slot && jobs_.insert(slot->queue->job).second) {
    say("working for {} ({})", slot->queue->job, printable(slot->queue->job_name));
  }
  held_.push_back(task);
  task->hear_of_withdrawals(withdrawn_);
  if (give_up_at_) task->stop(true);
  threads_.start([this, task] {
    task->perform([&] { inbox_.post(Computed{task}); });
    inbox_.post(Answered{task});
  });
}

void Worker::withdraw(std::string copy) {
  if (withdrawn_.size() == kMaxWithdrawals) withdrawn_.clear();
  withdrawn_.insert(std::move(copy));
  for (const Shared& task : held_) task->hear_of_withdrawals(withdrawn_);
}

void Worker::update_queues() {
  const std::vector<wire::QueueT> listed = directory_.queues();
  scheduler_.set_queues(listed, self_, Clock::now());
  for (const Shared& task : held_) {
    if (std::ranges::count(listed, task->queue(), &wire::QueueT::name) == 0)
      task->hear_of_closing();
  }
  command_queues_.clear();
  std::set<std::string> inviting;
  for (const wire::QueueT& queue : listed) {
    if (holds_commands(queue)) command_queues_.insert(queue.name);
    if (holds(queue.invited, self_.id)) inviting.insert(results_token(queue.name));
  }
  for (const auto& [kind, handler] : handlers_) handler->keep_only(inviting);
  if (command_queues_.empty()) commands_.rest();
  std::erase_if(jobs_, [&](const std::string& job) {
    return std::ranges::count(listed, job, &wire::QueueT::job) == 0;
  });
  if (scheduler_.serves_any()) return;
  for (const auto& [kind, handler] : handlers_) handler->rest();
  return_freed_memory();
}

void Worker::begin_leaving(bool hand_back) {
  say("{}", hand_back ? "stopping: handing tasks back" : "draining: finishing its tasks");
  self_.draining = true;
  update_queues();
  if (!hand_back || give_up_at_) return;
  Duration allowed = broker_.timing().heartbeat();
  for (const Shared& task : held_) {
    task->stop(true);
    allowed = std::max(allowed, task->time_to_stop());
  }
  give_up_at_ = Clock::now() + allowed;
}

/// On a thin link a task may still be on its way, and one more pull would fetch a second.
void Worker::end_lost_pulls() {
  const Time now = Clock::now();
  const Time deadline = scheduler_.next_deadline(now);
  if (deadline <= now && broker_.control().has_caught_up_to(deadline)) {
    scheduler_.end_overdue_pulls(deadline);
  }
}

void Worker::send_pulls() {
  Connection& link = broker_.control();
  const std::uint64_t dial = link.is_up() ? link.dials() : 0;
  if (std::exchange(pulled_on_dial_, dial) != dial) {
    scheduler_.forget_pulls();
    renewed_ = {};
  }
  // On a slow uplink, more tasks would only pile their results up here.
  const bool backed_up = sending_ > static_cast<std::size_t>(self_.millicpus / kWhole);
  const Duration round_trip = from_seconds(heartbeat_.round_trip());
  end_lost_pulls();
  if (dial == 0 || backed_up) return;
  for (const Scheduler::Pull& wanted : scheduler_.plan(Clock::now(), round_trip)) {
    const Names& names = broker_.names();
    pull(link, command_queues_.contains(wanted.queue) ? names.commands : names.tasks, wanted.queue,
         1, wanted.expires, fmt::format("{}.{}", deliveries_subject_, wanted.id));
  }
}

void Worker::keep_house() {
  const Time now = Clock::now();
  if (now - renewed_ >= broker_.timing().renewal()) {
    for (const Shared& task : held_) task->renew();
    renewed_ = now;
  }
  if (now - described_ < broker_.timing().heartbeat() / 4) return;
  described_ = now;
  for (const auto& [kind, handler] : handlers_) handler->keep_jobs(jobs_);
  wire::PresenceT description = describe();
  const std::lock_guard lock(description_mutex_);
  description_ = std::move(description);
}

wire::PresenceT Worker::describe() {
  wire::PresenceT description = self_;
  Resources unused = scheduler_.unused();
  description.free_millicpus = unused.millicpus;
  description.free_milligpus = std::move(unused.milligpus);
  for (const Shared& task : held_) {
    if (description.activities.size() == kMaxActivities) break;
    description.activities.push_back(
        std::make_unique<wire::ActivityT>(task->describe(Clock::now())));
  }
  return description;
}

}  // namespace rollq
