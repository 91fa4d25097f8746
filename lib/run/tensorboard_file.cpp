#include "lib/run/tensorboard_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "lib/core/clock.h"
#include "lib/core/event_format.h"
#include "lib/core/folders.h"

namespace rollq {
namespace {

using namespace tfevent;

constexpr int kSessionStart = 1;

constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";

template <class Number>
std::string little_endian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string framed(const std::string& event) {
  const std::string length = little_endian<std::uint64_t>(event.size());
  return length + little_endian(masked_crc(length)) + event + little_endian(masked_crc(event));
}

/// The format's version, then a session that starts at step 0, which makes a reader drop what it
/// has from earlier files.
std::string opening_records() {
  std::string version;
  protozero::pbf_writer version_event(version);
  version_event.add_double(kEventWallTime, wall_time());
  version_event.add_string(kEventFileVersion, "brain.Event:2");

  std::string start;
  protozero::pbf_writer start_event(start);
  start_event.add_double(kEventWallTime, wall_time());
  protozero::pbf_writer(start_event, kEventSessionLog).add_enum(kSessionStatus, kSessionStart);
  return framed(version) + framed(start);
}

std::string event_file_name(std::int64_t stamp) {
  return fmt::format("{}{:010}.rollq", kEventFilePrefix, stamp);
}

}  // namespace

std::string event_record(std::string_view group, const MetricRow& row) {
  constexpr double kLargestFloat = std::numeric_limits<float>::max();
  std::string summary;
  protozero::pbf_writer values(summary);
  for (const auto& [name, number] : row.values) {
    if (!std::isfinite(number)) continue;
    protozero::pbf_writer value(values, kSummaryValue);
    value.add_string(kValueTag, fmt::format("{}/{}", group, name));
    value.add_float(kValueNumber,
                    static_cast<float>(std::clamp(number, -kLargestFloat, kLargestFloat)));
  }
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(kEventWallTime, row.time);
  event.add_int64(kEventStep, row.steps);
  event.add_message(kEventSummary, summary);
  return framed(bytes);
}

std::filesystem::path replace_event_file(const std::filesystem::path& folder,
                                         std::string_view records) {
  // TensorBoard reads a folder's files in the order of their names, whatever the clock has done.
  auto stamp = static_cast<std::int64_t>(wall_time());
  std::vector<std::filesystem::path> earlier;
  for (const std::filesystem::path& file : entries_of(folder)) {
    const std::string name = file.filename();
    if (!name.starts_with(kEventFilePrefix)) continue;
    std::int64_t its_stamp = 0;
    std::from_chars(name.data() + kEventFilePrefix.size(), name.data() + name.size(), its_stamp);
    if (name != event_file_name(its_stamp)) continue;
    stamp = std::max(stamp, its_stamp + 1);
    earlier.push_back(file);
  }
  make_folder(folder);
  std::filesystem::path path = folder / event_file_name(stamp);
  append_to_file(path, opening_records().append(records));
  // A running TensorBoard never moves on from a file that has been removed.
  std::error_code tried_again_next_time;
  for (const std::filesystem::path& file : earlier) {
    std::filesystem::resize_file(file, 0, tried_again_next_time);
  }
  return path;
}

}  // namespace rollq
