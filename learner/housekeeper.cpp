#include "learner/housekeeper.h"

#include "lib/command/shipping.h"
#include "lib/core/error.h"

namespace rollq {
namespace {

constexpr int kSweepsInKeep = 10;

}  // namespace

Housekeeper::Housekeeper(Broker& broker, Duration keep)
    : broker_(broker),
      keep_(keep),
      leftovers_(broker),
      next_sweep_(Clock::now() + keep / kSweepsInKeep),
      trouble_(broker.timing().reminder()),
      turns_(broker.timing().heartbeat() / 2, [this] { turn(); }) {}

void Housekeeper::remove(const JobEntry& entry) {
  posted_.post([this, id = entry.job.id, submission = entry.submission] {
    // By its turn, someone may have removed it and used its id again.
    const std::optional<JobEntry> now = read_job(broker_, id);
    if (now && now->submission == submission) remove_job(broker_, id);
  });
}

void Housekeeper::migrate(const wire::JobT& job) {
  posted_.post([this, job] { migrate_command(broker_, stored_command(job)); });
}

void Housekeeper::turn() {
  try {
    while (!is_stopping_ && (chore_ || (chore_ = posted_.take(Clock::now())))) {
      (*chore_)();
      chore_.reset();
    }
    if (!is_stopping_) sweep_leftovers();
  } catch (const UnavailableError&) {
    // The learner's own thread says why the broker is away.
    return;
  } catch (const Error& error) {
    trouble_.say(fmt::format("cannot tidy the broker: {}", error.what()));
    chore_.reset();
  }
}

void Housekeeper::sweep_leftovers() {
  if (Clock::now() < next_sweep_) return;
  const Duration quiet = std::max(keep_, shortest_quiet(broker_.timing()));
  next_sweep_ = Clock::now() + quiet / kSweepsInKeep;
  try {
    for (const std::string& id : leftovers_.sweep(quiet)) {
      say("removed what was left of {}, which has no job", id);
    }
  } catch (const InputError& refusal) {
    say("cannot look for files that belong to no job: {}", refusal.what());
    next_sweep_ += quiet;
  }
}

}  // namespace rollq
