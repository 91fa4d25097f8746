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

void GraphedGradients::choose(const RowLoss& loss, Chunk rows) {
  const ModelSpec& spec = network_.spec();
  const std::int64_t end = std::int64_t{std::ranges::max(rows)} + 1;
  if (spec.input().bytes) refresh(staged::kFrames, end);
  refresh(staged::kObservation, spec.input().bytes ? 1 : end);
  const std::vector<Term> terms = terms_of(loss, spec, batch_);
  for (const Term& term : terms) refresh(term.column, end);

  const std::int64_t padded = padded_rows(rows.size());
  chosen_ = &step_for(loss, terms, padded);
  chosen_rows_ = std::ssize(rows);
  std::vector<std::int64_t> index(rows.begin(), rows.end());
  index.resize(padded, rows.front());
  overwrite(chosen_->index, index);
  std::vector<float> numbers = factors_of(loss);
  numbers.push_back(static_cast<float>(rows.size()));
  numbers.resize(kFactors + 1 + rows.size(), 1);
  numbers.resize(kFactors + 1 + padded, 0);
  if (numbers == chosen_->numbers_on_device) return;
  overwrite(chosen_->numbers, numbers);
  chosen_->numbers_on_device = std::move(numbers);
}

GradientSums GraphedGradients::sums() {
  if (!chosen_->sums) {
    chosen_->sums = as_graph(network_.flat().device(), [work = chosen_->work] {
      const GradientSums found = work();
      return std::vector{found.gradient, found.statistics, found.errors};
    });
  }
  const std::vector<at::Tensor> found = chosen_->sums();
  return {found[0], found[1], found[2].defined() ? found[2].narrow(0, 0, chosen_rows_) : found[2]};
}

at::Tensor GraphedGradients::step(const AdamConstants& constants,
                                  const std::function<void(const GradientSums&)>& learn) {
  if (std::exchange(chosen_->constants_of_whole, constants) != constants || !chosen_->whole) {
    chosen_->whole = as_graph(network_.flat().device(),
                              [work = chosen_->work, rows = chosen_->numbers[kFactors], learn] {
                                const GradientSums found = work();
                                found.gradient.div_(rows);
                                learn(found);
                                return std::vector{found.gradient};
                              });
  }
  return chosen_->whole().front();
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
  const at::Tensor numbers = weights.new_empty({kFactors + 1 + rows});
  std::map<std::string_view, at::Tensor> buffers{{staged::kFrames, {}}};
  for (const auto& [name, slot] : slots_) buffers[name] = slot.buffer;
  // By value, so that a CPU too sees nothing later than a graph would.
  const Minibatch fixed{.counted = numbers.narrow(0, kFactors + 1, rows),
                        .factors = numbers.narrow(0, 0, kFactors).unbind()};
  const auto work = [&network = network_, loss, terms, buffers, index, fixed] {
    Minibatch gathered = fixed;
    for (const Term& term : terms) {
      gathered.*term.member = buffers.at(term.column).index_select(0, index);
    }
    const Inputs inputs{observations_at(network.spec(), buffers.at(staged::kObservation),
                                        buffers.at(staged::kFrames), index)};
    return gradient_sums(loss, network, inputs, gathered);
  };
  return steps_[form] = {.index = index, .numbers = numbers, .work = work};
}

}  // namespace rollq::nn
