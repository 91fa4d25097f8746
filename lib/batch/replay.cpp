#include "lib/batch/replay.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "lib/batch/clipped_actions.h"
#include "lib/batch/rows.h"
#include "lib/core/memory.h"
#include "lib/core/portable_math.h"

namespace rollq {
namespace {

constexpr double kReplayMegabyte = 1e6;
/// In bytes. A copy takes all its room at once, on a GPU that other processes may share.
constexpr double kLargestCopy = 2000 * kReplayMegabyte;
/// Bounds the pinned memory that a whole replay passes through after a resume.
constexpr std::int64_t kEntriesInWrite = 4096;
/// Keeps replay's draws apart from the other streams of Purpose::shuffle.
constexpr std::uint64_t kReplayStream = 0x7265706c6179;

// The parts of SavedReplay::state.
constexpr std::string_view kCountsPart = "counts";
constexpr std::string_view kTopPriorityPart = "top_priority";
constexpr std::string_view kPrioritiesPart = "priorities";

}  // namespace

std::int64_t gradient_steps_for(std::int64_t rows, const ReplaySettings& settings) {
  const auto counted =
      static_cast<double>(std::max<std::int64_t>(rows - settings.learning_starts, 0));
  return static_cast<std::int64_t>(counted * settings.ratio);
}

float priority_of(float error, double exponent) {
  constexpr float kLittle = 1e-6F;
  // An error that is not finite ends the job at the end of its update, and must not derail a draw.
  const float size = std::isfinite(error) ? std::abs(error) : 0;
  return portable::pow(size + kLittle, static_cast<float>(exponent));
}

void to_importance_weights(std::span<float> priorities, double correction) {
  const float least = std::ranges::min(priorities);
  for (float& priority : priorities) {
    priority = portable::pow(least / priority, static_cast<float>(correction));
  }
}

ReplayForm replay_form(const ReplaySettings& settings, const Seat& seat, bool on_device) {
  // An entry also has its action, its outcome, and the places of two stacks of frames.
  const std::size_t entry_bytes = seat.observation.size() * size_of(seat.observation.dtype) +
                                  4 * (seat.action.size() + 2 * seat.frame_stack + 4);
  const double bytes = static_cast<double>(entry_bytes) * static_cast<double>(settings.rows);
  const bool is_copied = on_device && settings.priority_exponent == 0 && bytes <= kLargestCopy;
  return {settings.minibatch, is_copied ? settings.rows : 0, seat.masked};
}

Replay::Replay(const JobSettings& job, const ReplaySettings& settings, const Seat& seat)
    : job_(job),
      settings_(settings),
      seat_(seat),
      store_(job.train, settings.n_step, seat),
      priorities_(static_cast<std::size_t>(settings.rows)) {}

std::size_t Replay::place_of(std::int64_t number) const {
  return static_cast<std::size_t>(number % settings_.rows);
}

std::int64_t Replay::number_at(std::size_t place) const {
  const auto ahead = static_cast<std::int64_t>(place - place_of(store_.first()));
  return store_.first() + (ahead < 0 ? ahead + settings_.rows : ahead);
}

std::int64_t Replay::add(const Columns& rows) {
  TransitionStore::SharedBatch batch = store_.pack(rows);
  make_room_for(*batch);
  weigh(store_.add(std::move(batch)));
  random_ = RandomStream(derive_key(static_cast<std::uint64_t>(job_.seed), Purpose::shuffle,
                                    static_cast<std::uint64_t>(batches_added_++), kReplayStream));
  const std::int64_t taken = gradient_steps_for(rows_added_, settings_);
  rows_added_ += std::ssize(rows.get<float>(row::kReward));
  if (priorities_.total() == 0 && store_.first() > 0) {
    throw InputError(
        "replay drops its rows before the steps after them arrive, so nothing can be learnt; raise "
        "train.replay_megabytes, or lower train.n_step");
  }
  if (priorities_.total() == 0) return 0;
  planned_ = 0;
  return unplanned_ = gradient_steps_for(rows_added_, settings_) - taken;
}

void Replay::prefill(Columns rows) {
  // What a Gaussian drew past the bounds is not what its environment got.
  if (seat_.action.kind == FlatSpace::Kind::box) {
    clip_actions(seat_.action, rows.set(row::kAction, rows.at(row::kAction).clone()).as<float>());
  }
  auto batch = std::make_shared<const Columns>(replay_batch_of(rows, seat_));
  make_room_for(*batch);
  weigh(store_.add(std::move(batch)));
  ++batches_added_;
  rows_added_ += std::ssize(rows.get<float>(row::kReward));
}

bool Replay::has_room(std::int64_t entries, std::size_t bytes) const {
  return store_.end() - store_.first() + entries <= settings_.rows &&
         static_cast<double>(store_.bytes() + priorities_.bytes() + bytes) <=
             settings_.megabytes * kReplayMegabyte;
}

void Replay::make_room_for(const Columns& batch) {
  const std::int64_t entries = std::ssize(batch.at(replay_batch::kRole).bytes());
  const std::size_t bytes = TransitionStore::bytes_for(batch);
  while (!has_room(entries, bytes) && !store_.empty()) weigh(store_.drop_oldest());
  // The system would kill the process without a word. The rest of the job needs room as well.
  const auto held = static_cast<std::int64_t>(store_.bytes() + priorities_.bytes() + bytes);
  if (held > usable_memory() / 5 * 4) {
    throw_out_of_memory(fmt::format(
        "a replay of {}; lower train.replay_rows or train.replay_megabytes", format_bytes(held)));
  }
  if (has_room(entries, bytes)) return;
  throw InputError(fmt::format(
      "one batch takes {} rows and {:.3f} MB of replay, and train.replay_rows is {} and "
      "train.replay_megabytes {}; raise those, or lower rollout.envs or rollout.steps",
      entries, static_cast<double>(priorities_.bytes() + bytes) / kReplayMegabyte, settings_.rows,
      settings_.megabytes));
}

void Replay::weigh(std::span<const std::int64_t> changed) {
  for (const std::int64_t number : changed) {
    const std::size_t place = place_of(number);
    const bool is_ready = store_.is_ready(number);
    if (is_ready == (priorities_.mass(place) > 0)) continue;
    priorities_.set(place, is_ready ? top_priority_ : 0);
    if (copied_end_) uncopied_.push_back(number);
  }
}

void Replay::update_copy() {
  if (!copied_end_) {
    copy_->clear();
    uncopied_.resize(store_.end() - store_.first());
    std::iota(uncopied_.begin(), uncopied_.end(), store_.first());
  }
  for (std::int64_t next = std::max(copied_end_.value_or(0), store_.first()); next < store_.end();
       next += kEntriesInWrite) {
    copy_->write(store_.copy_of_entries(next, std::min(next + kEntriesInWrite, store_.end()),
                                        settings_.rows));
  }
  copied_end_ = store_.end();
  if (uncopied_.empty()) return;
  // A dropped entry's place may have passed to a new one.
  for (std::int64_t& number : uncopied_) number = number_at(place_of(number));
  std::ranges::sort(uncopied_);
  uncopied_.erase(std::ranges::unique(uncopied_).begin(), uncopied_.end());
  copy_->write(store_.copy_of_links(std::exchange(uncopied_, {}), settings_.rows));
}

void Replay::plan_in_copy(const ObservationFilter& filter) {
  update_copy();
  planned_ = std::clamp<std::int64_t>(unplanned_, 1, ReplayCopy::kMostPlanned);
  unplanned_ -= planned_;
  copy_->plan(planned_, random_, filter);
  random_ = RandomStream(random_.key(), random_.position() + planned_ * settings_.minibatch);
}

const Transitions& Replay::draw(const ObservationFilter& filter, std::int64_t steps) {
  if (copy_ != nullptr) {
    if (planned_ == 0) plan_in_copy(filter);
    --planned_;
    return transitions_;
  }
  const auto count = static_cast<std::size_t>(settings_.minibatch);
  // One from each of as many equal stretches of all the mass.
  const double stretch = priorities_.total() / static_cast<double>(count);
  drawn_.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    drawn_[i] = number_at(priorities_.find((static_cast<double>(i) + random_.uniform()) * stretch));
  }
  store_.gather(drawn_, filter, transitions_);
  if (!is_prioritized()) return transitions_;
  for (std::size_t i = 0; i < count; ++i) {
    transitions_.weights[i] = static_cast<float>(priorities_.mass(place_of(drawn_[i])));
  }
  to_importance_weights(transitions_.weights, settings_.priority_correction.at(steps));
  return transitions_;
}

