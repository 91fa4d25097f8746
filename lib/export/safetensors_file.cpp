// The length of a JSON header, that header, and then the arrays end to end.
#include <nlohmann/json.hpp>

#include "lib/backends/backend.h"
#include "lib/export/export.h"

namespace rollq {
namespace {

constexpr std::string_view kScriptPrefix = "actor.file.";

StateDict tensors_of(const SeatedPolicy& seated) {
  const Policy& policy = seated.policy;
  StateDict tensors;
  if (!policy.model.script.empty()) tensors = script_state_dict(policy.model, policy.weights);
  for (StateTensor& tensor : tensors) tensor.name.insert(0, kScriptPrefix);
  Columns arrays = policy.weights;
  const auto add = [&](const char* name, const std::vector<float>& values) {
    if (!values.empty()) arrays.set(name, Column::of(values));
  };
  add("filter.mean", policy.filter.mean);
  add("filter.scale", policy.filter.scale);
  if (policy.filter.limit != kFilterLimit) add("filter.limit", {policy.filter.limit});
  add("action.low", seated.seat.action.low);
  add("action.high", seated.seat.action.high);
  for (const auto& [name, column] : arrays) {
    if (name.starts_with(kScriptPrefix)) continue;
    tensors.push_back(
        {name, "F32", column.shape(), Bytes(column.bytes().begin(), column.bytes().end())});
  }
  return tensors;
}

std::size_t element_size(const StateTensor& tensor) {
  std::size_t size = tensor.bytes.size();
  for (const std::int64_t extent : tensor.shape) size /= std::max<std::int64_t>(extent, 1);
  return size;
}

}  // namespace

Bytes safetensors_file(const SeatedPolicy& seated) {
  StateDict tensors = tensors_of(seated);
  // The format allows no gaps, so only with the widest types first is each array aligned.
  std::ranges::stable_sort(tensors, std::greater(), element_size);

  nlohmann::ordered_json header{{"__metadata__", seated.notes}};
  std::size_t offset = 0;
  for (const auto& [name, dtype, shape, bytes] : tensors) {
    const std::size_t end = offset + bytes.size();
    header[name] = {{"dtype", dtype}, {"shape", shape}, {"data_offsets", {offset, end}}};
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
  for (const StateTensor& tensor : tensors) append(tensor.bytes);
  return file;
}

}  // namespace rollq
