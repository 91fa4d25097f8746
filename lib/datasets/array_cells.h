// The steps of one block of arrays, as python/rollq_datasets/table.py sends it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "lib/datasets/part_reader.h"
#include "lib/datasets/pickled_array.h"

namespace rollq::logs {

class ArrayCells final : public StepCells {
 public:
  /// `paths` has the keys that lead to each column, and `sent` the columns that a block holds.
  ArrayCells(std::vector<std::vector<std::string>> paths, std::vector<std::size_t> sent);

  /// Returns the number of its steps.
  std::size_t load(const nlohmann::json& block, ByteView payload);
  void move_to(std::size_t step) { step_ = step; }

  bool read(std::size_t column, Count count, Cell& cell) override;
  bool has_next(std::size_t column) const override;
  bool read_next(std::size_t column, Count count, Cell& cell) override;
  bool is_first_of_list() const override { return step_ == 0; }
  std::vector<std::string> path_of(std::size_t column, const std::string& name) const override;
  std::optional<std::int64_t> id(std::size_t column) override;

 private:
  struct Values {
    /// A column of text has only its shape here.
    PickledArray numbers;
    std::vector<std::string> texts;
    /// Empty if every row has a value.
    Bytes missing;

    bool lacks(std::size_t row) const { return !missing.empty() && missing[row] != 0; }
  };

  bool read_row(const Values& values, std::size_t row, Count count, Cell& cell);

  std::vector<std::vector<std::string>> paths_;
  std::vector<std::size_t> sent_;
  std::vector<Values> columns_;
  NumberText numbers_;
  std::size_t steps_ = 0;
  std::size_t step_ = 0;
};

}  // namespace rollq::logs