void Replay::prioritize(std::span<const float> errors) {
  if (!is_prioritized()) return;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const float priority = priority_of(errors[i], settings_.priority_exponent);
    priorities_.set(place_of(drawn_[i]), priority);
    top_priority_ = std::max(top_priority_, priority);
  }
}

Metrics Replay::metrics() const {
  const auto bytes = static_cast<double>(store_.bytes() + priorities_.bytes());
  return {{"replay_rows", static_cast<double>(store_.end() - store_.first())},
          {"replay_megabytes", bytes / kReplayMegabyte}};
}

SavedReplay Replay::save() const {
  SavedReplay saved{.batches = store_.batches()};
  saved.first_batch = batches_added_ - std::ssize(saved.batches);
  saved.state.set(kCountsPart, Column::of(std::array{store_.first(), rows_added_}));
  if (!is_prioritized()) return saved;
  saved.state.set(kTopPriorityPart, Column::of(std::array{top_priority_}));
  std::int64_t number = store_.first();
  for (float& priority : saved.state.add<float>(kPrioritiesPart, {store_.end() - number})) {
    priority = static_cast<float>(priorities_.mass(place_of(number++)));
  }
  return saved;
}

void Replay::load(const SavedReplay& saved) {
  const auto counts = saved.state.get<std::int64_t>(kCountsPart, {2});
  if (counts[0] < 0) throw FormatError("the saved replay starts before its first row");
  store_ = TransitionStore(job_.train, settings_.n_step, seat_, counts[0]);
  for (const TransitionStore::SharedBatch& batch : saved.batches) {
    check_replay_batch(*batch, seat_);
    store_.add(batch);
  }
  copied_end_.reset();
  rows_added_ = counts[1];
  batches_added_ = saved.first_batch + std::ssize(saved.batches);
  std::span<const float> priorities;
  if (is_prioritized()) {
    top_priority_ = saved.state.get<float>(kTopPriorityPart, {1}).front();
    priorities = saved.state.get<float>(kPrioritiesPart, {store_.end() - counts[0]});
  }
  while (!has_room(0, 0) && !store_.empty()) store_.drop_oldest();
  priorities_ = SumTree(static_cast<std::size_t>(settings_.rows));
  for (std::int64_t number = store_.first(); number < store_.end(); ++number) {
    if (!store_.is_ready(number)) continue;
    priorities_.set(place_of(number), is_prioritized() ? priorities[number - counts[0]] : 1);
  }
}

}  // namespace rollq
