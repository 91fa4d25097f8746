#include "lib/datasets/array_cells.h"

#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "lib/core/error.h"
#include "lib/datasets/packed_column.h"

namespace rollq::logs {
namespace {

/// In place of NumPy's kind. Each row's length comes first, and then all the text.
constexpr char kTextKind = 't';

ByteView take_bytes(ByteView& rest, std::size_t count) {
  if (count > rest.size()) throw Error("python3 has sent less of a log than it announced");
  return std::exchange(rest, rest.subspan(count)).first(count);
}

}  // namespace

ArrayCells::ArrayCells(std::vector<std::vector<std::string>> paths, std::vector<std::size_t> sent)
    : paths_(std::move(paths)), sent_(std::move(sent)), columns_(paths_.size()) {}

std::size_t ArrayCells::load(const nlohmann::json& block, ByteView payload) {
  for (std::size_t index = 0; index < sent_.size(); ++index) {
    const nlohmann::json& form = block.at("columns").at(index);
    auto& [array, texts, missing] = columns_[sent_[index]];
    array.kind = form.at("kind").get<std::string>().at(0);
    form.at("width").get_to(array.width);
    form.at("shape").get_to(array.shape);
    const auto rows = static_cast<std::size_t>(array.shape.at(0));
    const ByteView flags = take_bytes(payload, form.at("has_missing").get<bool>() ? rows : 0);
    missing.assign(flags.begin(), flags.end());
    const ByteView data = take_bytes(
        payload,
        std::accumulate(array.shape.begin(), array.shape.end(), array.width, std::multiplies()));
    array.data.assign(data.begin(), data.end());
    texts.clear();
    for (std::size_t row = 0; array.kind == kTextKind && row < rows; ++row) {
      std::uint64_t length = 0;
      std::memcpy(&length, &data[row * sizeof length], sizeof length);
      texts.emplace_back(text_of(take_bytes(payload, length)));
    }
  }
  return block.at("steps").get_to(steps_);
}

bool ArrayCells::read(std::size_t column, Count count, Cell& cell) {
  return read_row(columns_[column], step_, count, cell);
}

bool ArrayCells::has_next(std::size_t column) const {
  return std::cmp_greater(columns_[column].numbers.shape.front(), steps_);
}

bool ArrayCells::read_next(std::size_t column, Count count, Cell& cell) {
  return read_row(columns_[column], step_ + 1, count, cell);
}

bool ArrayCells::read_row(const Values& values, std::size_t row, Count count, Cell& cell) {
  if (values.lacks(row)) return false;
  if (values.texts.empty()) {
    read_array(values.numbers, row, cell);
  } else if (is_packed(values.texts[row])) {
    read_array(unpack_column(values.texts[row]), std::nullopt, cell);
  } else {
    return numbers_.read(values.texts[row], 0, count, cell);
  }
  return true;
}

std::vector<std::string> ArrayCells::path_of(std::size_t column, const std::string& name) const {
  return paths_[column].size() > 1 ? paths_[column] : StepCells::path_of(column, name);
}

std::optional<std::int64_t> ArrayCells::id(std::size_t column) {
  const Values& values = columns_[column];
  if (values.lacks(step_)) return std::nullopt;
  if (values.texts.empty()) return id_in_array(values.numbers, step_);
  const std::string_view text = trimmed(values.texts[step_]);
  return text.empty() ? std::nullopt : std::optional(id_of(text));
}

}  // namespace rollq::logs
