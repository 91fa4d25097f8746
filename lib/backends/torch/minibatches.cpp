#include "lib/backends/torch/minibatches.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

#include <array>
#include <cmath>

#include "lib/backends/torch/device.h"
#include "lib/backends/torch/random_streams.h"
#include "lib/model/staged.h"

namespace rollq::nn {
namespace {

constexpr std::string_view kRewards = "rewards";
constexpr std::string_view kDiscounts = "discounts";

/// Rows of the first observations come before those of the later ones.
void split_halves(const at::Tensor& both, std::int64_t count, at::Tensor& first,
                  at::Tensor& later) {
  const std::vector<at::Tensor> halves = both.view({2, count, -1}).unbind();
  first = halves[0];
  later = halves[1];
}

}  // namespace

Minibatches::Minibatches(const ReplayForm& form, const InputSpec& input, at::Device device)
    : form_(form),
      input_(input),
      device_(device),
      planned_(at::zeros({kMostPlanned, form.minibatch}, at::device(device).dtype(at::kLong))),
      cursor_(planned_.new_zeros({1})),
      filter_(planned_.new_zeros({4, input.size}, at::kFloat)),
      filter_rows_(filter_.unbind()) {}

void Minibatches::receive(const Transitions& drawn) {
  if (form_.places > 0) return;
  if (std::ssize(drawn.rewards) != form_.minibatch) throw Error("a minibatch has the wrong size");
  Columns columns = drawn.staged;
  columns.set(kRewards, Column::of(drawn.rewards));
  columns.set(kDiscounts, Column::of(drawn.discounts));
  columns.set(staged::kWeight, Column::of(drawn.weights));
  for (const auto& [name, sent] : send_together(columns, device_)) {
    const auto [fixed, is_new] = held_.try_emplace(name, sent);
    if (!is_new) fixed->second.copy_(sent);
  }
}

TensorTransitions Minibatches::next() const {
  if (form_.places > 0) return draw();
  TensorTransitions rows{.actions = held(staged::kAction),
                         .rewards = held(kRewards),
                         .discounts = held(kDiscounts),
                         .weights = held(staged::kWeight)};
  split_halves(held(staged::kObservation), form_.minibatch, rows.observations,
               rows.later_observations);
  if (form_.masked)
    split_halves(held(staged::kMask), form_.minibatch, rows.masks, rows.later_masks);
  return rows;
}

TensorTransitions Minibatches::draw() const {
  const at::Tensor places = planned_.index_select(0, cursor_).flatten();
  cursor_.add_(1);
  const at::Tensor stacks = held(replay_copy::kStacks).index_select(0, places).transpose(0, 1);
  const at::Tensor seen =
      held(staged::kObservation).index_select(0, stacks.flatten()).view({-1, input_.size});
  if (!input_.bytes) {
    seen.sub_(filter_rows_[0]).mul_(filter_rows_[1]).clamp_(filter_rows_[2], filter_rows_[3]);
  }
  const std::vector<at::Tensor> outcomes =
      held(replay_copy::kOutcomes).index_select(0, places).unbind(1);
  TensorTransitions rows{.actions = held(staged::kAction).index_select(0, places),
                         .rewards = outcomes[0],
                         .discounts = outcomes[1]};
  split_halves(seen, form_.minibatch, rows.observations, rows.later_observations);
  if (form_.masked) {
    split_halves(held(staged::kMask).index_select(0, stacks.select(2, -1).flatten()),
                 form_.minibatch, rows.masks, rows.later_masks);
  }
  return rows;
}

void Minibatches::clear() {
  guarded([&] {
    for (const auto& [name, ring] : held_) ring.zero_();
  });
}

void Minibatches::write(const Columns& changes) {
  guarded([&] {
    NamedTensors sent = send_together(changes, device_);
    const bool adds = changes.find(replay_copy::kAdded) != nullptr;
    const at::Tensor places =
        sent.extract(std::string(adds ? replay_copy::kAdded : replay_copy::kChanged)).mapped();
    for (const auto& [name, rows] : sent) {
      at::Tensor& ring = held_[name];
      if (!ring.defined()) {
        std::vector<std::int64_t> shape = rows.sizes().vec();
        shape.front() = form_.places;
        ring = rows.new_zeros(shape);
      }
      ring.index_copy_(0, places, rows);
    }
  });
}

void Minibatches::send_filter(const ObservationFilter& filter) {
  const auto size = static_cast<std::size_t>(input_.size);
  std::vector<float> numbers(4 * size);
  for (std::size_t i = 0; i < size; ++i) {
    const bool is_limited =
        !filter.mean.empty() && (filter.skipped.empty() || filter.skipped[i] == 0);
    numbers[i] = filter.mean.empty() ? 0 : filter.mean[i];
    numbers[size + i] = filter.mean.empty() ? 1 : filter.scale[i];
    numbers[3 * size + i] = is_limited ? filter.limit : INFINITY;
    numbers[2 * size + i] = -numbers[3 * size + i];
  }
  overwrite(filter_, numbers);
}

void Minibatches::plan(std::int64_t minibatches, const RandomStream& random,
                       const ObservationFilter& filter) {
  guarded([&] {
    if (!input_.bytes) send_filter(filter);
    const std::int64_t count = form_.minibatch;
    const at::Tensor ends = held(replay_copy::kReady).cumsum(0, at::kDouble);
    const at::Tensor total = ends.narrow(0, form_.places - 1, 1);
    const at::Tensor draws =
        uniform_draws(std::array{random.key()}, random.position(), minibatches * count, device_);
    // One from each of as many equal stretches of the entries that are ready.
    const at::Tensor points =
        (at::arange(count, ends.options()) + draws.view({minibatches, count})) * (total / count);
    planned_.narrow(0, 0, minibatches)
        .copy_(at::searchsorted(ends, points.minimum(total - 1), /*out_int32=*/false,
                                /*right=*/true));
    cursor_.zero_();
  });
}

}  // namespace rollq::nn
