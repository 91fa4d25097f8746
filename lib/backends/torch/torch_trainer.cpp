#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

#include "lib/backends/torch/adam.h"
#include "lib/backends/torch/async_readback.h"
#include "lib/backends/torch/chunks.h"
#include "lib/backends/torch/device.h"
#include "lib/backends/torch/device_trainer.h"
#include "lib/backends/torch/early_uploads.h"
#include "lib/backends/torch/models.h"
#include "lib/backends/torch/predictor.h"
#include "lib/backends/torch/replica.h"
#include "lib/backends/torch/user_loss_gradients.h"
#include "lib/model/trainer_checks.h"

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

std::deque<Replica> replicas_for(const ModelSpec& spec, const BackendChoice& choice) {
  std::deque<Replica> replicas;
  for (int i = 0; i < choice.replicas; ++i)
    replicas.emplace_back(spec, open_device(choice, i), choice);
  return replicas;
}

/// The first replica does all but the others' shares of each gradient.
class TorchTrainer final : public DeviceTrainer {
 public:
  TorchTrainer(const ModelSpec& spec, const BackendChoice& choice, const Script& loss)
      : replicas_(replicas_for(spec, choice)),
        network_(replicas_.front().network()),
        batch_(replicas_.front().batch()),
        device_(network_.flat().device()),
        uses_graphs_(choice.graphs),
        readback_(device_, choice.replicas),
        adam_(network_, {}),
        gradient_(network_),
        totals_(device_),
        chunks_(spec, device_, choice.threads),
        predictor_(network_, batch_, chunks_) {
    if (spec.has_action_values()) target_.emplace(spec, device_, choice.precision);
    if (device_.is_cuda() || uses_graphs_) early_ = std::make_shared<EarlyUploads>(device_);
    if (loss.empty()) return;
    if (UserLoss own(loss); own.has_loss()) own_.emplace(std::move(own), network_, batch_);
    if (own_ && choice.replicas > 1) {
      throw InputError(loss.name +
                       ": a loss of your own need not be a sum over rows, so its minibatches "
                       "cannot be split over GPUs; set train.gpus to 1 or less");
    }
  }

  void stage(const Columns& batch) override {
    on_device([&] {
      const Column* observations = early_ ? batch.find(staged::kObservation) : nullptr;
      batch_.stage(batch, observations == nullptr ? at::Tensor() : early_->take(*observations));
      for (std::size_t i = 1; i < replicas_.size(); ++i) replicas_[i].batch().follow(batch_, batch);
    });
  }

  std::function<void(const Column&)> early_upload() override {
    if (!early_) return {};
    return [early = early_](const Column& column) { guarded([&] { early->add(column); }); };
  }

  void evaluate(const Predictions& out) override {
    check_predictions(network_.spec(), out);
    if (out.log_probs.empty() && out.values.empty()) return;
    ask_device([&] {
      const auto [log_probs, values] =
          predictor_.predict(std::ssize(out.log_probs), std::ssize(out.values));
      if (log_probs.defined()) readback_.deliver(log_probs, out.log_probs);
      if (values.defined()) readback_.deliver(values, out.values);
    });
  }

  bool estimates_on_device() const override { return device_.is_cuda() || uses_graphs_; }

  void stage_estimates(const AdvantageRule& rule, const Outcomes& outcomes) override {
    const std::int64_t decisions = std::ssize(outcomes.rewards);
    const std::int64_t rows = std::max(decisions, std::ranges::max(outcomes.next_rows) + 1);
    on_device([&] {
      const Predicted predicted =
          predictor_.predict(outcomes.stale ? decisions : 0, network_.spec().critic ? rows : 0);
      hold(estimated_terms(rule, outcomes, predicted, device_));
      if (own_ && network_.spec().critic) {
        hold({{std::string(staged::kUserPrefix) + "value",
               predicted.values.narrow(0, 0, decisions)}});
      }
      const auto on_host = [&](const at::Tensor& numbers) {
        return numbers.defined() ? readback_.bring_back(numbers) : numbers;
      };
      predicted_on_host_ = {on_host(predicted.log_probs), on_host(predicted.values)};
    });
  }

