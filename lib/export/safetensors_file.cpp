// The length of a JSON header, that header, and then the arrays end to end.
#include <nlohmann/json.hpp>

#include "lib/export/export.h"

namespace rollq {

Bytes safetensors_file(const SeatedPolicy& seated) {
  Columns arrays = seated.policy.weights;
  const auto add = [&](const char* name, const std::vector<float>& values) {
    if (!values.empty()) arrays.set(name, Column::of(values));
  };
  add("filter.mean", seated.policy.filter.mean);
  add("filter.scale", seated.policy.filter.scale);
  add("action.low", seated.seat.action.low);
  add("action.high", seated.seat.action.high);

  nlohmann::ordered_json header{{"__metadata__", seated.notes}};
  std::size_t offset = 0;
  for (const auto& [name, column] : arrays) {
    const std::size_t end = offset + column.bytes().size();
    header[name] = {{"dtype", "F32"}, {"shape", column.shape()}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace);
  // So that a reader may map the arrays where they lie.
  constexpr std::size_t kAlignment = sizeof(std::uint64_t);
  text.resize((text.size() + kAlignment - 1) / kAlignment * kAlignment, ' ');

  Bytes file;
  const auto append = [&](ByteView bytes) { file.insert(file.end(), bytes.begin(), bytes.end()); };
  append(Column::of(Shape{std::ssize(text)}).bytes());
  append(bytes_of(text));
  for (const auto& [name, column] : arrays) append(column.bytes());
  return file;
}

}  // namespace rollq
