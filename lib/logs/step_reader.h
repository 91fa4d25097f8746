// Checks steps one by one, whatever format they come in, and stages them.
#pragma once

#include <map>

#include "lib/logs/column_map.h"
#include "lib/logs/staged_log.h"

namespace rollq::logs {

/// One step as a format has it. Each call may throw BadCell.
class StepCells {
 public:
  virtual ~StepCells() = default;

  /// Into an empty cell. False if the column has no value here.
  virtual bool read(std::size_t column, Cell& cell) = 0;

  /// As id_of gives it.
  virtual std::optional<std::int64_t> id(std::size_t column) = 0;

  /// Whether something other than a column says that a time limit was reached.
  virtual bool timed_out() { return false; }
};

class StepReader {
 public:
  /// `seat` is the one that the log must fit, if that is known.
  StepReader(const DataSettings& settings, const Seat* seat, StagedLog& log)
      : settings_(settings), seat_(seat), log_(log) {}

  const DataSettings& settings() const { return settings_; }
  StagedLog& log() { return log_; }

  void begin_file(const std::string& name);

  /// Throws InputError, naming file, line and column. `columns` must have no problem.
  void add(StepCells& cells, const ColumnMap& columns, std::int64_t line);

  /// After the last step of the last file.
  void finish() { end_run(); }

 private:
  /// Where an agent is, in a log that does not number its episodes.
  struct Counter {
    std::int64_t episode = 0;
    std::int32_t step = -1;
  };

  [[noreturn]] void refuse(Part part, std::string_view why) const;
  [[noreturn]] void refuse_column(std::size_t column, std::string_view why) const;

  /// Into `cell_`. False if the log lacks the part, or has no value for it here.
  bool read(Part part);
  bool read_column(std::size_t column, Cell& cell, bool is_probability);
  void require(Part part);
  std::optional<double> number(Part part);
  bool flag(Part part);
  std::optional<std::int64_t> id(Part part);

  void note_unread();
  void read_observation();
  bool read_next();
  void read_action();
  void read_mask(Part part, Bytes& mask);
  float read_log_prob();
  void note_fault(Part part, std::string& first, std::string_view why, double value = 0) const;
  SegmentEnd read_ending();
  Run read_position();
  bool continues_run(const Run& row) const;
  void end_run();
  void check_size() const;

  const DataSettings& settings_;
  const Seat* seat_;
  StagedLog& log_;
  StepCells* cells_ = nullptr;
  const ColumnMap* columns_ = nullptr;
  Cell cell_;
  Cell piece_;

  Bytes frames_;
  Bytes mask_;
  /// The run that the last row belongs to, with what lies before and after it so far.
  std::optional<Run> run_;
  Bytes earlier_frames_;
  Bytes next_frames_;
  Bytes next_mask_;
  std::map<std::int32_t, Counter> counters_;
};

}  // namespace rollq::logs
