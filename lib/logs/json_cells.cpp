#include "lib/logs/json_cells.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq::logs {
namespace {

constexpr int kDeepestObject = 4;
constexpr std::size_t kLongestMemberName = 200;

void read_nested(JsonValue value, NumberText& numbers, Nesting& nesting) {
  if (value.is_number()) {
    nesting.add(value.get_double(), value.type() != simdjson::dom::element_type::DOUBLE);
  } else if (value.is_array()) {
    nesting.open();
    for (const JsonValue item : simdjson::dom::array(value)) read_nested(item, numbers, nesting);
    nesting.close();
  } else if (value.is_bool()) {
    nesting.add(bool{value} ? 1 : 0, true);
  } else {
    const auto number = value.is_string() ? numbers.number(trimmed(value), 0) : std::nullopt;
    if (!number)
      throw BadCell(fmt::format("{} is not a number", in_quotes(simdjson::minify(value))));
    nesting.add(*number, false);
  }
}

}  // namespace

std::optional<JsonValue> member_of(JsonValue value, std::string_view key) {
  JsonValue member;
  if (value.at_key(key).get(member) != simdjson::SUCCESS) return std::nullopt;
  return member;
}

void JsonCells::read_record(JsonValue record, std::int64_t line) {
  line_ = line;
  names_.clear();
  sources_.clear();
  add_sources(record, "", nullptr, 0);
  if (names_ != columns_.names() || names_.empty()) map_columns();
  const std::optional<std::size_t> batch = open_batch();
  rows_ = batch.value_or(1);
  std::vector<Source*> lists;
  for (std::size_t part = 0; batch && part < kParts; ++part) open_part(static_cast<Part>(part));
  for (Source& source : sources_) {
    if (source.form == Source::Form::list) lists.push_back(&source);
  }

  infos_.reset();
  if (const auto infos = member_of(record, "infos")) {
    if (!batch) infos_ = {*infos};
    if (batch && infos->is_array() && simdjson::dom::array(*infos).size() == rows_) {
      infos_ = {*infos, {}, Source::Form::list, simdjson::dom::array(*infos).begin()};
      lists.push_back(&*infos_);
    }
  }
  for (row_ = 0; row_ < rows_; ++row_) {
    steps_.add(*this, columns_, line);
    for (Source* list : lists) ++list->item;
  }
}

void JsonCells::map_columns() {
  const ColumnMap before = std::exchange(columns_, ColumnMap(names_, steps_.settings().columns));
  std::string problem = columns_.problem();
  if (problem.empty() && !before.names().empty() && before.layout() != columns_.layout()) {
    problem = fmt::format("it has {}, and the line before has {}",
                          shortened(columns_.layout(), 300), shortened(before.layout(), 300));
  }
  if (problem.empty()) return;
  throw InputError(fmt::format("{}:{}: {}", steps_.log().files.back().name, line_, problem));
}

void JsonCells::add_sources(JsonValue shown, const std::string& prefix, const Source* list,
                            int depth) {
  for (const auto [key, value] : simdjson::dom::object(shown)) {
    if (key.size() > kLongestMemberName) continue;
    Source source = list != nullptr ? *list : Source{value};
    if (list != nullptr) source.path.push_back(key);
    const std::string name = prefix + std::string(key);
    JsonValue first;
    const bool lists_objects = list == nullptr && value.is_array() &&
                               value.at(0).get(first) == simdjson::SUCCESS && first.is_object();
    if (depth < kDeepestObject && (lists_objects || value.is_object())) {
      add_sources(lists_objects ? first : value, name + ".",
                  lists_objects || list != nullptr ? &source : nullptr, depth + 1);
    } else {
      names_.push_back(name);
      sources_.push_back(std::move(source));
    }
  }
}

std::optional<std::size_t> JsonCells::open_batch() {
  const std::size_t rewards = columns_.of(Part::reward).front();
  const JsonValue value = sources_[rewards].value;
  if (value.is_array() || (value.is_string() && is_packed(value))) return open_column(rewards);
  return std::nullopt;
}

