#include "lib/broker/subjects.h"

#include "lib/broker/jetstream_api.h"
#include "lib/core/hash.h"
#include "lib/core/mailbox.h"

namespace rollq {
namespace {

/// More than any of rollq's subjects takes in a list.
constexpr std::size_t kBytesForSubject = 200;
constexpr std::int64_t kHeadersInPull = 512;

/// The server sorts the subjects, and gives up to 100,000 from `offset` on. Null without a stream.
nlohmann::json page_of_subjects(Connection& link, const Stream& stream, const std::string& filter,
                                std::size_t offset) {
  const api::Answer answer = api::call(link, fmt::format("STREAM.INFO.{}", stream.name),
                                       {{"subjects_filter", filter}, {"offset", offset}});
  return answer.code == api::kStreamNotFound ? nlohmann::json()
                                             : answer.require("describe a stream");
}

void list_subjects(Connection& link, const Stream& stream, const std::string& filter,
                   SubjectCounts& subjects) {
  for (std::size_t offset = 0, total = 1; offset < total;) {
    const nlohmann::json page = page_of_subjects(link, stream, filter, offset);
    if (page.is_null() || !page.at("state").contains("subjects")) return;
    const nlohmann::json& counts = page.at("state").at("subjects");
    for (const auto& item : counts.items()) subjects[item.key()] = item.value();
    offset += std::max<std::size_t>(counts.size(), 1);
    total = page.value("total", std::size_t{0});
  }
}

/// Has a consumer of its own deliver each message without its content.
void walk_subjects(Connection& link, const Stream& stream, const std::string& filter,
                   const Timing& timing, SubjectCounts& subjects) {
  const std::string name = "subjects_" + random_hex(8);
  const nlohmann::json made =
      api::create_consumer(link, stream,
                           {{"durable_name", name},
                            {"filter_subject", filter},
                            {"ack_policy", "none"},
                            {"headers_only", true},
                            {"mem_storage", true},
                            {"num_replicas", 1},
                            {"inactive_threshold", api::nanoseconds(6 * timing.request())}})
          .require("list a stream's subjects");
  const std::int64_t most =
      std::min(made.at("config").value("max_batch", kHeadersInPull), kHeadersInPull);
  Mailbox<Message> mailbox;
  const std::string inbox = link.new_inbox();
  const Subscription deliveries =
      link.subscribe(inbox, [&](Message message) { mailbox.post(std::move(message)); });
  std::int64_t left = made.at("num_pending");
  for (std::int64_t asked = 0; left > 0; --asked) {
    if (asked == 0) {
      asked = std::min(left, most);
      pull(link, stream, name, static_cast<int>(asked), timing.heartbeat(), inbox);
    }
    const std::optional<Message> message = mailbox.take(Clock::now() + 2 * timing.request());
    // The rest have been removed meanwhile.
    if (message && message->status == kPullExpired) break;
    const std::optional<Receipt> receipt = parse_receipt(message ? message->reply : "");
    if (!message || !receipt) throw UnavailableError("the broker broke off a list of subjects");
    ++subjects[message->subject];
    left = std::min(left - 1, receipt->waiting);
  }
  delete_consumer(link, stream, name);
}

}  // namespace

SubjectCounts count_subjects(Connection& link, const Stream& stream, const std::string& filter) {
  // A leaf node drops its link to the broker at an answer over its max_payload, and the size of a
  // page cannot be chosen. A page past the end gives only the count.
  bool fits = !link.may_pass_a_leaf();
  if (!fits) {
    const nlohmann::json count = page_of_subjects(link, stream, filter, INT_MAX);
    const std::size_t total = count.is_null() ? 0 : count.value("total", std::size_t{0});
    if (total == 0) return {};
    fits = total * kBytesForSubject <= 2 * link.part_size();
  }
  SubjectCounts subjects;
  if (fits) {
    list_subjects(link, stream, filter, subjects);
  } else {
    walk_subjects(link, stream, filter, link.timing(), subjects);
  }
  return subjects;
}

std::vector<std::string> subjects_in(Connection& link, const Stream& stream,
                                     const std::string& filter) {
  std::vector<std::string> subjects;
  for (const auto& [subject, count] : count_subjects(link, stream, filter))
    subjects.push_back(subject);
  return subjects;
}

}  // namespace rollq
