#include "lib/datasets/step_reader.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/portable_math.h"
#include "lib/core/text.h"

namespace rollq::logs {
namespace {

/// The bytes of a row's episode, agent, policy, flags, reward and probability.
constexpr std::size_t kOtherRowBytes = 27;
/// How far past 1 rounding may take a probability.
constexpr double kRoundingOfOne = 1e-5;

}  // namespace

void StepReader::begin_file(const std::string& name, Places places) {
  end_run();
  forget_columns();
  log_.files.push_back({name, log_.rows(), places});
}

void StepReader::forget_columns() { parts_ = {}; }

void StepReader::add(StepCells& cells, const ColumnMap& columns, std::int64_t line) {
  cells_ = &cells;
  columns_ = &columns;
  log_.lines.add(static_cast<std::uint32_t>(line));
  if (log_.rows() == log_.files.back().first_row + 1) note_unread();
  if (!read(Part::action)) {
    if (!takes_last_observation()) refuse(Part::action, "it has no value");
    return;
  }
  read_action();
  require(Part::observation);
  read_observation(Part::observation, frames_);
  log_.observations.append(ByteView(frames_).last(log_.form->frame_bytes()));
  read_mask(Part::mask, mask_);
  log_.masks.append(mask_);
  const std::optional<double> reward = number(Part::reward);
  if (!reward) refuse(Part::reward, "it has no value");
  log_.rewards.add(static_cast<float>(*reward));
  log_.log_probs.add(read_log_prob());

  const Run row = read_position();
  if (!continues_run(row)) {
    end_run();
    run_ = row;
    earlier_frames_.assign(frames_.begin(), frames_.end() - log_.form->frame_bytes());
  }
  run_->ending = row.ending;
  run_->has_next = read_next();
  read_mask(Part::next_mask, next_mask_);
  check_size();
}

void StepReader::note_unread() {
  const std::string unread = columns_->unread();
  if (unread.empty()) return;
  std::string note = fmt::format("these columns are not read: {}; see [data.columns]", unread);
  if (!holds(log_.notes, note)) log_.notes.push_back(std::move(note));
}

void StepReader::refuse(Part part, std::string_view why) const {
  throw InputError(
      fmt::format("{}: {}", log_.place_of(log_.rows() - 1, columns_->name_of(part)), why));
}

bool StepReader::read(Part part, bool of_next) {
  try {
    return parts_.read(*cells_, *columns_, part, of_next);
  } catch (const BadColumn& error) {
    const std::string name = printable(shortened(columns_->names()[error.column], 60));
    throw InputError(fmt::format("{}: {}", log_.place_of(log_.rows() - 1, name), error.what()));
  }
}

void StepReader::require(Part part) {
  if (!read(part)) refuse(part, "it has no value");
}

std::optional<double> StepReader::number(Part part) {
  if (!read(part)) return std::nullopt;
  const std::vector<double>& numbers = parts_.cell().numbers;
  if (numbers.size() == 1) return numbers.front();
  refuse(part, fmt::format("it has {} numbers, and not one", numbers.size()));
}

bool StepReader::flag(Part part) {
  if (!columns_->has(part)) return false;
  const std::optional<double> value = number(part);
  if (!value) refuse(part, "it has no value; write true or false");
  if (*value != 0 && *value != 1) refuse(part, fmt::format("{} is neither true nor false", *value));
  return *value == 1;
}

std::optional<std::int64_t> StepReader::id(Part part) {
  if (!columns_->has(part)) return std::nullopt;
  try {
    if (const auto found = cells_->id(columns_->of(part).front())) return found;
  } catch (const BadCell& error) {
    refuse(part, error.what());
  }
  refuse(part, "it has no value");
}

void StepReader::read_observation(Part part, Bytes& frames) {
  ObservationMap& map = maps_[static_cast<std::size_t>(part)];
  try {
    if (parts_.is_new()) {
      const Space logged = parts_.space(*cells_, *columns_);
      const Seat* written = log_.written_seat ? &*log_.written_seat : nullptr;
      if (!log_.form && seat_ == nullptr && log_.stated_observation) {
        const Seat stated = Seat::of("agent", {*log_.stated_observation, Space::discrete(1)});
        log_.form.emplace(logged, parts_.cell(), settings_, &stated, written);
      }
      if (!log_.form) log_.form.emplace(logged, parts_.cell(), settings_, seat_, written);
      map = log_.form->map_from(logged, parts_.cell(), written);
      parts_.remember();
    }
    log_.form->write(parts_.cell(), map, frames);
  } catch (const BadCell& error) {
    refuse(part, error.what());
  }
}

bool StepReader::read_next() {
  const bool of_next =
      !columns_->has(Part::next_observation) &&
      std::ranges::all_of(columns_->of(Part::observation),
                          [&](std::size_t column) { return cells_->has_next(column); });
  const Part part = of_next ? Part::observation : Part::next_observation;
  if (!read(part, of_next)) {
    next_frames_ = frames_;
    return false;
  }
  read_observation(part, next_frames_);
  return true;
}

bool StepReader::takes_last_observation() {
  if (!run_ || read(Part::reward) || !read(Part::observation)) return false;
  read_observation(Part::observation, frames_);
  const auto agent = static_cast<std::int32_t>(id(Part::agent).value_or(0) & INT32_MAX);
  if (id(Part::episode).value_or(run_->episode) != run_->episode || agent != run_->agent) {
    return false;
  }
  // Its flags may be empty too, if the step before has them.
  if (run_->ending == SegmentEnd::cut && (read(Part::terminated) || read(Part::truncated))) {
    run_->ending = read_ending();
  }
  counters_[agent] = {run_->episode + 1};
  next_frames_ = frames_;
  run_->has_next = true;
  if (read(Part::mask)) read_mask(Part::mask, next_mask_);
  end_run();
  log_.lines.drop_last(sizeof(std::uint32_t));
  return true;
}

std::span<const double> StepReader::in_row_order(Part part, const Space& space) {
  ObservationMap& map = maps_[static_cast<std::size_t>(part)];
  try {
    if (parts_.is_new()) {
      map = map_observations(parts_.space(*cells_, *columns_), space, ValueLayout::declared);
      parts_.remember();
    }
  } catch (const SpaceMismatch& error) {
    refuse(part, error.what());
  }
  ordered_.clear();
  for (const std::uint32_t source : map.source) ordered_.push_back(parts_.cell().numbers[source]);
  return ordered_;
}

void StepReader::read_action() {
  const Cell& cell = parts_.cell();
  if (log_.rows() == 1) {
    log_.action = parts_.space(*cells_, *columns_);
    log_.action_size = std::max<std::size_t>(cell.numbers.size(), 1);
    log_.has_real_lists.resize(log_.action_size);
    log_.action_column = columns_->name_of(Part::action);
    log_.has_drawn_actions = columns_->has_drawn_actions();
  }
  if (cell.numbers.size() != log_.action_size) {
    refuse(Part::action,
           fmt::format("it has {}, where an action has {}",
                       counted(std::ssize(cell.numbers), "number"), log_.action_size));
  }
  if (columns_->has_drawn_actions() != log_.has_drawn_actions) {
    refuse(Part::action, fmt::format(R"(only some steps have {}; set data.columns.action = )"
                                     R"("actions" to read all in the environment's units)",
                                     kDrawnActions));
  }
  log_.is_rllibs |= columns_->is_rllibs();
  for (const double number : in_row_order(Part::action, log_.action)) {
    log_.actions.add(static_cast<float>(number));
  }
  const std::vector<std::uint32_t>& sources = maps_[static_cast<std::size_t>(Part::action)].source;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (parts_.is_in_real_list(sources[i])) log_.has_real_lists[i] = true;
  }
}

