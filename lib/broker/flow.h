// One direction of a link: how many bytes to keep on their way, and how far its transfers are.
// It reads no clock.
#pragma once

#include <list>
#include <mutex>
#include <string>

#include "lib/broker/timing.h"

namespace rollq {

/// Its window holds what the link carries in a round trip and Timing::queueing. That fills a long
/// link, and leaves so little queued on a thin one that others' messages still pass in good time.
/// Any thread may call it.
class Flow {
 public:
  static constexpr std::size_t kMinWindow = std::size_t{16} << 10;
  static constexpr std::size_t kFirstWindow = std::size_t{64} << 10;
  static constexpr std::size_t kMaxWindow = std::size_t{8} << 20;

  /// Where the flow stood when something was sent or asked for.
  struct Mark {
    Time time;
    std::size_t carried = 0;
  };

  class Transfer;

  /// `verb` is such as "sending".
  Flow(std::string_view verb, const Timing& timing) : verb_(verb), timing_(timing) {}

  /// The link has been dialled, perhaps along another path.
  void restart(Duration round_trip);

  Mark mark(Time now) const;

  /// `bytes` that were sent or asked for at `mark` have arrived. They `were_ready` unless they may
  /// have had to be made first.
  void arrive(const Mark& mark, std::size_t bytes, Time now, bool were_ready = true);

  /// The share of one transfer.
  std::size_t window() const;

  /// Whether a transfer has been under way for longer than a heartbeat.
  bool is_congested(Time now) const;

  /// Such as "sending 1.3 of 4.2 MB, at 0.98 Mbit/s". Empty unless it has been at work for long.
  std::string progress(Time now) const;

 private:
  struct Count {
    Time start;
    std::size_t size = 0;
    /// By an earlier try.
    std::size_t kept = 0;
    std::size_t done = 0;
  };

  /// Messages that follow each other closely, such as a program's output or many small files.
  struct Run {
    Time start;
    Time end;
    Duration busy{};
    std::size_t bytes = 0;
  };

  void resize_window(const Mark& mark, std::size_t bytes, Duration taken);

  std::string_view verb_;
  Timing timing_;
  mutable std::mutex mutex_;
  Duration round_trip_{};
  std::size_t window_ = kFirstWindow;
  std::size_t carried_ = 0;
  /// The oldest is first.
  std::list<Count> transfers_;
  Run run_;
};

/// Counts towards a flow's progress for as long as it lives.
class Flow::Transfer {
 public:
  /// An earlier try has moved `kept` of its `size` bytes.
  Transfer(Flow& flow, std::size_t size, std::size_t kept, Time now);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  void reach(std::size_t done);

  /// Whether it has been under way for longer than a heartbeat.
  bool is_slow(Time now) const { return now - count_->start > flow_.timing_.heartbeat(); }

 private:
  Flow& flow_;
  std::list<Count>::iterator count_;
};

}  // namespace rollq
