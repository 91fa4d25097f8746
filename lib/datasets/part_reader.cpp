#include "lib/datasets/part_reader.h"

#include <fmt/format.h>

namespace rollq::logs {
namespace {

void add_member(Space& dict, std::span<const std::string> path, Space value) {
  if (path.size() == 1) {
    value.name = path.front();
    return dict.members.push_back(std::move(value));
  }
  const bool is_open = !dict.members.empty() && dict.members.back().name == path.front() &&
                       dict.members.back().kind == Space::Kind::dict;
  if (!is_open) {
    dict.members.push_back({.kind = Space::Kind::dict, .name = path.front(), .inferred = true});
  }
  add_member(dict.members.back(), path.subspan(1), std::move(value));
}

}  // namespace

std::vector<std::string> StepCells::path_of(std::size_t /*column*/, const std::string& name) const {
  std::vector<std::string> path(1);
  for (const char letter : trimmed(name)) {
    if (letter == '.') {
      path.emplace_back();
    } else {
      path.back() += letter;
    }
  }
  return path;
}

bool PartReader::read_column(StepCells& cells, const ColumnMap& columns, std::size_t column,
                             Cell& cell) {
  counts_.resize(columns.names().size());
  Count& count = counts_[column];
  if (count == Count::unknown &&
      (part_ > Part::action || columns.form_of(part_) == ColumnMap::Form::numbered)) {
    count = Count::one;
  }
  cell.clear();
  try {
    if (!(of_next_ ? cells.read_next(column, count, cell) : cells.read(column, count, cell))) {
      return false;
    }
  } catch (const BadCell& error) {
    throw BadColumn(column, error.what());
  }
  count = cell.numbers.size() == 1 ? Count::one : Count::several;
  const auto bad = std::ranges::find_if_not(cell.numbers, fits_float);
  if (bad == cell.numbers.end() || part_ >= Part::probability) return true;
  throw BadColumn(column, fmt::format("{} is not a finite 32-bit number", *bad));
}

bool PartReader::read(StepCells& cells, const ColumnMap& columns, Part part, bool of_next) {
  const std::vector<std::size_t>& own = columns.of(part);
  if (own.empty()) return false;
  part_ = part;
  of_next_ = of_next;
  outline_.clear();
  real_lists_.clear();
  const auto note = [&](const Cell& cell, std::size_t first) {
    if (part <= Part::action) cell.add_outline(outline_);
    if (part != Part::action || cell.integers) return;
    if (!cell.is_ragged && !cell.shape.empty()) {
      real_lists_.emplace_back(first, first + cell.numbers.size());
    }
    for (std::size_t i = 1; cell.is_ragged && i < cell.marks.size(); ++i) {
      const Cell::Mark& start = cell.marks[i - 1];
      const Cell::Mark& end = cell.marks[i];
      if (start.kind != Cell::Mark::Kind::list || end.kind != Cell::Mark::Kind::end) continue;
      if (!start.integers) real_lists_.emplace_back(first + start.at, first + end.at);
    }
  };
  if (own.size() == 1) {
    const bool has_value = read_column(cells, columns, own.front(), cell_);
    note(cell_, 0);
    return has_value;
  }
  cell_.clear();
  std::optional<std::size_t> empty;
  for (const std::size_t column : own) {
    if (!read_column(cells, columns, column, piece_)) empty = empty.value_or(column);
    note(piece_, cell_.numbers.size());
    cell_.numbers.insert(cell_.numbers.end(), piece_.numbers.begin(), piece_.numbers.end());
    cell_.integers &= piece_.integers;
    cell_.is_ragged |= piece_.is_ragged;
  }
  if (cell_.numbers.empty()) return false;
  if (empty) throw BadColumn(*empty, "it has no value");
  if (columns.form_of(part) != ColumnMap::Form::members && !cell_.integers) {
    real_lists_ = {{0, cell_.numbers.size()}};
  }
  return true;
}

Space PartReader::space(StepCells& cells, const ColumnMap& columns) {
  const Part part = part_;
  const std::vector<std::size_t>& own = columns.of(part);
  const bool has_members = columns.form_of(part) == ColumnMap::Form::members;
  const bool is_numbered = columns.form_of(part) == ColumnMap::Form::numbered;
  if (own.size() == 1 && !has_members && !is_numbered) return cell_.space();
  Space all{.kind = has_members ? Space::Kind::dict : Space::Kind::tuple, .inferred = true};
  bool is_one_list = is_numbered;
  for (const std::size_t column : own) {
    read_column(cells, columns, column, piece_);
    const std::vector<std::string> path = cells.path_of(column, columns.names()[column]);
    const std::size_t skipped = has_members ? columns.depth_of(part) : path.size();
    add_member(all, std::span(path).subspan(std::min(skipped, path.size() - 1)), piece_.space());
    // After a point, a number may be the key of a Dict.
    is_one_list &= path.size() == 1 && piece_.shape.empty();
  }
  if (!is_one_list) return all;
  Space list = Space::box({std::ssize(own)});
  list.inferred = true;
  return list;
}

bool PartReader::is_in_real_list(std::size_t number) const {
  return std::ranges::any_of(
      real_lists_, [&](const auto& list) { return number >= list.first && number < list.second; });
}

}  // namespace rollq::logs