void StepReader::read_mask(Part part, Bytes& mask) {
  const bool of_next = part == Part::next_mask && !columns_->has(part) &&
                       columns_->has(Part::mask) && cells_->has_next(columns_->of(Part::mask)[0]);
  const bool is_optional = part == Part::next_mask;
  if (of_next) part = Part::mask;
  const bool is_there = read(part, of_next);
  const std::size_t size = is_there ? parts_.cell().numbers.size() : 0;
  if (!is_optional && log_.rows() == 1) log_.mask_size = size;
  if (is_optional && (!is_there || log_.mask_size == 0)) return mask.assign(log_.mask_size, 1);
  if (size != log_.mask_size) {
    throw InputError(fmt::format(
        "{}: its mask has {}, and that of {} has {}",
        log_.place_of(log_.rows() - 1, columns_->has(part) ? columns_->name_of(part) : "mask"),
        counted(static_cast<std::int64_t>(size), "number"), log_.place_of(0), log_.mask_size));
  }
  mask.clear();
  if (!is_there) return;
  const Space own = parts_.is_new() ? parts_.space(*cells_, *columns_) : Space();
  for (const double legal : in_row_order(part, own)) {
    if (legal != 0 && legal != 1) refuse(part, fmt::format("{} is neither 0 nor 1", legal));
    mask.push_back(legal == 1 ? 1 : 0);
  }
}

void StepReader::note_fault(Part part, std::string& first, std::string_view why,
                            double value) const {
  if (!first.empty()) return;
  const std::size_t row = log_.rows() - 1;
  first = fmt::format(
      "{}: {}",
      columns_->has(part) ? log_.place_of(row, columns_->name_of(part)) : log_.place_of(row),
      fmt::format(fmt::runtime(why), value));
}

