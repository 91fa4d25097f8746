#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

#include "lib/backends/torch/async_readback.h"
#include "lib/backends/torch/chunks.h"
#include "lib/backends/torch/device.h"
#include "lib/backends/torch/early_uploads.h"
#include "lib/backends/torch/models.h"
#include "lib/backends/torch/predictor.h"
#include "lib/backends/torch/replica.h"
#include "lib/backends/torch/trainable.h"
#include "lib/backends/torch/user_loss_gradients.h"
#include "lib/model/trainer_checks.h"

namespace rollq::nn {
namespace {

struct TorchGradient final : Gradient {
  explicit TorchGradient(const Network& of) : network(of) {}

  Columns read() const override {
    return guarded([&] {
      settle();
      return network.unflatten(flat);
    });
  }

  const Network& network;
  /// Makes `flat` up to date.
  std::function<void()> settle;
  at::Tensor flat;
};

/// The first replica does all but the others' shares of each gradient.
class TorchTrainer final : public Trainer {
 public:
  TorchTrainer(const ModelSpec& spec, const BackendChoice& choice, const Script& loss)
      : device_(open_device(choice)),
        trainable_(spec, device_, choice.precision),
        network_(trainable_.network()),
        batch_(replicas_.emplace_back(network_, choice).batch()),
        readback_(device_, choice.replicas),
        gradient_(network_),
        totals_(device_),
        chunks_(spec, device_, choice.threads),
        predictor_(network_, batch_, chunks_) {
    for (int i = 1; i < choice.replicas; ++i) {
      replicas_.emplace_back(
          copies_.emplace_back(spec, zero_weights(spec, open_device(choice, i)), choice.precision),
          choice);
    }
    gradient_.settle = [this] { settle(); };
    if (choice.is_like_a_gpu()) early_ = std::make_shared<EarlyUploads>(device_);
    if (loss.empty()) return;
    if (UserLoss user(loss); user.has_loss()) user_loss_.emplace(std::move(user), network_, batch_);
    if (user_loss_ && choice.replicas > 1) {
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

  std::function<void(const Column&)> prefetch() override {
    if (!early_) return {};
    return [early = early_](const Column& column) { guarded([&] { early->add(column); }); };
  }

  void compute_targets(const Targets& targets) override {
    on_device([&] { std::visit([this](const auto& wanted) { stage_targets(wanted); }, targets); });
  }

  void forward(const Predictions& out) override {
    check_predictions(network_.spec(), out);
    if (out.log_probs.empty() && out.values.empty() && out.scores.empty()) return;
    const auto score_part = [&](const Selection& part) {
      readback_.scatter(predictor_.scores(trainable_.network(out.weights), part), part.rows,
                        out.scores, out.first_scored);
    };
    ask_device([&] {
      const auto [log_probs, values] =
          predictor_.predict(std::ssize(out.log_probs), std::ssize(out.values));
      if (log_probs.defined()) readback_.deliver(log_probs, out.log_probs);
      if (values.defined()) readback_.deliver(values, out.values);
      if (out.scores.empty()) return;
      predictor_.for_rows(out.first_scored, out.scores.size() / network_.spec().score_size(),
                          score_part);
    });
  }

  void input_gradient(std::span<float> outputs, std::span<float> grads) override {
    check_input_gradient(network_.spec(), outputs, grads);
    const auto differentiate_part = [&](const Selection& part) {
      const at::Tensor inputs = part.inputs.observations.requires_grad_();
      const at::Tensor numbers = network_.forward(part.inputs, {.values = false}).actor;
      readback_.scatter(numbers.detach(), part.rows, outputs);
      readback_.scatter(torch::autograd::grad({numbers.sum()}, {inputs}).front(), part.rows, grads);
    };
    ask_device([&] { predictor_.for_rows(0, outputs.size(), differentiate_part); });
  }

  const Gradient& gradient(const RowLoss& loss, std::span<const std::uint32_t> rows) override {
    check_loss(network_.spec(), loss, rows);
    const auto* difference = std::get_if<TemporalDifferenceLoss>(&loss);
    const auto* policy = std::get_if<PolicyGradientLoss>(&loss);
    if (difference != nullptr && !difference->errors.empty()) {
      ask_device([&] { readback_.deliver(joined(differentiate(loss, rows)), difference->errors); });
    } else if (policy != nullptr && user_loss_) {
      const auto seed = static_cast<std::uint64_t>(trainable_.steps());
      on_device([&] { gradient_.flat = user_loss_->of(*policy, rows, seed, totals_); });
    } else {
      on_device([&] { put_off_or_differentiate(loss, rows); });
    }
    return gradient_;
  }

  const Gradient& set_gradient(const Columns& gradient) override {
    on_device([&] { gradient_.flat = network_.flatten(gradient); });
    return gradient_;
  }

  void apply(const Gradient& gradient, const AdamStep& step) override {
    if (&gradient != &gradient_) throw Error("a trainer can apply only its own gradient");
    GraphedGradients* const whole = std::exchange(put_off_, nullptr);
    on_device([&] {
      trainable_.prepare(step);
      totals_.count_step();
      if (whole == nullptr) {
        totals_.add_norm(trainable_.apply(gradient_.flat.clone()));
        return spread_weights();
      }
      gradient_.flat = whole->step(adam_constants(step), [this](const GradientSums& found) {
        totals_.add_sums(found.statistics);
        totals_.add_norm(trainable_.apply(found.gradient.clone()));
      });
    });
  }

  void update_target(float rate) override {
    check_target(network_.spec());
    guarded([&] { trainable_.update_target(rate); });
  }

  TrainerMetrics take_metrics() override {
    at::Tensor means;
    at::Tensor advantages;
    ask_device([&] {
      // The weights are wanted next, and can come with the same wait.
      trainable_.send_for_weights(readback_);
      means = readback_.bring_back(totals_.take_means());
      if (advantage_metrics_.defined()) advantages = readback_.bring_back(advantage_metrics_);
      if (user_loss_) user_loss_->send_for_means(readback_);
    });
    TrainerMetrics metrics{Totals::statistics_in(means)};
    if (advantages.defined()) {
      const auto* numbers = advantages.data_ptr<double>();
      metrics.advantages = {numbers[0], numbers[1], numbers[2]};
    }
    if (user_loss_) metrics.user_loss = guarded([&] { return user_loss_->take_means(); });
    return metrics;
  }

  Columns weights() const override { return trainable_.weights(); }
  Columns save() const override { return trainable_.save(); }

  void load(const Columns& state) override {
    guarded([&] {
      settle();
      trainable_.load(state);
      spread_weights();
    });
  }

 private:
  void stage_targets(const AdvantageTargets& targets) {
    const bool critic = network_.spec().critic;
    const std::int64_t decisions = std::ssize(targets.rewards);
    const std::int64_t finals =
        std::ssize(targets.segments) -
        std::ranges::count(targets.segments, SegmentEnd::terminated, &RowSegment::ending);
    const Predicted predicted =
        predictor_.predict(targets.stale ? decisions : 0, critic ? decisions + finals : 0);
    auto [terms, metrics] = tensor_advantages(targets, predicted, device_);
    if (user_loss_ && critic) {
      terms[std::string(staged::kUserPrefix) + "value"] = predicted.values.narrow(0, 0, decisions);
    }
    hold(terms);
    if (!targets.recomputes) advantage_metrics_ = metrics;
  }

  void stage_targets(const QTargets& targets) {
    check_target(network_.spec());
    const at::Tensor later =
        predictor_.later_values(std::ssize(targets.rewards), trainable_.network(targets.choosing),
                                trainable_.network(WeightSet::target));
    hold({{std::string(staged::kValueTarget),
           send_copy(targets.rewards, device_) + send_copy(targets.discounts, device_) * later}});
  }

  void hold(const NamedTensors& columns) {
    for (Replica& replica : replicas_) replica.batch().hold(columns);
  }

  /// Joins tensors that are on the replicas' devices.
  at::Tensor joined(std::vector<at::Tensor> parts) const {
    for (at::Tensor& part : parts) part = send(part, device_);
    return at::cat(parts);
  }

  /// Gives the device work, and does not wait for it.
  template <class Work>
  void on_device(const Work& work) {
    guarded([&] {
      readback_.begin();
      settle();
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
    for (const Network& copy : copies_) copy.flat().copy_(network_.flat(), /*non_blocking=*/true);
  }

  /// As a rule `apply` comes next, and then one graph takes the gradient and Adam's step.
  void put_off_or_differentiate(const RowLoss& loss, Chunk units) {
    GraphedGradients* graphed =
        replicas_.size() == 1 ? replicas_.front().graphs_for(units, chunks_) : nullptr;
    if (graphed == nullptr) {
      differentiate(loss, units);
      return;
    }
    graphed->choose(loss, units);
    put_off_ = graphed;
    put_off_rows_ = std::ssize(units);
    totals_.count_rows(put_off_rows_);
  }

  /// Takes any gradient that was put off.
  void settle() {
    if (put_off_ == nullptr) return;
    const GradientSums found = std::exchange(put_off_, nullptr)->sums();
    totals_.add_sums(found.statistics);
    gradient_.flat = found.gradient.div_(put_off_rows_);
  }

  /// Returns any TD errors, in parts.
  std::vector<at::Tensor> differentiate(const RowLoss& loss, Chunk units) {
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
    std::vector<at::Tensor> errors;
    for (const Share& share : shares) {
      sum = sum.defined() ? sum.add_(send(share.gradient, device_)) : share.gradient;
      for (const at::Tensor& part : share.statistics) totals_.add_sums(part);
      errors.insert(errors.end(), share.errors.begin(), share.errors.end());
    }
    std::int64_t count = 0;
    for (const std::uint32_t unit : units) count += batch_.rows_in(unit);
    gradient_.flat = sum.div_(count);
    totals_.count_rows(count);
    return errors;
  }

  at::Device device_;
  Trainable trainable_;
  const Network& network_;
  /// The networks of the replicas after the first.
  std::deque<Network> copies_;
  std::deque<Replica> replicas_;
  StagedBatch& batch_;
  AsyncReadback readback_;
  std::shared_ptr<EarlyUploads> early_;
  TorchGradient gradient_;
  /// It has been sent the minibatch of a gradient that is still to be taken.
  GraphedGradients* put_off_ = nullptr;
  std::int64_t put_off_rows_ = 0;
  Totals totals_;
  at::Tensor advantage_metrics_;
  Chunks chunks_;
  Predictor predictor_;
  std::optional<UserLossGradients> user_loss_;
};

}  // namespace

std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                      const Script& loss) {
  return guarded([&] { return std::make_unique<TorchTrainer>(spec, choice, loss); });
}

}  // namespace rollq::nn
