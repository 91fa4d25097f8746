#include "lib/broker/storage.h"

#include "lib/broker/jetstream_api.h"
#include "lib/broker/subjects.h"
#include "lib/core/memory.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::int64_t kLargeMessageBytes = 300'000;
constexpr int kFillerPieces = 16;
/// It makes room for a mark, and for the last words of whoever obeys that.
constexpr std::size_t kFillerBytes = 4096;

std::string filler_subject(const Names& names, std::string_view piece) {
  return names.events.subject(fmt::format("reserve.{}", piece));
}

}  // namespace

std::string reserve_subjects(const Names& names) { return filler_subject(names, "*"); }

std::optional<std::int64_t> storage_limit(Broker& broker) {
  const std::int64_t limit =
      api::account_info(broker.control())
          .value(nlohmann::json::json_pointer("/limits/max_storage"), std::int64_t{0});
  return limit > 0 ? std::optional(limit) : std::nullopt;
}

void require_storage_for(Broker& broker, std::int64_t bytes, std::string_view what) {
  if (bytes < kLargeMessageBytes) return;
  const std::optional<std::int64_t> limit = storage_limit(broker);
  if (!limit || bytes < *limit) return;
  throw InputError(
      fmt::format("{} take {}, and the broker stores at most {}; send less, or restart `rollq "
                  "broker` with a larger --storage",
                  what, format_bytes(bytes), format_bytes(*limit)));
}

bool is_full(Broker& broker) {
  const std::int64_t used = api::account_info(broker.control()).value("storage", std::int64_t{0});
  if (used + kLargeMessageBytes > storage_limit(broker).value_or(INT64_MAX)) return true;
  const Names& names = broker.names();
  try {
    const auto probe = stored_as(
        broker.control().request(filler_subject(names, "probe"), Bytes(kFillerBytes)).get());
    if (probe) delete_soon(broker.control(), names.events, *probe);
    return false;
  } catch (const BrokerRefused&) {
    return true;
  }
}

bool tells_of_full_broker(std::string_view words) {
  return words.find("could not store a message") != std::string_view::npos;
}

void stock_reserve(Broker& broker) {
  const Names& names = broker.names();
  const std::vector<std::string> stored =
      subjects_in(broker.control(), names.events, reserve_subjects(names));
  for (int piece = 0; piece < kFillerPieces; ++piece) {
    const std::string subject = filler_subject(names, std::to_string(piece));
    if (!holds(stored, subject)) broker.control().publish(subject, Bytes(kFillerBytes));
  }
}

void draw_on_reserve(Broker& broker, const std::function<void()>& write) {
  const Names& names = broker.names();
  for (std::uint64_t spent = 0;;) {
    try {
      return write();
    } catch (const BrokerRefused&) {
      const auto piece = read_next(broker.control(), names.events, reserve_subjects(names), spent);
      if (!piece) throw;
      spent = piece->sequence;
      api::call(broker.control(), fmt::format("STREAM.MSG.DELETE.{}", names.events.name),
                {{"seq", spent}, {"no_erase", true}});
    }
  }
}

}  // namespace rollq
