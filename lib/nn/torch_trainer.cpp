#include <ATen/TensorOperators.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "lib/model/trainer_checks.h"
#include "lib/nn/action_values.h"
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

struct OwnTotal {
  at::Tensor sum;
  std::int64_t rows = 0;
};

/// The most gradients of chunks that are held at once.
constexpr std::size_t kChunksAtOnce = 32;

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
    if (spec.has_action_values()) target_.emplace(spec, device);
    if (!loss.empty() && !user_loss_.emplace(loss).has_loss()) user_loss_.reset();
  }

  void stage(const Columns& batch) override {
    guarded([&] { batch_.stage(batch); });
  }

  void evaluate(const Predictions& out) override {
    check_predictions(network_.spec(), out);
    if (network_.spec().shared_critic) return predict(out);
    predict({.log_probs = out.log_probs});
    predict({.values = out.values});
  }

  void score(WeightSet weights, std::size_t first, std::span<float> out) override {
    const ModelSpec& spec = network_.spec();
    const Network& network = weights == WeightSet::target && target_ ? *target_ : network_;
    for_rows(first, rows_to_score(spec, weights, out), [&](const Selection& part) {
      const c10::NoGradGuard no_gradient;
      const at::Tensor last_layer = network.forward(part.inputs, {.values = false}).actor;
      part.scatter(scores_of(spec, last_layer, batch_.rows_if_staged(staged::kMask, part)), out,
                   first);
    });
  }

  void differentiate_inputs(std::span<float> outputs, std::span<float> slopes) override {
    check_input_slopes(network_.spec(), outputs, slopes);
    for_rows(0, outputs.size(), [&](const Selection& part) {
      const at::Tensor inputs = part.inputs.observations.requires_grad_();
      const at::Tensor numbers = network_.forward(part.inputs, {.values = false}).actor;
      part.scatter(numbers.detach(), outputs);
      part.scatter(torch::autograd::grad({numbers.sum()}, {inputs}).front(), slopes);
    });
  }

  const Gradient& gradient(const PolicyGradientLoss& loss,
                           std::span<const std::uint32_t> rows) override {
    check_policy_gradient(network_.spec(), rows);
    if (user_loss_) {
      guarded([&] { differentiate_own(loss, rows); });
      return gradient_;
    }
    return differentiate(rows, [&](std::size_t, const Selection& part, const Outputs& outputs) {
      const Minibatch terms = gather(part);
      return policy_gradient_sums(loss, score_actions(network_, outputs.actor, terms),
                                  outputs.values, terms);
    });
  }

  const Gradient& gradient(const TemporalDifferenceLoss& loss, std::span<const std::uint32_t> rows,
                           std::span<float> errors) override {
    check_temporal_difference(network_.spec(), rows, errors);
    return differentiate(rows, [&](std::size_t row, const Selection& part, const Outputs& outputs) {
      const at::Tensor values =
          scores_of(network_.spec(), outputs.actor, batch_.rows_if_staged(staged::kMask, part));
      const auto [sums, found] =
          temporal_difference_sums(loss, values,
                                   {.action = batch_.rows_of(staged::kAction, part),
                                    .weight = batch_.rows_if_staged(staged::kWeight, part),
                                    .value_target = batch_.rows_of(staged::kValueTarget, part)});
      if (!errors.empty()) fetch(found, errors.subspan(row, part.rows.size()));
      return sums;
    });
  }

  const Gradient& linear_gradient(std::span<const std::uint32_t> rows) override {
    check_linear_gradient(network_.spec(), rows);
    return differentiate(rows, [&](std::size_t, const Selection& part, const Outputs& outputs) {
      return LossSums{.loss = (outputs.actor * batch_.rows_of(staged::kSlope, part)).sum()};
    });
  }

  const Gradient& adopt(const Columns& gradient) override {
    guarded([&] { gradient_.flat = network_.flatten(gradient); });
    return gradient_;
  }

  void apply(const Gradient& gradient, const AdamStep& step) override {
    if (&gradient != &gradient_) throw Error("a trainer can apply only its own gradient");
    guarded([&] { totals_.add_step(adam_.apply(network_.flat(), gradient_.flat, step)); });
  }

  void update_target(float rate) override {
    check_target(network_.spec());
    const at::Tensor& target = target_->flat();
    guarded(
        [&] { rate == 1 ? target.copy_(network_.flat()) : target.lerp_(network_.flat(), rate); });
  }

  LossStatistics take_statistics() override {
    return guarded([&] { return std::exchange(totals_, Totals(device_)).means(); });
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
    guarded([&] {
      state.merge(adam_.save(network_));
      if (target_) state.merge(target_->unflatten(target_->flat()), kTargetPrefix);
    });
    return state;
  }

  void load(const Columns& state) override {
    guarded([&] {
      const at::Tensor flat = network_.flatten(state);
      const at::Tensor target = target_ ? network_.flatten(state, target_prefix_in(state)) : flat;
      adam_ = Adam(network_, state);
      network_.flat().copy_(flat);
      if (target_) target_->flat().copy_(target);
    });
  }

 private:
  /// Calls use(selection) for chunks that hold so many staged rows from `first` on.
  template <class Use>
  void for_rows(std::int64_t first, std::int64_t count, const Use& use) {
    guarded([&] {
      const std::vector<std::uint32_t> units = batch_.units_of(first, first + count);
      const std::vector<Chunk> chunks = chunks_.split(units, batch_);
      chunks_.for_each(chunks.size(),
                       [&](std::size_t i) { use(batch_.select(chunks[i], first + count)); });
    });
  }

  void predict(const Predictions& out) {
    const std::int64_t decisions = std::ssize(out.log_probs);
    for_rows(0, std::max(decisions, std::ssize(out.values)), [&](const Selection& part) {
      const c10::NoGradGuard no_gradient;
      const Outputs outputs = network_.forward(part.inputs, {decisions > 0, !out.values.empty()});
      if (!out.values.empty()) part.scatter(outputs.values, out.values);
      if (decisions == 0) return;
      // Rows past the end are scored with another's action, and then left out.
      const Minibatch rows = gather_actions(part.index.clamp_max(decisions - 1), decisions);
      part.scatter(score_actions(network_, outputs.actor, rows).log_prob, out.log_probs);
    });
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
    Minibatch rows = gather_actions(selection.index, selection.end());
    rows.proximal_log_prob = batch_.rows_of(staged::kProximalLogProb, selection);
    rows.advantage = batch_.rows_of(staged::kAdvantage, selection);
    rows.weight = batch_.rows_of(staged::kWeight, selection);
    if (network_.spec().critic) rows.value_target = batch_.rows_of(staged::kValueTarget, selection);
    return rows;
  }

  /// Of a loss that is a sum over rows: sums_of(units before it, selection, outputs) for a chunk.
  template <class SumsOf>
  const Gradient& differentiate(Chunk units, const SumsOf& sums_of) {
    guarded([&] {
      const std::vector<Chunk> chunks = chunks_.split(units, batch_);
      at::Tensor sum;
      for (std::size_t first = 0; first < chunks.size(); first += kChunksAtOnce) {
        std::vector<at::Tensor> gradients(std::min(kChunksAtOnce, chunks.size() - first));
        std::vector<at::Tensor> statistics(gradients.size());
        chunks_.for_each(gradients.size(), [&](std::size_t i) {
          const Chunk chunk = chunks[first + i];
          const Selection selection = batch_.select(chunk);
          const LossSums sums =
              sums_of(chunk.data() - units.data(), selection, network_.forward(selection.inputs));
          gradients[i] = network_.gradient_of(sums.loss);
          statistics[i] = sums.statistics;
        });
        for (const at::Tensor& part : gradients) sum = sum.defined() ? sum.add_(part) : part;
        for (const at::Tensor& part : statistics) totals_.add_sums(part);
      }
      std::int64_t count = 0;
      for (const std::uint32_t unit : units) count += batch_.rows_in(unit);
      gradient_.flat = sum.div_(count);
      totals_.add_rows(count);
    });
    return gradient_;
  }

  /// In one piece, since a user's loss need not be a sum over rows.
  void differentiate_own(const PolicyGradientLoss& loss, Chunk units) {
    const Selection selection = batch_.select(units);
    const Minibatch rows = gather(selection);
    const Outputs outputs = network_.forward(selection.inputs);
    const ActionScores scores = score_actions(network_, outputs.actor, rows);
    const std::int64_t count = std::ssize(selection.rows);
    totals_.add_sums(policy_gradient_sums(loss, scores, outputs.values, rows).statistics);
    totals_.add_rows(count);

    NamedTensors out{{"log_prob", scores.log_prob}, {"entropy", scores.entropy},
                     {"value", outputs.values},     {"logits", scores.logits},
                     {"mean", scores.mean},         {"log_std", network_.log_std()}};
    std::erase_if(out, [](const auto& entry) { return !entry.second.defined(); });
    const NamedTensors numbers = user_loss_->loss(own_batch(loss, selection, rows), out,
                                                  static_cast<std::uint64_t>(adam_.steps()));
    gradient_.flat =
        in_script(user_loss_->script(), [&] { return network_.gradient_of(numbers.at("loss")); });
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
    for (const auto& [name, column] : batch_.columns()) {
      if (!name.starts_with(staged::kOwnPrefix)) continue;
      batch[name.substr(staged::kOwnPrefix.size())] = batch_.rows_of(name, selection);
    }
    return batch;
  }

  at::Device device_;
  Network network_;
  /// Only for a model of action values.
  std::optional<Network> target_;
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
