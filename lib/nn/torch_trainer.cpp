#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "lib/nn/adam.h"
#include "lib/nn/chunks.h"
#include "lib/nn/device.h"
#include "lib/nn/models.h"
#include "lib/nn/network.h"
#include "lib/nn/policy_gradient.h"
#include "lib/nn/staged_batch.h"
#include "lib/nn/user_loss.h"

namespace rollq::nn {
namespace {

struct TorchGradient final : Gradient {
  explicit TorchGradient(const Network& of) : network(of) {}

  Columns read() const override {
    return guarded([&] { return network.unflatten(flat); });
  }

  const Network& network;
  at::Tensor flat;
};

/// What take_statistics divides. The sums stay on the device until then.
struct Totals {
  explicit Totals(at::Device device)
      : row_sums(at::zeros({kRowStatistics}, at::TensorOptions(at::kDouble).device(device))),
        norm_sum(row_sums.new_zeros({1})) {}

  at::Tensor row_sums;
  at::Tensor norm_sum;
  std::int64_t rows = 0;
  std::int64_t steps = 0;
};

struct OwnTotal {
  at::Tensor sum;
  std::int64_t rows = 0;
};

/// The most gradients of chunks that are held at once.
constexpr std::size_t kChunksAtOnce = 32;

/// A weight that a user's model or loss does not use has a gradient of zero.
at::Tensor flat_gradient(const at::Tensor& loss, const Network& network) {
  const std::vector<at::Tensor>& parameters = network.parameters();
  std::vector<at::Tensor> parts =
      torch::autograd::grad({loss}, parameters, {}, /*retain_graph=*/false, /*create_graph=*/false,
                            /*allow_unused=*/true);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = parts[i].defined() ? parts[i].flatten()
                                  : loss.new_zeros({parameters[i].numel()}, at::kFloat);
  }
  return at::cat(parts);
}

class TorchTrainer final : public Trainer {
 public:
  TorchTrainer(const ModelSpec& spec, at::Device device, int threads, const Script& loss)
      : device_(device),
        network_(spec, device),
        adam_(network_, {}),
        batch_(spec, device),
        gradient_(network_),
        totals_(device),
        chunks_(spec, device, threads) {
    if (!loss.empty() && !user_loss_.emplace(loss).has_loss()) user_loss_.reset();
  }

  void stage(const Columns& batch) override {
    guarded([&] { batch_.stage(batch); });
  }

  void evaluate(const Predictions& out) override {
    if (!out.values.empty() && !network_.spec().critic) {
      throw FormatError("values were asked of a model that has no critic");
    }
    guarded([&] {
      if (network_.spec().shared_critic) return predict(out);
      predict({.log_probs = out.log_probs});
      predict({.values = out.values});
    });
  }

  const Gradient& gradient(const PolicyGradientLoss& loss,
                           std::span<const std::uint32_t> rows) override {
    if (rows.empty()) throw FormatError("a gradient needs at least one row");
    guarded([&] { user_loss_ ? differentiate_own(loss, rows) : differentiate(loss, rows); });
    return gradient_;
  }

  void apply(const Gradient& gradient, const AdamStep& step) override {
    if (&gradient != &gradient_) throw Error("a trainer can apply only its own gradient");
    guarded([&] { totals_.norm_sum += adam_.apply(network_.flat(), gradient_.flat, step); });
    ++totals_.steps;
  }

  LossStatistics take_statistics() override {
    return guarded([&] {
      const Totals totals = std::exchange(totals_, Totals(device_));
      const at::Tensor means = at::cat({totals.row_sums / std::max<std::int64_t>(totals.rows, 1),
                                        totals.norm_sum / std::max<std::int64_t>(totals.steps, 1)})
                                   .cpu();
      const auto* mean = means.data_ptr<double>();
      return LossStatistics{.policy_loss = mean[0],
                            .value_loss = mean[1],
                            .entropy = mean[2],
                            .kl = mean[3],
                            .clip_fraction = mean[4],
                            .gradient_norm = mean[kRowStatistics]};
    });
  }

  Metrics take_own_statistics() override {
    return guarded([&] {
      Metrics means;
      for (const auto& [name, total] : std::exchange(own_totals_, {})) {
        means[name] = total.sum.item<double>() / static_cast<double>(total.rows);
      }
      return means;
    });
  }

  Columns weights() const override {
    return guarded([&] { return network_.unflatten(network_.flat()); });
  }

  Columns save() const override {
    Columns state = weights();
    state.merge(guarded([&] { return adam_.save(network_); }));
    return state;
  }

  void load(const Columns& state) override {
    guarded([&] {
      const at::Tensor flat = network_.flatten(state);
      adam_ = Adam(network_, state);
      network_.flat().copy_(flat);
    });
  }

 private:
  void predict(const Predictions& out) {
    const std::int64_t decisions = std::ssize(out.log_probs);
    const std::vector<std::uint32_t> units =
        batch_.units_below(std::max(decisions, std::ssize(out.values)));
    const std::vector<Chunk> chunks = chunks_.split(units, batch_);
    chunks_.for_each(chunks.size(), [&](std::size_t i) {
      const c10::NoGradGuard no_gradient;
      const Selection selection = batch_.select(chunks[i], std::ssize(out.values));
      const Outputs outputs =
          network_.forward(selection.inputs, {decisions > 0, !out.values.empty()});
      if (!out.values.empty()) scatter(outputs.values, selection.rows, out.values);
      if (decisions == 0) return;
      // Rows past the end are scored with another's action, and then left out.
      const Minibatch rows = gather_actions(selection.index.clamp_max(decisions - 1), decisions);
      scatter(score_actions(network_, outputs.actor, rows).log_prob, selection.rows, out.log_probs);
    });
  }

