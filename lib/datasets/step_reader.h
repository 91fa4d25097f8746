// Checks steps one by one, whatever format they come in, and stages them.
#pragma once

#include <map>

#include "lib/datasets/part_reader.h"
#include "lib/datasets/staged_log.h"

namespace rollq::logs {

class StepReader {
 public:
  /// `seat` is the one that the log must fit, if that is known.
  StepReader(const DataSettings& settings, const Seat* seat, StagedLog& log)
      : settings_(settings), seat_(seat), log_(log) {}

  const DataSettings& settings() const { return settings_; }
  StagedLog& log() { return log_; }

  void begin_file(const std::string& name, Places places = Places::lines);

  /// The steps from here on have other columns.
  void forget_columns();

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

  /// Into `parts_.cell()`. False if the log lacks the part, or has no value for it here.
  bool read(Part part, bool of_next = false);
  void require(Part part);
  std::optional<double> number(Part part);
  bool flag(Part part);
  std::optional<std::int64_t> id(Part part);

  void note_unread();
  void read_observation(Part part, Bytes& frames);
  bool read_next();
  /// For a row that has only the observation that follows an episode's last step.
  bool takes_last_observation();
  void read_action();
  void read_mask(Part part, Bytes& mask);
  /// The numbers that `read` gave, in the order of a row of `space`.
  std::span<const double> in_row_order(Part part, const Space& space);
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
  PartReader parts_;
  /// By part, for values that lie as its last one did.
  std::array<ObservationMap, kParts> maps_;
  std::vector<double> ordered_;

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
