#include "lib/broker/results.h"

#include "lib/broker/host_flags.h"
#include "lib/broker/jetstream.h"
#include "lib/broker/upload.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

constexpr std::int64_t kMaxChunksInPull = 32;
/// With so many in its window, an upload does not stand still while one is confirmed.
constexpr std::size_t kChunksInWindow = 2;
/// A receiver forgets an unfinished result after so many leases without a chunk of it.
constexpr int kLeasesToForget = 6;

/// A worker's id and name go on into listings and statuses, which must stay small.
template <class Notice>
Notice signed_by_worker(Notice notice) {
  if (!is_word(notice.worker)) throw FormatError("damaged result: its worker's id is not one word");
  notice.worker_name = shortened(notice.worker_name, kLongestHostName);
  return notice;
}

}  // namespace

void send_started(Broker& broker, const std::string& token, wire::StartedT started) {
  broker.control().publish(broker.names().started(token), encode(std::move(started)));
}

ResultSender::ResultSender(Broker& broker, const std::string& token, Bytes result)
    : broker_(broker),
      subject_(broker.names().results.subject(token)),
      result_(std::move(result)),
      transfer_(broker.bulk().sending(), result_.size(), 0, Clock::now()) {}

void ResultSender::send(const std::function<void()>& on_progress) {
  if (name_.empty() ||
      Clock::now() - last_stored_ > (kLeasesToForget - 1) * broker_.timing().lease) {
    name_ = random_hex(8);
    stored_ = 0;
    last_stored_ = Clock::now();
    unconfirmed_.clear();
  }
  Connection& link = broker_.bulk();
  Upload upload(link, transfer_, stored_, on_progress);
  const auto on_stored = [&](std::optional<std::uint64_t>) {
    stored_ += unconfirmed_.front();
    unconfirmed_.pop_front();
    last_stored_ = Clock::now();
  };
  std::size_t offset = stored_;
  const auto send_chunk = [&](std::size_t size) {
    upload.send(subject_, encode_chunk(name_, result_, offset, size), size, on_stored);
    offset += size;
  };
  for (const std::size_t size : std::deque(unconfirmed_)) send_chunk(size);
  while (offset < result_.size()) {
    upload.make_room();
    send_chunk(unconfirmed_.emplace_back(
        std::min(link.paced_size(kChunksInWindow), result_.size() - offset)));
  }
  upload.finish();
}

void close_results(Broker& broker, const std::string& token) {
  const Stream& stream = broker.names().results;
  delete_consumer(broker.control(), stream, token);
  purge(broker.control(), stream, stream.subject(token));
}

ResultInbox::ResultInbox(Broker& broker, Listeners listeners)
    : broker_(broker),
      listeners_(std::move(listeners)),
      inbox_(broker.bulk().new_inbox()),
      most_in_pull_(kMaxChunksInPull),
      deliveries_(broker.bulk().subscribe(
          inbox_ + ".*", [this](const Message& message) { on_delivery(message); })) {}

void ResultInbox::open(const std::string& token) {
  const Stream& stream = broker_.names().results;
  add_consumer(broker_.control(), stream, token, stream.subject(token), broker_.timing().lease);
  notices_.emplace(broker_.control().subscribe(
      broker_.names().started(token), [this](const Message& message) { on_started(message); }));
  const std::lock_guard lock(mutex_);
  token_ = token;
  pull_more();
}

void ResultInbox::keep_pulling() {
  Connection& link = broker_.bulk();
  const std::lock_guard lock(mutex_);
  const Time now = Clock::now();
  // While this end was cut off, the rest of a result may have waited in the broker.
  const std::uint64_t dial = link.is_up() ? link.dials() : 0;
  if (std::exchange(dial_, dial) != dial || dial == 0) dialled_ = now;
  const Time oldest = now - kLeasesToForget * broker_.timing().lease;
  if (dialled_ < oldest) joiner_.forget_before(oldest);
  // On a thin link the answer to the last pull may still be on its way.
  if (!token_.empty() && now >= deadline_ && link.has_caught_up_to(deadline_)) pull_more();
}

void ResultInbox::pull_more() {
  Connection& link = broker_.bulk();
  const std::size_t chunk = largest_chunk_ > 0 ? largest_chunk_ : link.part_size();
  const auto fitting = static_cast<std::int64_t>(link.receiving().window() / chunk + 1);
  const Duration expires = broker_.timing().heartbeat();
  expected_ = static_cast<int>(std::min(fitting, most_in_pull_));
  pulled_ = link.receiving().mark(Clock::now());
  deadline_ = pulled_.time + 2 * expires;
  pull(link, broker_.names().results, token_, expected_, expires,
       fmt::format("{}.{}", inbox_, ++pulls_));
}

void ResultInbox::on_started(const Message& message) const {
  try {
    listeners_.started(signed_by_worker(decode<wire::StartedT>(message.data)));
  } catch (const FormatError& error) {
    listeners_.damaged(error.what());
  }
}

void ResultInbox::on_status(const Message& message) {
  if (last_token(message.subject) != std::to_string(pulls_)) return;
  has_backlog_ = false;
  if (message.status == kPullExpired) return pull_more();
  // After any other status, the same pull at once would only bring it again.
  if (message.status != kPullRefused || !message.description.starts_with("Exceeded MaxRequest")) {
    return;
  }
  const std::int64_t limit = limit_named_in(message.description);
  if (!message.description.starts_with("Exceeded MaxRequestBatch") || limit < 1 ||
      limit >= expected_) {
    return listeners_.damaged(fmt::format("the broker's answer to a pull of results, '{}'",
                                          shortened(message.description, 200)));
  }
  most_in_pull_ = limit;
  pull_more();
}

void ResultInbox::on_delivery(const Message& message) {
  const std::lock_guard lock(mutex_);
  const std::optional<Receipt> receipt = parse_receipt(message.reply);
  if (!receipt) return on_status(message);
  const Time now = Clock::now();
  deadline_ = now + 2 * broker_.timing().heartbeat();
  largest_chunk_ = std::max(largest_chunk_, message.data.size());
  broker_.bulk().receiving().arrive(pulled_, message.data.size(), now,
                                    std::exchange(has_backlog_, receipt->waiting > 0));
  try {
    if (const auto whole = joiner_.add(message.data, now)) {
      listeners_.result(signed_by_worker(decode<wire::ResultT>(*whole)));
    }
  } catch (const FormatError& error) {
    listeners_.damaged(error.what());
  }
  // After the listener, so that a result which has left the broker is known to the driver.
  acknowledge(broker_.bulk(), message.reply, Acknowledgement::done);
  if (--expected_ == 0) pull_more();
}

}  // namespace rollq