  static void scatter(const at::Tensor& numbers, std::span<const std::int64_t> rows,
                      std::span<float> out) {
    std::vector<float> fetched(rows.size());
    fetch(numbers, fetched);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] < std::ssize(out)) out[rows[i]] = fetched[i];
    }
  }

  /// Every element of `index` is below `end`.
  Minibatch gather_actions(const at::Tensor& index, std::int64_t end) const {
    Minibatch rows{.action = batch_.column(staged::kAction, end).index_select(0, index)};
    if (batch_.has(staged::kMask)) {
      rows.mask = batch_.column(staged::kMask, end).index_select(0, index);
    }
    return rows;
  }

  Minibatch gather(const Selection& selection) const {
    const std::int64_t end = std::ranges::max(selection.rows) + 1;
    const auto rows_of = [&](std::string_view name) {
      return batch_.column(name, end).index_select(0, selection.index);
    };
    Minibatch rows = gather_actions(selection.index, end);
    rows.proximal_log_prob = rows_of(staged::kProximalLogProb);
    rows.advantage = rows_of(staged::kAdvantage);
    rows.weight = rows_of(staged::kWeight);
    if (network_.spec().critic) rows.value_target = rows_of(staged::kValueTarget);
    return rows;
  }

  void differentiate(const PolicyGradientLoss& loss, Chunk units) {
    const std::vector<Chunk> chunks = chunks_.split(units, batch_);
    at::Tensor sum;
    for (std::size_t first = 0; first < chunks.size(); first += kChunksAtOnce) {
      std::vector<at::Tensor> gradients(std::min(kChunksAtOnce, chunks.size() - first));
      std::vector<at::Tensor> statistics(gradients.size());
      chunks_.for_each(gradients.size(), [&](std::size_t i) {
        const Selection selection = batch_.select(chunks[first + i]);
        const Minibatch rows = gather(selection);
        const Outputs outputs = network_.forward(selection.inputs);
        const LossSums sums = policy_gradient_sums(
            loss, score_actions(network_, outputs.actor, rows), outputs.values, rows);
        gradients[i] = flat_gradient(sums.loss, network_);
        statistics[i] = sums.statistics;
      });
      for (const at::Tensor& part : gradients) sum = sum.defined() ? sum.add_(part) : part;
      for (const at::Tensor& part : statistics) totals_.row_sums += part;
    }
    std::int64_t count = 0;
    for (const std::uint32_t unit : units) count += batch_.rows_in(unit);
    gradient_.flat = sum.div_(count);
    totals_.rows += count;
  }

  /// In one piece, since a user's loss need not be a sum over rows.
  void differentiate_own(const PolicyGradientLoss& loss, Chunk units) {
    const Selection selection = batch_.select(units);
    const Minibatch rows = gather(selection);
    const Outputs outputs = network_.forward(selection.inputs);
    const ActionScores scores = score_actions(network_, outputs.actor, rows);
    const std::int64_t count = std::ssize(selection.rows);
    totals_.row_sums += policy_gradient_sums(loss, scores, outputs.values, rows).statistics;
    totals_.rows += count;

    NamedTensors out{{"log_prob", scores.log_prob}, {"entropy", scores.entropy},
                     {"value", outputs.values},     {"logits", scores.logits},
                     {"mean", scores.mean},         {"log_std", network_.log_std()}};
    std::erase_if(out, [](const auto& entry) { return !entry.second.defined(); });
    const NamedTensors numbers = user_loss_->loss(own_batch(loss, selection, rows), out,
                                                  static_cast<std::uint64_t>(adam_.steps()));
    gradient_.flat = in_script(user_loss_->script(),
                               [&] { return flat_gradient(numbers.at("loss"), network_); });
    for (const auto& [name, number] : numbers) {
      OwnTotal& total = own_totals_[name];
      const at::Tensor part = number.detach().to(at::kDouble) * count;
      total.sum = total.sum.defined() ? total.sum + part : part;
      total.rows += count;
    }
  }

  NamedTensors own_batch(const PolicyGradientLoss& loss, const Selection& selection,
                         const Minibatch& rows) const {
    const ModelSpec& spec = network_.spec();
    const auto number = [&](float value) { return rows.weight.new_full({}, value); };
    NamedTensors batch{
        {"observation", shaped_observations(spec, selection.inputs.observations)},
        {"action", spec.head == Head::categorical ? rows.action.to(at::kLong) : rows.action},
        {"proximal_log_prob", rows.proximal_log_prob},
        {"advantage", rows.advantage},
        {"weight", rows.weight},
        {"entropy_weight", number(loss.entropy)}};
    if (rows.mask.defined()) batch["mask"] = rows.mask != 0;
    if (spec.critic) {
      batch.insert({{"value_target", rows.value_target},
                    {"value_weight", number(loss.value)},
                    {"clip", number(loss.clip)}});
    }
    const std::int64_t end = std::ranges::max(selection.rows) + 1;
    for (const auto& [name, column] : batch_.columns()) {
      if (!name.starts_with(staged::kOwnPrefix)) continue;
      batch[name.substr(staged::kOwnPrefix.size())] =
          batch_.column(name, end).index_select(0, selection.index);
    }
    return batch;
  }

  at::Device device_;
  Network network_;
  Adam adam_;
  StagedBatch batch_;
  TorchGradient gradient_;
  Totals totals_;
  Chunks chunks_;
  std::optional<UserLoss> user_loss_;
  std::map<std::string, OwnTotal> own_totals_;
};

}  // namespace

std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                      const Script& loss) {
  return guarded([&] {
    return std::make_unique<TorchTrainer>(spec, open_device(choice), choice.threads, loss);
  });
}

}  // namespace rollq::nn
