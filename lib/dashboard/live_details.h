// Follows a running job for the dashboard.
#pragma once

#include "lib/broker/job_events.h"
#include "lib/broker/job_store.h"
#include "lib/command/history.h"
#include "lib/core/error.h"
#include "lib/dashboard/job_details.h"

namespace rollq {

/// JobDetails from a broker, kept up to date by reading only what is new.
/// One thread uses it at a time.
class LiveDetails {
 public:
  LiveDetails(Broker& broker, wire::JobT job);

  /// False if there is more to read when `deadline` comes. Throws UnavailableError.
  bool catch_up(Time deadline);

  const JobDetails& details() const { return details_; }

  /// Goes up whenever the details change.
  std::int64_t version() const { return version_; }

 private:
  bool read_next();
  void take(const wire::JobEventsT& events);
  void take(const wire::ReportT& report);
  void take_journal(std::string_view lines);
  void refuse(const InputError& error);

  Broker& broker_;
  wire::JobT job_;
  EventReader events_;
  std::optional<History> history_;
  bool has_begun_ = false;
  /// The epoch of the last event.
  std::int64_t epoch_ = 0;
  std::int64_t version_ = 0;
  JobDetails details_;
};

}  // namespace rollq
