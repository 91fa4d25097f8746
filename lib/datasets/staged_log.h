// A log's steps in the order of its files, before they are joined into episodes.
#pragma once

#include <cstdio>
#include <memory>
#include <optional>

#include "lib/batch/recorder.h"
#include "lib/datasets/column_builder.h"
#include "lib/datasets/observation_form.h"

namespace rollq::logs {

/// Rows that follow each other both in a file and in an episode.
struct Run {
  std::int64_t episode = 0;
  std::int32_t agent = 0;
  /// The step number of its first row; -1 if the log numbers no steps.
  std::int32_t step = -1;
  /// The limit of a log's size leaves these bits enough.
  std::uint32_t first : 28 = 0;
  /// As its last row's flags have it.
  SegmentEnd ending : 2 = SegmentEnd::cut;
  bool has_next : 1 = false;
  /// The hash of the frame that follows it, which then seldom has to be read from the disk.
  std::uint32_t next_hash = 0;
};

inline std::uint32_t frame_hash(ByteView frame) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(text_of(frame)));
}

/// What lies just outside each run. It is on disk, because in a shuffled log each row is a run.
class RunEdges {
 public:
  struct Edge {
    ByteView earlier_frames;
    /// The run's own last frame, if the log does not have the next.
    ByteView next_frame;
    ByteView next_mask;
  };

  /// Every edge has the sizes of the first, and all are added before any is read.
  void add(const Edge& edge);

  /// It holds until the next call.
  Edge at(std::size_t run);

  std::size_t bytes() const { return bytes_; }

 private:
  /// Its first part stays in memory, so a small log needs no file.
  Bytes first_;
  std::shared_ptr<std::FILE> rest_;
  Bytes last_read_;
  std::size_t earlier_size_ = 0;
  std::size_t frame_size_ = 0;
  std::size_t bytes_ = 0;
};

/// What messages count in a file: its lines from 1, or its rows from 0, as NumPy and pandas do.
enum class Places : std::uint8_t { lines, rows };

struct StagedLog {
  struct File {
    std::string name;
    std::size_t first_row = 0;
    Places places = Places::lines;
  };

  std::vector<File> files;
  /// One for each row: u32, a frame, f32[action_size], u8[mask_size], f32 and f32.
  ColumnBuilder lines, observations, actions, masks, rewards, log_probs;
  ColumnBuilder runs;
  RunEdges edges;

  std::optional<ObservationForm> form;
  /// What the log says of itself, if rollq wrote it.
  std::optional<Seat> written_seat;
  std::string last_seat_note;
  /// The spaces that a data set declares. Its columns hold their values as an environment has them.
  std::optional<Space> stated_observation;
  std::optional<Space> stated_action;
  /// The first action as it was logged, in Boxes. `actions` holds rows of it.
  Space action;
  std::size_t action_size = 0;
  std::size_t mask_size = 0;
  std::string action_column;
  bool has_drawn_actions = false;
  /// For each element of a row of `action`, whether it was ever written as a list, and not of
  /// integers.
  std::vector<bool> has_real_lists;
  bool is_rllibs = false;
  /// No column says where an episode ends, since each row is one.
  bool are_decisions = false;
  bool has_terminated = false;
  /// That column is a flag which a time limit sets too.
  bool has_done_flag = false;
  bool has_truncated = false;
  bool has_several_agents = false;

  /// The first probability that is missing or impossible, and the first that only a density can be.
  std::string probability_fault;
  std::string first_density;
  std::vector<std::string> notes;

  /// Sets `written_seat`. Throws FormatError if the note is damaged or contradicts an earlier one.
  void take_seat_note(std::string note);

  std::size_t rows() const { return lines.as<std::uint32_t>().size(); }
  std::size_t file_of(std::size_t row) const;

  /// "logs.json:12, step 3 of the line", or "logs.npz, row 11"
  std::string place_of(std::size_t row) const;
  std::string place_of(std::size_t row, std::string_view column) const;
};

}  // namespace rollq::logs
