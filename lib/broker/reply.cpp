// Tells an answer that is lost from one that queues behind other messages on a thin link.
#include <fmt/format.h>

#include "lib/broker/connection_state.h"
#include "lib/core/duration.h"

namespace rollq {
namespace {

constexpr int kWakesInRequest = 20;
/// Fewer bytes may be no more than pings.
constexpr std::uint64_t kMinBytesOfProgress = 1024;
/// How many times Timing::request it waits at most for a link that is alive and never catches up.
constexpr int kRequestsInLongestWait = 60;

[[noreturn]] void throw_no_answer(const ConnectionState& state, Duration waited) {
  throw UnavailableError(
      fmt::format("the broker at {} is there, but its JetStream gave no answer within {}; see "
                  "its log, since a full disk does this, as does a leaf node that loses its link",
                  state.profile.server, format_duration(seconds(waited))));
}

/// Tells a listener of the bytes that come over a link while it waits.
class ByteWatch {
 public:
  explicit ByteWatch(const Reply::OnBytes& on_bytes) : on_bytes_(on_bytes) {}

  void look(const Session& session) {
    if (!on_bytes_) return;
    const std::uint64_t received = session.bytes_received();
    if (received_ == 0) received_ = received;
    if (received < received_ + kMinBytesOfProgress) return;
    on_bytes_(received - std::exchange(received_, received));
  }

 private:
  const Reply::OnBytes& on_bytes_;
  std::uint64_t received_ = 0;
};

}  // namespace

Reply::Reply(std::shared_ptr<ConnectionState> state, std::uint64_t number,
             std::future<Message> answer)
    : state_(std::move(state)), number_(number), answer_(std::move(answer)) {}

Reply::~Reply() {
  if (!state_) return;
  const std::lock_guard lock(state_->mutex);
  state_->requests.erase(number_);
}

bool Reply::is_ready(Duration limit) const {
  return answer_.wait_for(limit) == std::future_status::ready;
}

Message Reply::wait(bool is_part, const OnBytes& on_bytes) {
  const Timing& timing = state_->timing;
  const Duration half = timing.request() / 2;
  const Duration wake = timing.request() / kWakesInRequest;
  const Time start = Clock::now();
  // Messages keep their order. So once a later request has been answered, the broker has had this
  // one. If a second is answered, sent after time to work, then this one's answer is lost.
  Time probe_at = start + half;
  bool has_reached_broker = false;
  ByteWatch bytes(on_bytes);
  while (!is_ready(wake)) {
    // Without one, the request is about to fail.
    const std::shared_ptr<Session> session = state_->current();
    if (!session) continue;
    bytes.look(*session);
    const Time now = Clock::now();
    if (now < probe_at) continue;
    if (state_->has_caught_up_to(probe_at)) {
      if (std::exchange(has_reached_broker, true) && !is_ready({})) {
        throw_no_answer(*state_, timing.request());
      }
      probe_at = now + half;
    } else if (now - start > kRequestsInLongestWait * timing.request()) {
      throw_no_answer(*state_, now - start);
    } else if (!is_part && now - probe_at > half && session->flush(half) && !is_ready(wake) &&
               !state_->has_caught_up_to(probe_at)) {
      // The ping has passed whatever queued between here and the nearest server.
      throw_no_answer(*state_, timing.request());
    }
  }
  return answer_.get();
}

}  // namespace rollq
