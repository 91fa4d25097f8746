// An input that starts with an even byte is one event, which gets right checksums so that it
// reaches the parser. Any other is a whole file.
#include <fstream>
#include <protozero/pbf_writer.hpp>

#include "lib/command/event_metrics.h"
#include "lib/core/error.h"
#include "lib/core/event_format.h"
#include "lib/core/files.h"
#include "tests/fuzz/targets/targets.h"

namespace rollq::fuzz {
namespace {

template <class Number>
std::string raw(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string record_of(const std::string& event) {
  const std::string length = raw(std::uint64_t{event.size()});
  return length + raw(tfevent::masked_crc(length)) + event + raw(tfevent::masked_crc(event));
}

std::string event_with(const std::string& value) {
  std::string summary;
  protozero::pbf_writer(summary).add_message(tfevent::kSummaryValue, value);
  std::string event;
  protozero::pbf_writer writer(event);
  writer.add_int64(tfevent::kEventStep, 7);
  writer.add_message(tfevent::kEventSummary, summary);
  return event;
}

/// `type` and `field` are numbers of TensorFlow's types.proto and tensor.proto.
std::string tensor_event(int type, std::uint32_t field, const std::string& content) {
  std::string tensor;
  protozero::pbf_writer of_tensor(tensor);
  of_tensor.add_enum(1, type);
  of_tensor.add_bytes(field, content);
  std::string value;
  protozero::pbf_writer of_value(value);
  of_value.add_string(tfevent::kValueTag, "loss");
  of_value.add_message(tfevent::kValueTensor, tensor);
  return event_with(value);
}

std::vector<Bytes> event_seeds() {
  std::string simple;
  protozero::pbf_writer writer(simple);
  writer.add_string(tfevent::kValueTag, "ret_mean");
  writer.add_float(tfevent::kValueNumber, 1.5F);
  std::vector<Bytes> seeds;
  const auto add = [&](const std::string& input) {
    seeds.emplace_back(input.begin(), input.end());
  };
  std::string file;
  for (const std::string& event :
       {event_with(simple), tensor_event(1, 4, raw(2.5F)), tensor_event(2, 6, raw(2.5)),
        tensor_event(9, 10, "\x05"), tensor_event(19, 13, "\x80\x78")}) {
    add("0" + event);
    file += record_of(event);
  }
  add("1" + file);
  return seeds;
}

void read_events(const Bytes& input) {
  if (input.empty()) throw Error("no input");
  static const TemporaryFolder kFolder;
  const std::string rest(input.begin() + 1, input.end());
  std::ofstream(kFolder.path() / "events.out.tfevents.1", std::ios::binary)
      << (input.front() % 2 == 0 ? record_of(rest) : rest);
  EventFolderReader reader(kFolder.path());
  Readings readings;
  while (reader.read(readings, /*live=*/false)) {
  }
  if (readings.values.empty() || !readings.notes.empty()) throw Error("it has no clean scalar");
}

}  // namespace

Target event_files() { return {"events", event_seeds, read_events}; }

}  // namespace rollq::fuzz
