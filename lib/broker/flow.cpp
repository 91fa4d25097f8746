#include "lib/broker/flow.h"

#include <fmt/format.h>

namespace rollq {
namespace {

/// The time that a smaller message takes says little about a link's rate.
constexpr std::size_t kMinTellingBytes = 2048;
/// The window grows by this many times what arrives, which outpaces TCP's own slow start.
constexpr std::size_t kGrowth = 3;
/// A run counts as one transfer if it keeps the link busy for this share of its time.
constexpr double kBusyShare = 0.8;

double in_megabytes(std::size_t bytes) { return static_cast<double>(bytes) / 1e6; }

std::string rate_in_megabits(std::size_t bytes, Duration time) {
  const double rate = 8 * in_megabytes(bytes) / seconds(time);
  return fmt::format("{:.{}f} Mbit/s", rate, rate < 10 ? 2 : 0);
}

}  // namespace

void Flow::restart(Duration round_trip) {
  const std::lock_guard lock(mutex_);
  round_trip_ = round_trip;
}

Flow::Mark Flow::mark(Time now) const {
  const std::lock_guard lock(mutex_);
  return {now, carried_};
}

void Flow::arrive(const Mark& mark, std::size_t bytes, Time now, bool were_ready) {
  const std::lock_guard lock(mutex_);
  const Duration taken = std::max(now - mark.time, Duration(1));
  round_trip_ = std::min(round_trip_, taken);
  carried_ += bytes;
  if (bytes < kMinTellingBytes) return;
  resize_window(mark, bytes, taken);
  if (!were_ready) return;
  if (mark.time - run_.end > timing_.heartbeat()) run_ = {mark.time, mark.time};
  run_.busy += now - std::max(mark.time, run_.end);
  run_.end = now;
  run_.bytes += bytes;
}

void Flow::resize_window(const Mark& mark, std::size_t bytes, Duration taken) {
  // By Little's law, a window of rate * target is answered after `target`.
  const Duration target = round_trip_ + timing_.queueing();
  const double rate = static_cast<double>(carried_ - mark.carried) / seconds(taken);
  const auto fitting =
      static_cast<std::size_t>(std::clamp<double>(rate * seconds(target), kMinWindow, kMaxWindow));
  // A transfer that had less to send than the window shows too low a rate, so only a long queue
  // shrinks it. The margin leaves room for a queue in the other direction.
  if (taken > target + timing_.queueing()) {
    window_ = std::min(window_, fitting);
  } else {
    window_ = std::max(window_, std::min(fitting, window_ + kGrowth * bytes));
  }
}

std::size_t Flow::window() const {
  const std::lock_guard lock(mutex_);
  return std::max(window_ / std::max<std::size_t>(transfers_.size(), 1), kMinWindow);
}

bool Flow::is_congested(Time now) const {
  const std::lock_guard lock(mutex_);
  return !transfers_.empty() && now - transfers_.front().start > timing_.heartbeat();
}

std::string Flow::progress(Time now) const {
  const std::lock_guard lock(mutex_);
  if (!transfers_.empty() && now - transfers_.front().start >= timing_.request()) {
    Count all{transfers_.front().start};
    for (const Count& count : transfers_) {
      all.size += count.size;
      all.kept += count.kept;
      all.done += count.done;
    }
    return fmt::format("{} {:.2f} of {:.2f} MB, at {}", verb_, in_megabytes(all.done),
                       in_megabytes(all.size),
                       rate_in_megabits(all.done - all.kept, now - all.start));
  }
  const Duration length = run_.end - run_.start;
  if (window_ == kMaxWindow || now - run_.end > timing_.request() || length < timing_.request() ||
      run_.busy < kBusyShare * length) {
    return "";
  }
  return fmt::format("{} {:.2f} MB so far, at {}", verb_, in_megabytes(run_.bytes),
                     rate_in_megabits(run_.bytes, length));
}

Flow::Transfer::Transfer(Flow& flow, std::size_t size, std::size_t kept, Time now) : flow_(flow) {
  const std::lock_guard lock(flow_.mutex_);
  count_ = flow_.transfers_.insert(flow_.transfers_.end(), {now, size, kept, kept});
}

Flow::Transfer::~Transfer() {
  const std::lock_guard lock(flow_.mutex_);
  flow_.transfers_.erase(count_);
}

void Flow::Transfer::reach(std::size_t done) {
  const std::lock_guard lock(flow_.mutex_);
  count_->done = std::max(count_->done, std::min(done, count_->size));
}

}  // namespace rollq