float StepReader::read_log_prob() {
  const std::optional<double> chance = number(Part::probability);
  const std::optional<double> logarithm = number(Part::log_probability);
  const Part part =
      logarithm || !columns_->has(Part::probability) ? Part::log_probability : Part::probability;
  std::string& fault = log_.probability_fault;
  if (!chance && !logarithm) {
    note_fault(part, fault,
               columns_->has(part) ? "the action's probability is missing"
                                   : "no column has the action's probability; see "
                                     "data.columns.probability");
    return 0;
  }
  const double log_prob = logarithm ? *logarithm : portable::log(*chance);
  if (!fits_float(log_prob)) {
    note_fault(part, fault,
               logarithm ? "{} is impossible for the log-probability of an action that was taken"
                         : "{} is impossible for the probability of an action that was taken",
               logarithm ? *logarithm : *chance);
    return 0;
  }
  if (chance && logarithm) {
    // The slack allows for two decimals, and a 32-bit probability may have underflowed.
    const double expected = portable::exp(log_prob);
    const bool agrees = (*chance > 0 || (*chance == 0 && expected < 1e-37)) &&
                        std::abs(*chance - expected) <= 0.006 + 0.006 * expected;
    if (!agrees) {
      note_fault(Part::probability, fault,
                 "{} is impossible as a probability with the step's log-probability", *chance);
      return 0;
    }
  }
  if (log_prob > kRoundingOfOne) {
    note_fault(part, log_.first_density, "{} is impossible, since no probability is over 1",
               logarithm ? *logarithm : *chance);
  }
  return static_cast<float>(log_prob);
}

SegmentEnd StepReader::read_ending() {
  log_.are_decisions |= !columns_->has_ends();
  if (!columns_->has_ends()) return SegmentEnd::terminated;
  const bool terminated = flag(Part::terminated);
  const bool truncated = flag(Part::truncated) || cells_->timed_out();
  log_.has_terminated |= columns_->has(Part::terminated);
  log_.has_done_flag |= columns_->has_done_flag();
  log_.has_truncated |= truncated || columns_->has(Part::truncated);
  if (truncated && (!terminated || columns_->has_done_flag())) return SegmentEnd::truncated;
  return terminated ? SegmentEnd::terminated : SegmentEnd::cut;
}

Run StepReader::read_position() {
  Run row{.agent = static_cast<std::int32_t>(id(Part::agent).value_or(0) & INT32_MAX),
          .first = static_cast<std::uint32_t>(log_.rows() - 1),
          .ending = read_ending()};
  log_.has_several_agents |= run_ && run_->agent != row.agent;
  if (columns_->has(Part::step)) {
    const std::optional<double> step = number(Part::step);
    if (!step) refuse(Part::step, "it has no value");
    if (*step < 0 || *step >= INT32_MAX || *step != std::trunc(*step)) {
      refuse(Part::step,
             fmt::format(R"({} is no step's number; if the column holds something else, set )"
                         R"(data.columns.step = "none")",
                         *step));
    }
    row.step = static_cast<std::int32_t>(*step);
  }
  if (const std::optional<std::int64_t> episode = id(Part::episode)) {
    row.episode = *episode;
    return row;
  }
  Counter& counter = counters_[row.agent];
  if (row.step >= 0 && row.step <= counter.step) ++counter.episode;
  // A list that ends with an observation holds an episode, unless the next one goes on from there.
  const bool starts_list =
      cells_->is_first_of_list() && cells_->has_next(columns_->of(Part::observation).front());
  if (starts_list && run_ && run_->episode == counter.episode && next_frames_ != frames_) {
    ++counter.episode;
  }
  row.episode = counter.episode;
  counter =
      row.ending == SegmentEnd::cut ? Counter{row.episode, row.step} : Counter{row.episode + 1};
  return row;
}

bool StepReader::continues_run(const Run& row) const {
  if (!run_ || run_->ending != SegmentEnd::cut) return false;
  if (run_->episode != row.episode || run_->agent != row.agent) return false;
  const std::int64_t expected =
      run_->step < 0 ? -1 : std::int64_t{run_->step} + row.first - run_->first;
  const std::size_t size = log_.form->frame_bytes();
  return row.step == expected &&
         (!run_->has_next ||
          log_.form->is_same(ByteView(next_frames_).last(size), ByteView(frames_).last(size)));
}

void StepReader::end_run() {
  if (!run_) return;
  const ByteView next = ByteView(next_frames_).last(log_.form->frame_bytes());
  run_->next_hash = frame_hash(next);
  log_.runs.add(*run_);
  log_.edges.add({earlier_frames_, next, next_mask_});
  run_.reset();
}

void StepReader::check_size() const {
  const std::size_t row =
      log_.form->frame_bytes() + log_.action_size * sizeof(float) + log_.mask_size + kOtherRowBytes;
  if (std::max(row * log_.rows(), log_.edges.bytes()) <= kMaxColumnsBytes) return;
  throw InputError(
      fmt::format("{}: by here the steps take over {} MiB, the limit for a log; use "
                  "fewer files",
                  log_.place_of(log_.rows() - 1), kMaxColumnsBytes >> 20));
}

}  // namespace rollq::logs
