#include "lib/rollout/inference_batch.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "lib/core/error.h"
#include "lib/job/seat_model.h"
#include "lib/model/finite.h"

namespace rollq {
namespace {

template <class T>
ByteView raw_bytes_of(std::span<const T> items) {
  return {reinterpret_cast<const std::uint8_t*>(items.data()), items.size_bytes()};
}

std::span<const float> floats_in(ByteView bytes) {
  return {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)};
}

std::span<const std::int32_t> discrete_parts_of(const FlatSpace& space) {
  if (space.kind == FlatSpace::Kind::discrete) return {&space.choices, 1};
  return space.parts;
}

std::int32_t random_choice(std::int32_t choices, ByteView mask, RandomStream& noise) {
  if (mask.empty()) return static_cast<std::int32_t>(noise.below(choices));
  const auto legal = std::ssize(mask) - std::ranges::count(mask, 0);
  std::uint32_t skipped = noise.below(static_cast<std::uint32_t>(legal));
  const auto chosen =
      std::ranges::find_if(mask, [&](std::uint8_t allowed) { return allowed && skipped-- == 0; });
  return static_cast<std::int32_t>(chosen - mask.begin());
}

}  // namespace

MemoryForm memory_form_of(const ModelSpec& model) {
  if (model.memory_size() == 0) return {};
  return {static_cast<std::size_t>(model.memory_size()), static_cast<std::size_t>(model.sequence)};
}

InferenceBatch::InferenceBatch(const LoadedPolicy& loaded)
    : policy_(*loaded.policy),
      actor_(*loaded.actor),
      memory_size_(memory_form_of(policy_.model).size) {}

void InferenceBatch::add(ByteView frames, ByteView mask, std::span<const float> memory,
                         const RandomStream& noise) {
  if (policy_.model.input().bytes) {
    images_.insert(images_.end(), frames.begin(), frames.end());
  } else {
    const std::span<const float> numbers = floats_in(frames);
    observations_.insert(observations_.end(), numbers.begin(), numbers.end());
  }
  masks_.insert(masks_.end(), mask.begin(), mask.end());
  memory_.insert(memory_.end(), memory.begin(), memory.begin() + memory_size_);
  noise_.push_back(noise);
}

ActorInput InferenceBatch::input(bool greedy) {
  if (!std::exchange(is_filtered_, true)) policy_.filter.apply(observations_, observations_);
  return {observations_,      greedy ? std::span<RandomStream>() : noise_, images_, masks_, memory_,
          policy_.exploration};
}

void InferenceBatch::start() { pass_ = actor_.start(input(/*greedy=*/true), noise_.size()); }

void InferenceBatch::act(bool greedy) {
  const std::size_t rows = noise_.size();
  const bool is_categorical = policy_.model.has_one_choice();
  choices_.resize(is_categorical ? rows : 0);
  values_.resize(is_categorical ? 0 : rows * policy_.model.action_size());
  log_probs_.resize(rows);
  const ActorOutput out{choices_, values_, log_probs_, memory_};
  pass_ ? pass_->finish(input(greedy), out) : actor_.act(input(greedy), out);
  if (all_finite(values_) && all_finite(log_probs_) && all_finite(memory_)) return;
  throw Error(fmt::format("version {} of the policy '{}' gave an action that is NaN or infinite",
                          policy_.version, policy_.name));
}

ByteView InferenceBatch::action(std::size_t row) const {
  if (!choices_.empty()) return raw_bytes_of(std::span(&choices_[row], 1));
  const std::size_t width = values_.size() / log_probs_.size();
  return raw_bytes_of(std::span(values_).subspan(row * width, width));
}

std::span<const float> InferenceBatch::memory(std::size_t row) const {
  return std::span(memory_).subspan(row * memory_size_, memory_size_);
}

void InferenceBatch::clear() {
  observations_.clear();
  images_.clear();
  masks_.clear();
  memory_.clear();
  noise_.clear();
  is_filtered_ = false;
  pass_.reset();
}

void pass_action(const FlatSpace& space, ByteView drawn, Column& actions, std::size_t row) {
  if (space.kind == FlatSpace::Kind::discrete) {
    std::memcpy(&actions.as<std::int32_t>()[row], drawn.data(), sizeof(std::int32_t));
    return;
  }
  const std::span<const float> values = floats_in(drawn);
  scale_action(space, values, actions.as<float>().subspan(row * values.size(), values.size()));
}

void pass_random_action(const FlatSpace& space, ByteView mask, RandomStream& noise, Column& actions,
                        std::size_t row) {
  if (space.kind == FlatSpace::Kind::discrete) {
    actions.as<std::int32_t>()[row] = random_choice(space.choices, mask, noise);
    return;
  }
  std::vector<float> drawn;
  for (const std::int32_t choices : space.parts) {
    const ByteView own = mask.first(mask.empty() ? 0 : choices);
    drawn.push_back(static_cast<float>(random_choice(choices, own, noise)));
    mask = mask.subspan(own.size());
  }
  while (drawn.size() < space.size()) drawn.push_back(static_cast<float>(noise.uniform(-1, 1)));
  pass_action(space, raw_bytes_of<float>(drawn), actions, row);
}

bool allows_some_action(const FlatSpace& space, ByteView mask) {
  for (const std::int32_t choices : discrete_parts_of(space)) {
    if (std::ranges::all_of(mask.first(choices), std::logical_not())) return false;
    mask = mask.subspan(choices);
  }
  return true;
}

}  // namespace rollq
