#include "lib/broker/job_events.h"

#include <cmath>
#include <set>

#include "lib/broker/jetstream.h"
#include "lib/broker/study_ids.h"
#include "lib/core/error.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestMetricName = 200;

void check_packed_rows(const wire::MetricRowsT* packed) {
  if (packed == nullptr) return;
  const std::size_t rows = packed->updates.size();
  const auto too_long = [](const std::string& name) { return name.size() > kLongestMetricName; };
  if (packed->steps.size() != rows || packed->times.size() != rows ||
      packed->values.size() != rows * packed->names.size() ||
      (!packed->lacking.empty() && packed->lacking.size() != packed->values.size()) ||
      std::ranges::any_of(packed->names, too_long)) {
    throw FormatError("damaged job event: its rows of metrics do not add up");
  }
}

}  // namespace

std::unique_ptr<wire::MetricRowsT> pack_rows(std::span<const MetricRow> rows) {
  if (rows.empty()) return nullptr;
  std::set<std::string> names;
  for (const MetricRow& row : rows) {
    for (const auto& [name, value] : row.values) names.insert(name);
  }
  auto packed = std::make_unique<wire::MetricRowsT>();
  packed->names.assign(names.begin(), names.end());
  for (const MetricRow& row : rows) {
    packed->updates.push_back(row.update);
    packed->steps.push_back(row.steps);
    packed->times.push_back(row.time);
    for (const std::string& name : names) {
      const auto value = row.values.find(name);
      packed->values.push_back(value == row.values.end() ? NAN : value->second);
      packed->lacking.push_back(value == row.values.end());
    }
  }
  if (std::ranges::count(packed->lacking, true) == 0) packed->lacking.clear();
  return packed;
}

std::vector<MetricRow> unpack_rows(const wire::MetricRowsT* packed) {
  if (packed == nullptr) return {};
  check_packed_rows(packed);
  std::vector<MetricRow> rows(packed->updates.size());
  std::size_t at = 0;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    rows[index] = {packed->updates[index], packed->steps[index], packed->times[index]};
    for (const std::string& name : packed->names) {
      if (packed->lacking.empty() || !packed->lacking[at])
        rows[index].values[name] = packed->values[at];
      ++at;
    }
  }
  return rows;
}

void append_events(Broker& broker, const std::string& job, const wire::JobEventsT& events) {
  store(broker.control(), events_subject(broker.names(), job), encode(events));
}

std::optional<wire::JobEventsT> EventReader::next() {
  const Stream& stream = broker_.names().events;
  const std::string subject = events_subject(broker_.names(), job_);
  while (const auto message = read_next(broker_.control(), stream, subject, after_)) {
    after_ = message->sequence;
    try {
      auto events = decode<wire::JobEventsT>(message->data);
      check_packed_rows(events.metrics.get());
      check_packed_rows(events.evaluations.get());
      if (std::pair(events.epoch, events.number) <= last_) continue;
      last_ = {events.epoch, events.number};
      return events;
    } catch (const FormatError& error) {
      wire::LogLineT line;
      line.time = wall_time();
      line.text = fmt::format("part of the job's history was refused: {}", error.what());
      wire::JobEventsT notice;
      notice.epoch = last_.first;
      notice.log.push_back(boxed(std::move(line)));
      return notice;
    }
  }
  return std::nullopt;
}

}  // namespace rollq
