// The steps of one JSON object: a single step, or a batch with a list for each column.
#pragma once

#include <simdjson.h>

#include "lib/datasets/packed_column.h"
#include "lib/datasets/step_reader.h"

namespace rollq::logs {

using JsonValue = simdjson::dom::element;

/// Empty if `value` is no object, or lacks the key.
std::optional<JsonValue> member_of(JsonValue value, std::string_view key);

class JsonCells final : public StepCells {
 public:
  explicit JsonCells(StepReader& steps) : steps_(steps) {}

  /// Gives each step of `record` to the reader. Throws InputError.
  void read_record(JsonValue record, std::int64_t line);

  bool read(std::size_t column, Count count, Cell& cell) override;
  bool has_next(std::size_t column) const override { return sources_[column].has_last; }
  bool read_next(std::size_t column, Count count, Cell& cell) override;
  bool is_first_of_list() const override { return row_ == 0; }
  std::vector<std::string> path_of(std::size_t column, const std::string& name) const override;
  std::optional<std::int64_t> id(std::size_t column) override;
  bool timed_out() override;

 private:
  static constexpr int kDeepestObject = 4;

  /// A member of the record. Those of nested objects are called "outer.inner".
  struct Source {
    enum class Form : std::uint8_t { single, list, packed, last_only };

    JsonValue value;
    /// From each item of a list of objects to this column's value.
    std::vector<std::string_view> path;
    Form form = Form::single;
    simdjson::dom::array::iterator item;
    PickledArray array;
    /// It has one more item than there are steps: what followed the last.
    bool has_last = false;
    /// Where in its name each inner key starts. A key may have points of its own.
    std::array<std::uint16_t, kDeepestObject> starts{};
  };

  void map_columns();
  void list_sources(JsonValue record);
  void add_sources(JsonValue shown, const std::string& prefix, const Source& outer, bool in_list,
                   int depth);
  bool read_source(const Source& source, std::size_t row, Count count, Cell& cell);
  /// Empty if the record is a single step.
  std::optional<std::size_t> open_batch();
  std::size_t open_column(std::size_t column);
  void open_part(Part part);
  static std::optional<JsonValue> value_of(const Source& source, bool of_next = false);
  [[noreturn]] void refuse(std::size_t column, std::string_view why) const;

  StepReader& steps_;
  std::int64_t line_ = 0;
  std::vector<std::string> names_;
  std::vector<Source> sources_;
  ColumnMap columns_;
  NumberText numbers_;
  /// The last record was a batch, in which a list of objects holds one for each step.
  bool is_batch_ = true;
  std::size_t rows_ = 1;
  std::size_t row_ = 0;
  std::optional<Source> infos_;
};

}  // namespace rollq::logs
