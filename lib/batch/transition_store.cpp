#include "lib/batch/transition_store.h"

#include <numeric>

#include "lib/batch/replay_copy.h"
#include "lib/batch/rows.h"
#include "lib/model/staged.h"

namespace rollq {

TransitionStore::TransitionStore(const TrainSettings& train, int n_step, Seat seat,
                                 std::int64_t first)
    : seat_(std::move(seat)),
      n_step_(n_step),
      gamma_(train.gamma),
      reward_scale_(train.reward_scale),
      frame_bytes_(seat_.observation.size() * size_of(seat_.observation.dtype)),
      first_(first) {}

std::vector<std::int64_t> TransitionStore::add_whole(const Columns& rows) {
  std::vector<std::int64_t> numbers = add(std::make_shared<Columns>(replay_batch_of(rows, seat_)));
  std::erase_if(numbers, [&](std::int64_t number) { return !is_ready(number); });
  return numbers;
}

TransitionStore::SharedBatch TransitionStore::pack(const Columns& rows) const {
  return std::make_shared<Columns>(
      replay_batch_of(rows, seat_, [&](const AgentKey& key) { return paused_.contains(key); }));
}

std::vector<std::int64_t> TransitionStore::add(SharedBatch batch) {
  const Columns& columns = *batch;
  bytes_ += bytes_for(columns);
  const Column* layout = columns.find(replay_batch::kLayout);
  const StoredBatch& held = *held_.emplace_back(std::make_unique<StoredBatch>(StoredBatch{
      std::move(batch), columns.at(row::kObservation).bytes(), columns.at(row::kAction).bytes(),
      seat_.masked ? columns.at(row::kMask).bytes() : ByteView(),
      columns.at(replay_batch::kRole).bytes(), columns.get<float>(row::kReward),
      layout == nullptr ? RowLayout() : layout->as<std::int32_t>()}));
  auto keys = columns.get<std::int64_t>(replay_batch::kKeys);
  const auto next_key = [&] {
    const AgentKey key(keys[0], keys[1]);
    keys = keys.subspan(2);
    return key;
  };
  std::vector<std::int64_t> changed;
  for (std::uint32_t index = 0; index < held.roles.size(); ++index) {
    changed.push_back(end());
    Link& added = links_.emplace_back(Link{&held, index});
    if (added.is(replay_batch::kResumes)) {
      resume(next_key(), changed);
    } else if (!added.is(replay_batch::kOpens)) {
      added.back = links_[links_.size() - 2].ahead = 1;
    }
    if (added.is(replay_batch::kPauses)) paused_[next_key()] = end() - 1;
  }
  return changed;
}

void TransitionStore::resume(const AgentKey& key, std::vector<std::int64_t>& changed) {
  const auto paused = paused_.extract(key);
  if (paused.empty()) return;
  std::int64_t number = paused.mapped();
  links_.back().back = links_[number - first_].ahead =
      static_cast<std::int32_t>(end() - 1 - number);
  for (int step = 0; step < n_step_ && number >= first_; ++step) {
    changed.push_back(number);
    number -= link(number).back;
  }
}

std::vector<std::int64_t> TransitionStore::drop_oldest() {
  const StoredBatch& oldest = *held_.front();
  const std::int64_t kept = first_ + std::ssize(oldest.roles);
  std::vector<std::int64_t> changed(oldest.roles.size());
  std::iota(changed.begin(), changed.end(), first_);
  // These are the entries whose stacks reach back into it.
  for (std::int64_t dropped = first_; dropped < kept; ++dropped) {
    if (!link(dropped).is(replay_batch::kPauses)) continue;
    std::int64_t number = dropped;
    for (int frame = 1; frame < seat_.frame_stack; ++frame) {
      changed.push_back(number += link(number).ahead);
    }
  }
  const auto keys = oldest.batch->get<std::int64_t>(replay_batch::kKeys);
  for (std::size_t i = 0; i < keys.size(); i += 2) {
    const auto paused = paused_.find({keys[i], keys[i + 1]});
    if (paused != paused_.end() && paused->second < kept) paused_.erase(paused);
  }
  links_.erase(links_.begin(), links_.begin() + (kept - first_));
  first_ = kept;
  bytes_ -= bytes_for(*oldest.batch);
  held_.pop_front();
  return changed;
}

TransitionStore::Stride TransitionStore::stride_from(std::int64_t number) const {
  Stride stride{.last = number};
  for (int step = 0; step < n_step_; ++step) {
    const Link& at = link(stride.last);
    if (!at.is(replay_batch::kDecides)) break;
    stride.reward += stride.discount * at.held->rewards[at.index];
    if (at.is(replay_batch::kTerminates)) return {stride.last, stride.reward, 0};
    if (at.ahead == 0) return {.is_whole = false};
    stride.discount *= gamma_;
    stride.last += at.ahead;
  }
  return stride;
}

bool TransitionStore::is_ready(std::int64_t number) const {
  if (number < first_ || number >= end() || !link(number).is(replay_batch::kDecides)) return false;
  std::int64_t earlier = number;
  for (int frame = 1; frame < seat_.frame_stack; ++frame) {
    const Link& at = link(earlier);
    if (at.is(replay_batch::kOpens)) break;
    earlier -= at.back;
    if (at.back == 0 || earlier < first_) return false;
  }
  return stride_from(number).is_whole;
}

void TransitionStore::shape(std::size_t count, Transitions& out) const {
  out.weights.assign(count, 1);
  if (out.size() == count && !out.staged.empty()) return;
  out.rewards.resize(count);
  out.discounts.resize(count);
  const auto both = static_cast<std::int64_t>(2 * count);
  const auto frame = static_cast<std::int64_t>(seat_.observation.size());
  if (seat_.observation.is_image()) {
    out.staged.add<std::uint8_t>(staged::kObservation, {both * seat_.frame_stack, frame});
    const auto index = out.staged.add<std::int32_t>(staged::kFrames, {both, seat_.frame_stack});
    std::iota(index.begin(), index.end(), 0);
  } else {
    out.staged.add<float>(staged::kObservation, {both, seat_.frame_stack * frame});
  }
  out.staged.set(staged::kAction, Column(seat_.action.dtype, seat_.action.column_shape(count)));
  if (!seat_.masked) return;
  out.staged.add<std::uint8_t>(staged::kMask,
                               {both, static_cast<std::int64_t>(seat_.action.mask_size())});
}

void TransitionStore::write_frame(const Link& at, std::uint8_t* frame) const {
  if (const RowLayout layout = at.held->layout; layout.empty()) {
    std::ranges::copy(at.row_of(&StoredBatch::frames, frame_bytes_), frame);
  } else {
    widen(at.row_of(&StoredBatch::frames, narrow_size(layout)), layout,
          {reinterpret_cast<float*>(frame), seat_.observation.size()});
  }
}

void TransitionStore::write_stack(std::int64_t number, std::span<std::uint8_t> stack) const {
  for (std::size_t end = stack.size(); end > 0; end -= frame_bytes_) {
    write_frame(link(number), &stack[end - frame_bytes_]);
    number -= link(number).back;
  }
}

Columns TransitionStore::copy_of_entries(std::int64_t begin, std::int64_t end,
                                         std::int64_t places) const {
  const std::int64_t count = end - begin;
  const std::size_t mask_bytes = seat_.masked ? seat_.action.mask_size() : 0;
  Column frames(seat_.observation.dtype,
                {count, static_cast<std::int64_t>(seat_.observation.size())});
  Column actions(seat_.action.dtype, seat_.action.column_shape(count));
  const std::size_t action_bytes = actions.bytes().size() / count;
  Columns copy;
  const auto added = copy.add<std::int64_t>(replay_copy::kAdded, {count});
  std::span<std::uint8_t> masks;
  if (seat_.masked) {
    masks = copy.add<std::uint8_t>(row::kMask, {count, static_cast<std::int64_t>(mask_bytes)});
  }
  for (std::int64_t i = 0; i < count; ++i) {
    const Link& at = link(begin + i);
    added[i] = (begin + i) % places;
    write_frame(at, &frames.bytes()[i * frame_bytes_]);
    std::ranges::copy(at.row_of(&StoredBatch::actions, action_bytes),
                      &actions.bytes()[i * action_bytes]);
    std::ranges::copy(at.row_of(&StoredBatch::masks, mask_bytes),
                      masks.subspan(i * mask_bytes).begin());
  }
  copy.set(row::kObservation, frames);
  copy.set(row::kAction, actions);
  return copy;
}

Columns TransitionStore::copy_of_links(std::span<const std::int64_t> numbers,
                                       std::int64_t places) const {
  const std::int64_t count = std::ssize(numbers);
  const int frames = seat_.frame_stack;
  Columns copy;
  const auto changed = copy.add<std::int64_t>(replay_copy::kChanged, {count});
  const auto ready = copy.add<std::int32_t>(replay_copy::kReady, {count});
  const auto stacks = copy.add<std::int32_t>(replay_copy::kStacks, {count, 2, frames});
  const auto outcomes = copy.add<float>(replay_copy::kOutcomes, {count, 2});
  const auto write_places = [&](std::int64_t number, std::int64_t stack) {
    for (int frame = frames - 1; frame >= 0; --frame) {
      stacks[stack * frames + frame] = static_cast<std::int32_t>(number % places);
      number -= link(number).back;
    }
  };
  for (std::int64_t i = 0; i < count; ++i) {
    changed[i] = numbers[i] % places;
    if (!is_ready(numbers[i])) continue;
    const Stride stride = stride_from(numbers[i]);
    ready[i] = 1;
    write_places(numbers[i], 2 * i);
    write_places(stride.last, 2 * i + 1);
    outcomes[2 * i] = static_cast<float>(stride.reward * reward_scale_);
    outcomes[2 * i + 1] = static_cast<float>(stride.discount);
  }
  return copy;
}

void TransitionStore::gather(std::span<const std::int64_t> numbers, const ObservationFilter& filter,
                             Transitions& out) const {
  const std::size_t count = numbers.size();
  shape(count, out);
  // Copies of a column share its elements.
  Column observations = out.staged.at(staged::kObservation);
  Column actions = out.staged.at(staged::kAction);
  Column masks = seat_.masked ? out.staged.at(staged::kMask) : Column();
  const std::size_t stack_bytes = frame_bytes_ * seat_.frame_stack;
  const std::size_t action_bytes = actions.bytes().size() / count;
  const std::size_t mask_bytes = masks.size() / (2 * count);
  const auto observe = [&](std::int64_t number, std::size_t place) {
    write_stack(number, observations.bytes().subspan(place * stack_bytes, stack_bytes));
    std::ranges::copy(link(number).row_of(&StoredBatch::masks, mask_bytes),
                      masks.bytes().subspan(place * mask_bytes).begin());
  };
  for (std::size_t i = 0; i < count; ++i) {
    const Stride stride = stride_from(numbers[i]);
    observe(numbers[i], i);
    observe(stride.last, count + i);
    std::ranges::copy(link(numbers[i]).row_of(&StoredBatch::actions, action_bytes),
                      &actions.bytes()[i * action_bytes]);
    out.rewards[i] = static_cast<float>(stride.reward * reward_scale_);
    out.discounts[i] = static_cast<float>(stride.discount);
  }
  if (!filter.mean.empty()) filter.apply(observations.as<float>(), observations.as<float>());
}

std::vector<TransitionStore::SharedBatch> TransitionStore::batches() const {
  std::vector<SharedBatch> all(held_.size());
  std::ranges::transform(held_, all.begin(), [](const auto& held) { return held->batch; });
  return all;
}

std::size_t TransitionStore::bytes_for(const Columns& batch) {
  // A column's name, shape and allocations.
  constexpr std::size_t kColumnOverhead = 256;
  std::size_t bytes = batch.at(replay_batch::kRole).size() * sizeof(Link);
  for (const auto& [name, column] : batch) bytes += kColumnOverhead + column.bytes().size();
  return bytes;
}

}  // namespace rollq
