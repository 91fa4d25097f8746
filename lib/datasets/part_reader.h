// Reads one part of a step, such as its observation, from the columns that hold it.
#pragma once

#include <cmath>

#include "lib/datasets/cell.h"
#include "lib/datasets/column_map.h"

namespace rollq::logs {

/// One step as a format has it. Each call may throw BadCell.
class StepCells {
 public:
  virtual ~StepCells() = default;

  /// Into an empty cell. False if the column has no value here.
  virtual bool read(std::size_t column, Count count, Cell& cell) = 0;

  /// Whether the column is a list that goes on for one item past its last step.
  virtual bool has_next(std::size_t /*column*/) const { return false; }

  /// Reads, of such a column, the item after this step's.
  virtual bool read_next(std::size_t /*column*/, Count /*count*/, Cell& /*cell*/) { return false; }
  virtual bool is_first_of_list() const { return false; }

  /// The keys that lead to the column called `name`.
  virtual std::vector<std::string> path_of(std::size_t column, const std::string& name) const;

  /// As id_of gives it.
  virtual std::optional<std::int64_t> id(std::size_t column) = 0;

  /// Whether something other than a column says that a time limit was reached.
  virtual bool timed_out() { return false; }
};

/// What is wrong with the cell of one column.
class BadColumn : public BadCell {
 public:
  BadColumn(std::size_t at, const std::string& why) : BadCell(why), column(at) {}

  std::size_t column;
};

inline bool fits_float(double number) { return std::isfinite(static_cast<float>(number)); }

/// It serves one set of columns.
class PartReader {
 public:
  /// False if the log lacks the part, or has no value for it here. Throws BadColumn.
  bool read(StepCells& cells, const ColumnMap& columns, Part part, bool of_next);

  /// The rest is of the last value that was read. Its numbers are those of all its columns.
  const Cell& cell() const { return cell_; }

  /// Whether it lies otherwise than the value that `remember` last saw for its part.
  bool is_new() const { return outline_ != known_[static_cast<std::size_t>(part_)]; }
  void remember() { known_[static_cast<std::size_t>(part_)] = outline_; }

  /// How its numbers lie, in Boxes without bounds.
  Space space(StepCells& cells, const ColumnMap& columns);

  /// Whether that number was written in a list that is not all of integers.
  bool is_in_real_list(std::size_t number) const;

 private:
  bool read_column(StepCells& cells, const ColumnMap& columns, std::size_t column, Cell& cell);

  Part part_ = Part::mask;
  bool of_next_ = false;
  Cell cell_;
  Cell piece_;
  std::vector<std::int64_t> outline_;
  std::array<std::vector<std::int64_t>, kParts> known_;
  /// By column, as its cells so far have shown.
  std::vector<Count> counts_;
  /// The first number and the end of each such list.
  std::vector<std::pair<std::size_t, std::size_t>> real_lists_;
};

}  // namespace rollq::logs
