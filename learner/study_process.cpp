#include "learner/study_process.h"

#include "lib/core/signals.h"
#include "producer/studies/study_job.h"
#include "producer/studies/study_runner.h"

namespace rollq {

void run_study_process(const Profile& profile, const Assignment& assignment) {
  SignalWatch signals({SIGINT, SIGTERM, SIGHUP});
  start_log(assignment.job);
  Bell bell;
  const SignalWatch::Listener listener(signals, [&](int) { bell.ring(); });
  Broker broker(profile, Party::learner, Timing::from_environment(), assignment.job);
  Roster roster(broker);
  BrokerWatch watch(broker);
  const auto pause = [&] { bell.wait_for(broker.timing().heartbeat() / 2); };
  // Tries for ever: the learner ends a job's process that has taken too long to stop.
  const auto insist = [&](const std::function<void()>& work) {
    while (!watch.attempt(work)) pause();
  };

  std::optional<JobEntry> entry;
  broker.control().wait_until_up(broker.timing().heartbeat());
  broker.bulk().wait_until_up(broker.timing().heartbeat());
  insist([&] { entry = read_job(broker, assignment.job); });
  if (!entry || entry->status.epoch != assignment.epoch) return;
  Study study(settings_of_study(entry->job));
  StudyRunner runner({broker, roster, study, nullptr, [&] { bell.ring(); }}, std::move(*entry));
  try {
    for (; signals.stop_requests() == 0; pause()) {
      if (!watch.attempt([&] { runner.turn(); }) || !runner.is_over()) continue;
      return insist([&] { runner.conclude(); });
    }
    runner.log("its learner is stopping, and leaves the study to another");
    insist([&] { runner.leave(); });
  } catch (const StudyLost& lost) {
    say("stopping: {}", lost.what());
  } catch (const std::exception& error) {
    runner.log(fmt::format("failed: {}", error.what()));
    insist([&] { runner.fail(error.what()); });
  }
}

}  // namespace rollq
