// The steps of one JSON object: a single step, or a batch with a list for each column.
#pragma once

#include <simdjson.h>

#include "lib/logs/packed_column.h"
#include "lib/logs/step_reader.h"

namespace rollq::logs {

using JsonValue = simdjson::dom::element;

/// Empty if `value` is no object, or lacks the key.
std::optional<JsonValue> member_of(JsonValue value, std::string_view key);

class JsonCells final : public StepCells {
 public:
  explicit JsonCells(StepReader& steps) : steps_(steps) {}

  /// Gives each step of `record` to the reader. Throws InputError.
  void read_record(JsonValue record, std::int64_t line);

  bool read(std::size_t column, Cell& cell) override;
  std::optional<std::int64_t> id(std::size_t column) override;
  bool timed_out() override;

 private:
  /// A member of the record. Those of nested objects are called "outer.inner".
  struct Source {
    enum class Form : std::uint8_t { single, list, packed, last_only };

    JsonValue value;
    /// From each item of a list of objects to this column's value.
    std::vector<std::string_view> path;
    Form form = Form::single;
    simdjson::dom::array::iterator item;
    PickledArray array;
  };

  void map_columns();
  void add_sources(JsonValue shown, const std::string& prefix, const Source* list, int depth);
  /// Empty if the record is a single step.
  std::optional<std::size_t> open_batch();
  std::size_t open_column(std::size_t column);
  void open_part(Part part);
  std::optional<JsonValue> value_of(const Source& source) const;
  [[noreturn]] void refuse(std::size_t column, std::string_view why) const;

  StepReader& steps_;
  std::int64_t line_ = 0;
  std::vector<std::string> names_;
  std::vector<Source> sources_;
  ColumnMap columns_;
  NumberText numbers_;
  std::size_t rows_ = 1;
  std::size_t row_ = 0;
  std::optional<Source> infos_;
};

}  // namespace rollq::logs
