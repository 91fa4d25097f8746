// Batches in a row, with each entry linked to its neighbours in its episode, whichever batch those
// came in. Stacks of frames and n-step transitions are put together as they are asked for.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>

#include "lib/batch/replay_batch.h"
#include "lib/batch/transitions.h"
#include "lib/core/narrow_rows.h"
#include "lib/job/job_settings.h"
#include "lib/model/policy.h"

namespace rollq {

/// Entries are numbered in the order in which they were added. What it answers depends only on the
/// batches that it holds, and not on those that it has dropped.
class TransitionStore {
 public:
  using SharedBatch = std::shared_ptr<const Columns>;

  /// Reads train.gamma and train.reward_scale. The first entry has the number
  /// `first`.
  TransitionStore(const TrainSettings& train, int n_step, Seat seat, std::int64_t first = 0);

  /// For rows that stand alone, as a log's do: each decision is ready at once, and a transition
  /// ends where its segment is cut. Returns the decisions' numbers.
  std::vector<std::int64_t> add_whole(const Columns& rows);

  /// For rows whose cut segments go on in later ones: the batch to add next.
  SharedBatch pack(const Columns& rows) const;

  /// Each returns the entries that may have become ready, or ceased to be.
  std::vector<std::int64_t> add(SharedBatch batch);
  std::vector<std::int64_t> drop_oldest();

  /// Whether the entry is held, is a decision, and has all its earlier frames and later steps.
  bool is_ready(std::int64_t number) const;

  /// Gathers the transitions of entries that are ready. Each weight is 1.
  void gather(std::span<const std::int64_t> numbers, const ObservationFilter& filter,
              Transitions& out) const;

  /// The two groups of columns of replay_copy.h, for a ring of so many places. The first is for the
  /// held entries from `begin` up to `end`, and the second for any entries.
  Columns copy_of_entries(std::int64_t begin, std::int64_t end, std::int64_t places) const;
  Columns copy_of_links(std::span<const std::int64_t> numbers, std::int64_t places) const;

  /// The entries held are those from `first` to `end` - 1.
  std::int64_t first() const { return first_; }
  std::int64_t end() const { return first_ + std::ssize(links_); }
  bool empty() const { return held_.empty(); }

  /// Oldest first.
  std::vector<SharedBatch> batches() const;

  /// The memory that a batch takes here, and that all do.
  static std::size_t bytes_for(const Columns& batch);
  std::size_t bytes() const { return bytes_; }

 private:
  /// A batch, with its columns found once.
  struct StoredBatch {
    SharedBatch batch;
    ByteView frames, actions, masks, roles;
    std::span<const float> rewards;
    /// Empty unless its frames are narrow.
    RowLayout layout;
  };

  struct Link {
    const StoredBatch* held = nullptr;
    std::uint32_t index = 0;
    /// How far back and ahead its neighbours are; 0 if it has none.
    std::int32_t back = 0;
    std::int32_t ahead = 0;

    bool is(std::uint8_t role) const { return (held->roles[index] & role) != 0; }
    ByteView row_of(ByteView StoredBatch::* column, std::size_t size) const {
      return (held->*column).subspan(index * size, size);
    }
  };

  /// The steps from one decision on.
  struct Stride {
    std::int64_t last = 0;
    double reward = 0;
    double discount = 1;
    bool is_whole = true;
  };

  const Link& link(std::int64_t number) const { return links_[number - first_]; }
  void resume(const AgentKey& key, std::vector<std::int64_t>& changed);
  Stride stride_from(std::int64_t number) const;
  void shape(std::size_t count, Transitions& out) const;
  void write_frame(const Link& at, std::uint8_t* frame) const;
  void write_stack(std::int64_t number, std::span<std::uint8_t> stack) const;

  Seat seat_;
  int n_step_;
  double gamma_;
  double reward_scale_;
  std::size_t frame_bytes_;

  /// Links point into it, so a store is not copied.
  std::deque<std::unique_ptr<const StoredBatch>> held_;
  std::deque<Link> links_;
  std::int64_t first_;
  /// The last entry of each episode that a later batch is to go on with.
  std::map<AgentKey, std::int64_t> paused_;
  std::size_t bytes_ = 0;
};

}  // namespace rollq