std::size_t JsonCells::open_column(std::size_t column) {
  Source& source = sources_[column];
  if (source.value.is_array()) {
    const simdjson::dom::array list(source.value);
    source.form = Source::Form::list;
    source.item = list.begin();
    // The size that simdjson keeps has 24 bits.
    if (list.size() == 0xffffff) refuse(column, "it has too many steps for one line");
    return list.size();
  }
  try {
    source.array = unpack_column(source.value);
  } catch (const BadCell& error) {
    refuse(column, error.what());
  }
  source.form = Source::Form::packed;
  return source.array.shape.empty() ? 0 : source.array.shape.front();
}

void JsonCells::open_part(Part part) {
  if (part == Part::reward) return;
  for (const std::size_t column : columns_.of(part)) {
    Source& source = sources_[column];
    if (source.value.is_array() || (source.value.is_string() && is_packed(source.value))) {
      const std::size_t count = open_column(column);
      if (count == rows_) continue;
      refuse(column, fmt::format("it has {}, and '{}' has {}",
                                 counted(static_cast<std::int64_t>(count), "step"),
                                 columns_.name_of(Part::reward), rows_));
    }
    // A line that is one episode may say these just once.
    if (part == Part::terminated || part == Part::truncated) {
      source.form = Source::Form::last_only;
    } else if (part != Part::episode && part != Part::agent && !source.value.is_null()) {
      refuse(column, fmt::format("it must be a list with an item for each step, as '{}' is",
                                 columns_.name_of(Part::reward)));
    }
  }
}

std::optional<JsonValue> JsonCells::value_of(const Source& source) const {
  std::optional<JsonValue> value = source.form == Source::Form::list ? *source.item : source.value;
  for (const std::string_view key : source.path) {
    if (value) value = member_of(*value, key);
  }
  return value && !value->is_null() ? value : std::nullopt;
}

bool JsonCells::read(std::size_t column, Cell& cell) {
  const Source& source = sources_[column];
  if (source.form == Source::Form::packed) {
    read_array(source.array, row_, cell);
    return true;
  }
  if (source.form == Source::Form::last_only && row_ + 1 < rows_) {
    cell.numbers.push_back(0);
    return true;
  }
  const std::optional<JsonValue> value = value_of(source);
  if (!value) return false;
  if (!value->is_string()) {
    Nesting nesting(cell);
    read_nested(*value, numbers_, nesting);
  } else if (is_packed(*value)) {
    read_array(unpack_column(*value), std::nullopt, cell);
  } else {
    return numbers_.read(*value, line_, cell);
  }
  return true;
}

std::optional<std::int64_t> JsonCells::id(std::size_t column) {
  const Source& source = sources_[column];
  if (source.form == Source::Form::packed) return id_in_array(source.array, row_);
  const std::optional<JsonValue> value = value_of(source);
  if (!value) return std::nullopt;
  if (value->is_int64()) return id_of(std::int64_t{*value});
  if (value->is_uint64()) return id_of(std::string_view(std::to_string(std::uint64_t{*value})));
  if (value->is_number()) return id_of(double{*value});
  if (!value->is_string()) throw BadCell("an id must be a number or text");
  const std::string_view text = trimmed(*value);
  return text.empty() || text == "NaN" ? std::nullopt : std::optional(id_of(text));
}

bool JsonCells::timed_out() {
  const std::optional<JsonValue> info = infos_ ? value_of(*infos_) : std::nullopt;
  const auto flag = info ? member_of(*info, "TimeLimit.truncated") : std::nullopt;
  return flag && flag->is_bool() && bool{*flag};
}

void JsonCells::refuse(std::size_t column, std::string_view why) const {
  throw InputError(fmt::format("{}:{}, column {}: {}", steps_.log().files.back().name, line_,
                               in_quotes(names_[column]), why));
}

}  // namespace rollq::logs
