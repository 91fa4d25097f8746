#include "lib/backends/torch/graphed_gradients.h"

#include <bit>

#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

constexpr std::int64_t kFactors = 3;

/// Each holds the memory of a whole step.
constexpr std::size_t kMaxGraphs = 8;

/// Rounds up by an eighth at most, so that minibatches of about one size share a CUDA graph.
std::int64_t padded_rows(std::size_t rows) {
  const std::size_t unit = std::max<std::size_t>(std::bit_floor(rows) / 8, 1);
  return static_cast<std::int64_t>((rows + unit - 1) / unit * unit);
}

std::array<float, 2> constants_of(const RowLoss& loss) {
  if (const auto* policy = std::get_if<PolicyGradientLoss>(&loss)) {
    return {static_cast<float>(policy->objective), policy->value_clip};
  }
  const auto* difference = std::get_if<TemporalDifferenceLoss>(&loss);
  if (difference == nullptr) return {};
  return {difference->huber, difference->conservative};
}

std::vector<float> factors_of(const RowLoss& loss) {
  const auto* policy = std::get_if<PolicyGradientLoss>(&loss);
  if (policy == nullptr) return std::vector<float>(kFactors);
  return {policy->clip, policy->value, policy->entropy};
}

}  // namespace

GradientSums GraphedGradients::of(const RowLoss& loss, Chunk rows) {
  const ModelSpec& spec = network_.spec();
  const std::int64_t end = std::int64_t{std::ranges::max(rows)} + 1;
  if (spec.input().bytes) refresh(staged::kFrames, end);
  refresh(staged::kObservation, spec.input().bytes ? 1 : end);
  const std::vector<Term> terms = terms_of(loss, spec, batch_);
  for (const Term& term : terms) refresh(term.column, end);

  const std::int64_t padded = padded_rows(rows.size());
  const Step& step = step_for(loss, terms, padded);
  std::vector<std::int64_t> index(rows.begin(), rows.end());
  index.resize(padded, rows.front());
  overwrite(step.index, index);
  std::vector<float> numbers = factors_of(loss);
  numbers.resize(kFactors + rows.size(), 1);
  numbers.resize(kFactors + padded, 0);
  overwrite(step.numbers, numbers);

  const std::vector<at::Tensor> sums = step.run();
  return {sums[0], sums[1], sums[2].defined() ? sums[2].narrow(0, 0, std::ssize(rows)) : sums[2]};
}

void GraphedGradients::refresh(std::string_view name, std::int64_t rows) {
  const at::Tensor& column = batch_.column(name, rows);
  Slot& slot = slots_[name];
  if (slot.staged.is_same(column)) return;
  if (!slot.buffer.defined() || slot.buffer.size(0) < column.size(0)) {
    if (slot.buffer.defined()) steps_.clear();
    // With room to spare, since the next batch may be a little longer.
    std::vector<std::int64_t> shape = column.sizes().vec();
    shape.front() += shape.front() / 4;
    slot.buffer = column.new_empty(shape);
  }
  slot.buffer.narrow(0, 0, column.size(0)).copy_(column);
  slot.staged = column;
}

GraphedGradients::Step& GraphedGradients::step_for(const RowLoss& loss,
                                                   const std::vector<Term>& terms,
                                                   std::int64_t rows) {
  std::string names;
  for (const Term& term : terms) names += term.column;
  const Form form{rows, loss.index(), constants_of(loss), names};
  if (const auto found = steps_.find(form); found != steps_.end()) return found->second;
  if (steps_.size() == kMaxGraphs) steps_.clear();

  const at::Tensor& weights = network_.flat();
  const at::Tensor index = weights.new_empty({rows}, at::kLong);
  const at::Tensor numbers = weights.new_empty({kFactors + rows});
  std::map<std::string_view, at::Tensor> buffers{{staged::kFrames, {}}};
  for (const auto& [name, slot] : slots_) buffers[name] = slot.buffer;
  // By value, so that a CPU too sees nothing later than a graph would.
  FixedWork work = [&network = network_, loss, terms, buffers, index, numbers, rows] {
    Minibatch gathered{.counted = numbers.narrow(0, kFactors, rows),
                       .factors = numbers.narrow(0, 0, kFactors)};
    for (const Term& term : terms) {
      gathered.*term.member = buffers.at(term.column).index_select(0, index);
    }
    const Inputs inputs{observations_at(network.spec(), buffers.at(staged::kObservation),
                                        buffers.at(staged::kFrames), index)};
    const GradientSums sums = gradient_sums(loss, network, inputs, gathered);
    return std::vector{sums.gradient, sums.statistics, sums.errors};
  };
  return steps_[form] = {index, numbers, as_graph(weights.device(), std::move(work))};
}

}  // namespace rollq::nn