  void take_predictions(const Predictions& out) override {
    const Predicted predicted = std::exchange(predicted_on_host_, {});
    guarded([&] {
      if (!out.log_probs.empty()) fetch(predicted.log_probs, out.log_probs);
      if (!out.values.empty()) fetch(predicted.values, out.values);
    });
  }

  void add_later_values(std::span<const float> discounts, WeightSet choosing) override {
    check_target(network_.spec());
    const std::int64_t count = std::ssize(discounts);
    on_device([&] {
      const at::Tensor later = predictor_.later_values(count, network_of(choosing), *target_);
      const at::Tensor targets = batch_.column(staged::kValueTarget, count)
                                     .narrow(0, 0, count)
                                     .addcmul(send_copy(discounts, device_), later);
      hold({{std::string(staged::kValueTarget), targets}});
    });
  }

  void score(WeightSet weights, std::size_t first, std::span<float> out) override {
    const std::size_t rows = rows_to_score(network_.spec(), weights, out);
    const auto score_part = [&](const Selection& part) {
      readback_.scatter(predictor_.scores(network_of(weights), part), part.rows, out, first);
    };
    ask_device([&] { predictor_.for_rows(first, rows, score_part); });
  }

  void differentiate_inputs(std::span<float> outputs, std::span<float> grads) override {
    check_input_gradient(network_.spec(), outputs, grads);
    const auto differentiate_part = [&](const Selection& part) {
      const at::Tensor inputs = part.inputs.observations.requires_grad_();
      const at::Tensor numbers = network_.forward(part.inputs, {.values = false}).actor;
      readback_.scatter(numbers.detach(), part.rows, outputs);
      readback_.scatter(torch::autograd::grad({numbers.sum()}, {inputs}).front(), part.rows, grads);
    };
    ask_device([&] { predictor_.for_rows(0, outputs.size(), differentiate_part); });
  }

  const Gradient& gradient(const PolicyGradientLoss& loss,
                           std::span<const std::uint32_t> rows) override {
    check_policy_gradient(network_.spec(), rows);
    on_device([&] {
      if (!own_) return differentiate(loss, rows);
      gradient_.flat = own_->of(loss, rows, static_cast<std::uint64_t>(adam_.steps()), totals_);
    });
    return gradient_;
  }

  const Gradient& gradient(const TemporalDifferenceLoss& loss, std::span<const std::uint32_t> rows,
                           std::span<float> errors) override {
    check_temporal_difference(network_.spec(), rows, errors);
    const auto work = [&] {
      differentiate(loss, rows);
      if (!errors.empty()) readback_.deliver(latest_errors(), errors);
    };
    errors.empty() ? on_device(work) : ask_device(work);
    return gradient_;
  }

  const Gradient& linear_gradient(std::span<const std::uint32_t> rows) override {
    check_linear_gradient(network_.spec(), rows);
    on_device([&] { differentiate(BackwardLoss(), rows); });
    return gradient_;
  }

  const Gradient& adopt(const Columns& gradient) override {
    guarded([&] { gradient_.flat = network_.flatten(gradient); });
    return gradient_;
  }

  void apply(const Gradient& gradient, const AdamStep& step) override {
    if (&gradient != &gradient_) throw Error("a trainer can apply only its own gradient");
    on_device([&] {
      totals_.add_step(uses_graphs_ ? adam_.replay(network_.flat(), gradient_.flat, step)
                                    : adam_.apply(network_.flat(), gradient_.flat, step));
      spread_weights();
    });
  }

  void update_target(float rate) override {
    check_target(network_.spec());
    const at::Tensor& target = target_->flat();
    guarded(
        [&] { rate == 1 ? target.copy_(network_.flat()) : target.lerp_(network_.flat(), rate); });
  }

  LossStatistics take_statistics() override {
    if (!means_on_host_.defined()) ask_device([&] { send_for_statistics(); });
    return Totals::statistics_in(std::exchange(means_on_host_, {}));
  }

