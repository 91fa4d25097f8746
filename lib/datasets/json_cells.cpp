#include "lib/datasets/json_cells.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq::logs {
namespace {

constexpr std::size_t kLongestMemberName = 200;

void read_nested(JsonValue value, NumberText& numbers, Nesting& nesting) {
  if (value.is_number()) {
    nesting.add(value.get_double(), value.type() != simdjson::dom::element_type::DOUBLE);
  } else if (value.is_array()) {
    nesting.open();
    for (const JsonValue item : simdjson::dom::array(value)) read_nested(item, numbers, nesting);
    nesting.close();
  } else if (value.is_object()) {
    nesting.open(Cell::Mark::Kind::object);
    for (const auto [key, member] : simdjson::dom::object(value)) {
      nesting.name(key);
      read_nested(member, numbers, nesting);
    }
    nesting.close();
  } else if (value.is_bool()) {
    nesting.add(bool{value} ? 1 : 0, true);
  } else {
    Cell text;
    if (!value.is_string() || !numbers.read(value, 0, Count::one, text) || !text.shape.empty()) {
      throw BadCell(fmt::format("{} is not a number", in_quotes(simdjson::minify(value))));
    }
    nesting.add(text.numbers.front(), false);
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
  list_sources(record);
  const std::optional<std::size_t> batch = open_batch();
  if (std::exchange(is_batch_, batch.has_value()) != is_batch_) return read_record(record, line);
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

void JsonCells::list_sources(JsonValue record) {
  names_.clear();
  sources_.clear();
  add_sources(record, "", {}, /*in_list=*/false, 0);
  if (names_ != columns_.names() || names_.empty()) map_columns();
}

void JsonCells::map_columns() {
  const ColumnMap before = std::exchange(columns_, ColumnMap(names_, steps_.settings()));
  steps_.forget_columns();
  std::string problem = columns_.problem();
  if (problem.empty() && row_ > 0 && before.layout() != columns_.layout()) {
    problem = fmt::format("it has {}, and the line before has {}",
                          shortened(columns_.layout(), 300), shortened(before.layout(), 300));
  }
  if (problem.empty()) return;
  throw InputError(fmt::format("{}:{}: {}", steps_.log().files.back().name, line_, problem));
}

void JsonCells::add_sources(JsonValue shown, const std::string& prefix, const Source& outer,
                            bool in_list, int depth) {
  for (const auto [key, value] : simdjson::dom::object(shown)) {
    if (key.size() > kLongestMemberName) continue;
    Source source = outer;
    if (in_list) {
      source.path.push_back(key);
    } else {
      source.value = value;
    }
    if (depth > 0) source.starts[depth - 1] = static_cast<std::uint16_t>(prefix.size());
    const std::string name = prefix + std::string(key);
    JsonValue first;
    const bool lists_objects = is_batch_ && !in_list && value.is_array() &&
                               value.at(0).get(first) == simdjson::SUCCESS && first.is_object();
    if (depth < kDeepestObject && (lists_objects || value.is_object())) {
      add_sources(lists_objects ? first : value, name + ".", source, lists_objects || in_list,
                  depth + 1);
    } else {
      names_.push_back(name);
      sources_.push_back(std::move(source));
    }
  }
}

std::vector<std::string> JsonCells::path_of(std::size_t column, const std::string& name) const {
  const auto& starts = sources_[column].starts;
  if (starts.front() == 0) return StepCells::path_of(column, name);
  std::vector<std::string> path;
  std::size_t from = 0;
  for (const std::size_t start : starts) {
    if (start == 0) break;
    path.push_back(name.substr(from, start - from - 1));
    from = start;
  }
  path.push_back(name.substr(from));
  return path;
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
      source.has_last = count == rows_ + 1 && (part == Part::observation || part == Part::mask);
      if (count == rows_ || source.has_last) continue;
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

std::optional<JsonValue> JsonCells::value_of(const Source& source, bool of_next) {
  std::optional<JsonValue> value = source.value;
  if (source.form == Source::Form::list) {
    simdjson::dom::array::iterator item = source.item;
    value = of_next ? *++item : *item;
  }
  for (const std::string_view key : source.path) {
    if (value) value = member_of(*value, key);
  }
  return value && !value->is_null() ? value : std::nullopt;
}

bool JsonCells::read(std::size_t column, Count count, Cell& cell) {
  return read_source(sources_[column], row_, count, cell);
}

bool JsonCells::read_next(std::size_t column, Count count, Cell& cell) {
  return read_source(sources_[column], row_ + 1, count, cell);
}

bool JsonCells::read_source(const Source& source, std::size_t row, Count count, Cell& cell) {
  if (source.form == Source::Form::packed) {
    read_array(source.array, row, cell);
    return true;
  }
  if (source.form == Source::Form::last_only && row_ + 1 < rows_) {
    cell.numbers.push_back(0);
    return true;
  }
  const std::optional<JsonValue> value = value_of(source, row > row_);
  if (!value) return false;
  if (!value->is_string()) {
    Nesting nesting(cell);
    read_nested(*value, numbers_, nesting);
  } else if (is_packed(*value)) {
    read_array(unpack_column(*value), std::nullopt, cell);
  } else {
    return numbers_.read(*value, line_, count, cell);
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
