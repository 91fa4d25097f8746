#include "consumer/lease.h"

#include "lib/core/text.h"

namespace rollq {

void Lease::stop(bool wanted) {
  stop_ = wanted ? Stop::hand_back : Stop::drop;
  stopped_.ring();
}

wire::ActivityT Lease::describe(Time now) {
  constexpr std::array kPhases = {"fetching", "rebuilding", "running", "sending", "checking"};
  const std::int64_t signs = steps_ + parts_;
  if (std::exchange(last_signs_, signs) != signs) still_.restart(now);
  wire::ActivityT activity = identity();
  activity.job_name = shortened(activity.job_name, 100);
  activity.phase = is_refused_ ? "refused" : kPhases.at(static_cast<std::size_t>(phase_.load()));
  activity.seconds = seconds(held_.elapsed(now));
  activity.steps = steps_;
  activity.still_seconds = seconds(still_.elapsed(now));
  return activity;
}

void Lease::throw_if_stopped() const {
  if (stop_.load(std::memory_order_relaxed) != Stop::no) {
    throw UnavailableError("the worker is stopping");
  }
}

}  // namespace rollq