  Metrics take_own_statistics() override {
    return guarded([&] { return own_ ? own_->take_means() : Metrics(); });
  }

  Columns weights() const override {
    const at::Tensor& flat = weights_on_host_.defined() ? weights_on_host_ : network_.flat();
    return guarded([&] { return network_.unflatten(flat); });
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
      spread_weights();
      if (target_) target_->flat().copy_(target);
    });
  }

  const Network& network_of(WeightSet weights) const override {
    return weights == WeightSet::target ? *target_ : network_;
  }

  const StagedBatch& batch() const override { return batch_; }
  AsyncReadback& readback() override { return readback_; }
  bool replays() const override { return uses_graphs_; }

  void hold(const NamedTensors& columns) override {
    for (Replica& replica : replicas_) replica.batch().hold(columns);
  }

  at::Tensor latest_errors() const override {
    std::vector<at::Tensor> parts = errors_;
    for (at::Tensor& part : parts) part = send(part, device_);
    return at::cat(parts);
  }

  void send_for_statistics() override {
    // They are wanted next, and can come with the same wait.
    weights_on_host_ = readback_.bring_back(network_.flat());
    means_on_host_ = readback_.bring_back(std::exchange(totals_, Totals(device_)).means());
    if (own_) own_->send_for_means(readback_);
  }

 private:
  /// Gives the device work, and does not wait for it.
  template <class Work>
  void on_device(const Work& work) {
    guarded([&] {
      readback_.begin();
      work();
    });
  }

  /// The same for work that has the readback deliver numbers, which are there when this returns.
  template <class Work>
  void ask_device(const Work& work) {
    on_device([&] {
      readback_.drop_deliveries();
      work();
      readback_.wait();
    });
  }

  void spread_weights() {
    weights_on_host_.reset();
    for (std::size_t i = 1; i < replicas_.size(); ++i) {
      replicas_[i].network().flat().copy_(network_.flat(), /*non_blocking=*/true);
    }
  }

  void differentiate(const RowLoss& loss, Chunk units) {
    // Each device has its work before any is copied from, which makes the two wait for each other.
    std::vector<Share> shares;
    const std::size_t parts = std::min(replicas_.size(), units.size());
    for (std::size_t part = 0; part < parts; ++part) {
      const std::size_t begin = units.size() * part / parts;
      const std::size_t end = units.size() * (part + 1) / parts;
      shares.push_back(
          replicas_[part].differentiate(loss, units.subspan(begin, end - begin), chunks_));
    }
    at::Tensor sum;
    errors_.clear();
    for (const Share& share : shares) {
      sum = sum.defined() ? sum.add_(send(share.gradient, device_)) : share.gradient;
      for (const at::Tensor& part : share.statistics) totals_.add_sums(part);
      errors_.insert(errors_.end(), share.errors.begin(), share.errors.end());
    }
    std::int64_t count = 0;
    for (const std::uint32_t unit : units) count += batch_.rows_in(unit);
    gradient_.flat = sum.div_(count);
    totals_.add_rows(count);
  }

  std::deque<Replica> replicas_;
  const Network& network_;
  StagedBatch& batch_;
  at::Device device_;
  bool uses_graphs_;
  AsyncReadback readback_;
  std::shared_ptr<EarlyUploads> early_;
  /// Undefined if they have changed since they were brought back.
  at::Tensor weights_on_host_;
  /// Only for a model of action values.
  std::optional<Network> target_;
  Adam adam_;
  TorchGradient gradient_;
  Totals totals_;
  Chunks chunks_;
  Predictor predictor_;
  /// What stage_estimates began to bring back.
  Predicted predicted_on_host_;
  /// What send_for_statistics began to bring back, until it is taken.
  at::Tensor means_on_host_;
  /// Of the latest gradient, in parts on their replicas' devices.
  std::vector<at::Tensor> errors_;
  std::optional<UserLossGradients> own_;
};

}  // namespace

std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                      const Script& loss) {
  return guarded([&] { return std::make_unique<TorchTrainer>(spec, choice, loss); });
}

}  // namespace rollq::nn
