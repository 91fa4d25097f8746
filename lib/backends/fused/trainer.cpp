#include <algorithm>
#include <numeric>
#include <utility>

#include "lib/backends/fused/adam.h"
#include "lib/backends/fused/backpropagation.h"
#include "lib/backends/fused/fused.h"
#include "lib/backends/fused/policy_gradient.h"
#include "lib/backends/fused/value_losses.h"
#include "lib/batch/advantages.h"
#include "lib/core/error.h"
#include "lib/model/scores.h"
#include "lib/model/trainer_checks.h"

namespace rollq::fused {
namespace {

/// The sums that take_metrics divides.
struct Totals {
  LossStatistics sums;
  std::size_t rows = 0;
  std::size_t steps = 0;
};

class FusedTrainer final : public Trainer {
 public:
  FusedTrainer(const ModelSpec& spec, std::size_t threads, const Kernels& kernels)
      : layout_(spec, kernels, Role::trainer),
        team_(layout_, threads),
        weights_(layout_.size()),
        target_(spec.distribution().has_target ? layout_.size() : 0),
        adam_(layout_, {}),
        batch_(layout_.spec()),
        gradient_(layout_, team_) {}

  void stage(const Columns& batch) override { batch_.stage(batch); }

  void compute_targets(const Targets& targets) override {
    std::visit([this](const auto& wanted) { stage_targets(wanted); }, targets);
  }

  void forward(const Predictions& out) override {
    check_predictions(layout_.spec(), out);
    if (!out.scores.empty()) score(out.weights, out.first_scored, out.scores);
    if (out.log_probs.empty() && out.values.empty()) return;
    const Mirrors mirrors = gradient_.mirror_for_forward(
        weights_.data(), std::max(out.log_probs.size(), out.values.size()));
    if (!out.log_probs.empty()) predict_log_probs(mirrors, out.log_probs);
    if (!out.values.empty()) predict_values(mirrors, out.values);
  }

  void input_gradient(std::span<float> outputs, std::span<float> grads) override {
    check_input_gradient(layout_.spec(), outputs, grads);
    const std::size_t inputs = layout_.spec().input().size;
    const Mirrors mirrors = gradient_.mirror(weights_.data(), outputs.size());
    for_tiles(0, outputs.size(), [&](std::size_t row, Pass& pass) {
      const HeadTile tile = pass.forward(actor(), weights_.data(), mirrors);
      std::copy_n(tile.values.data, tile.samples, &outputs[row]);
      pass.input_grads(actor(), weights_.data(), mirrors, {&grads[row * inputs], inputs});
    });
  }

  const Gradient& gradient(const RowLoss& loss, std::span<const std::uint32_t> rows) override {
    check_loss(layout_.spec(), loss, rows);
    const std::size_t end = end_of(rows);
    if (const auto* policy = std::get_if<PolicyGradientLoss>(&loss)) {
      return differentiate(PolicyGradient(*policy, layout_, batch_, rows.size(), end), rows, end);
    }
    if (const auto* difference = std::get_if<TemporalDifferenceLoss>(&loss)) {
      return differentiate(TemporalDifference(*difference, layout_.spec(), batch_, rows, end), rows,
                           end);
    }
    return differentiate(Backward(batch_, rows.size(), end), rows, end);
  }

  const Gradient& set_gradient(const Columns& gradient) override {
    gradient_.adopt(gradient);
    return gradient_;
  }

  void apply(const Gradient& gradient, const AdamStep& step) override {
    if (&gradient != &gradient_) throw Error("a trainer can apply only its own gradient");
    adam_.apply(gradient_, step, weights_);
    totals_.sums.gradient_norm += gradient_.norm();
    ++totals_.steps;
  }

  void update_target(float rate) override {
    check_target(layout_.spec());
    if (rate == 1) {
      target_ = weights_;
    } else {
      layout_.kernels().blend(weights_.data(), rate, target_.data(), target_.size());
    }
  }

  TrainerMetrics take_metrics() override {
    const auto [sums, rows, steps] = std::exchange(totals_, {});
    const auto mean = [](double sum, std::size_t count) {
      return sum / static_cast<double>(std::max<std::size_t>(count, 1));
    };
    return {{.policy_loss = mean(sums.policy_loss, rows),
             .value_loss = mean(sums.value_loss, rows),
             .entropy = mean(sums.entropy, rows),
             .kl = mean(sums.kl, rows),
             .clip_fraction = mean(sums.clip_fraction, rows),
             .action_value = mean(sums.action_value, rows),
             .conservative_gap = mean(sums.conservative_gap, rows),
             .error_size = mean(sums.error_size, rows),
             .gradient_norm = mean(sums.gradient_norm, steps)},
            advantages_};
  }

  Columns weights() const override { return layout_.unpack(weights_.data()); }

  Columns save() const override {
    Columns state = weights();
    state.merge(adam_.save());
    if (!target_.empty()) state.merge(layout_.unpack(target_.data()), kTargetPrefix);
    return state;
  }

  void load(const Columns& state) override {
    // A new array, since a step that was NaN has reached the old one's padding.
    Floats loaded(layout_.size());
    layout_.pack(state, loaded);
    Floats target(target_.size());
    if (!target.empty()) layout_.pack(state, target, target_prefix_in(state));
    adam_ = Adam(layout_, state);
    weights_ = std::move(loaded);
    target_ = std::move(target);
  }

 private:
  const Network& actor() const { return layout_.networks()[kActor]; }

  void score(WeightSet weights, std::size_t first, std::span<float> out) {
    const ModelSpec& spec = layout_.spec();
    const std::size_t rows = out.size() / spec.score_size();
    const std::size_t width = spec.last_width();
    ByteView masks;
    if (batch_.has(staged::kMask)) {
      const std::size_t size = spec.mask_size();
      masks = {batch_.get<std::uint8_t>(staged::kMask, first + rows) + first * size, rows * size};
    }
    last_layer_.resize(rows * width);
    const float* chosen = (weights == WeightSet::target ? target_ : weights_).data();
    const Mirrors mirrors = gradient_.mirror_for_forward(chosen, rows);
    for_tiles(first, rows, [&](std::size_t row, Pass& pass) {
      const HeadTile outputs = pass.forward(actor(), chosen, mirrors);
      layout_.kernels().transpose(outputs.values, width, outputs.samples,
                                  {&last_layer_[row * width], width});
    });
    std::ranges::copy(to_scores(spec, masks, last_layer_), out.begin());
  }

  void stage_targets(const AdvantageTargets& targets) {
    const Advantages found =
        advantages_of(targets, predict_batch(*this, targets, layout_.spec().critic));
    if (!targets.recomputes) advantages_ = found.metrics;
    stage_standardized(*this, found.terms);
  }

  void stage_targets(const QTargets& targets) {
    check_target(layout_.spec());
    const std::size_t count = targets.rewards.size();
    if (q_terms_.empty() || q_terms_.at(staged::kValueTarget).rows() != count) {
      q_terms_.add<float>(staged::kValueTarget, {std::ssize(targets.rewards)});
      target_scores_.resize(count * layout_.spec().score_size());
      current_scores_.resize(target_scores_.size());
    }
    const bool is_double = targets.choosing == WeightSet::current;
    score(WeightSet::target, count, target_scores_);
    if (is_double) score(WeightSet::current, count, current_scores_);
    Column out = q_terms_.at(staged::kValueTarget);
    q_targets(targets.rewards, targets.discounts, is_double ? current_scores_ : target_scores_,
              target_scores_, out.as<float>());
    stage(q_terms_);
  }

  /// One past the highest of `rows`. Throws FormatError unless observations are staged so far.
  std::size_t end_of(std::span<const std::uint32_t> rows) const {
    const std::size_t end = std::size_t{std::ranges::max(rows)} + 1;
    batch_.get<float>(staged::kObservation, end);
    return end;
  }

  const Gradient& differentiate(const Loss& loss, std::span<const std::uint32_t> rows,
                                std::size_t end) {
    gradient_.compute(loss, weights_.data(), batch_.get<float>(staged::kObservation, end), rows,
                      totals_.sums);
    totals_.rows += rows.size();
    return gradient_;
  }

  /// Calls use(rows before it, pass) for each tile of so many staged observations from `first` on.
  template <class Use>
  void for_tiles(std::size_t first, std::size_t rows, const Use& use) {
    const auto* observations = batch_.get<float>(staged::kObservation, first + rows);
    const std::size_t share = whole_lines(divide_up(rows, team_.passes.size()));
    const std::size_t length = std::clamp(share, kPanel, team_.passes.front().capacity());
    team_.pool().run(divide_up(rows, length), [&](std::size_t tile, std::size_t thread) {
      const std::size_t row = tile * length;
      Pass& pass = team_.passes[thread];
      pass.take(observations + (first + row) * layout_.spec().input().size,
                std::min(length, rows - row));
      use(row, pass);
    });
  }

  /// Calls use(first row, outputs) for each tile of the first `rows` staged observations.
  template <class Use>
  void predict(std::size_t network, Mirrors mirrors, std::size_t rows, const Use& use) {
    for_tiles(0, rows, [&](std::size_t first, Pass& pass) {
      use(first, pass.forward(layout_.networks()[network], weights_.data(), mirrors));
    });
  }

  void predict_log_probs(Mirrors mirrors, std::span<float> out) {
    const ActionScorer scorer(layout_, batch_, out.size());
    predict(kActor, mirrors, out.size(), [&](std::size_t first, const HeadTile& outputs) {
      PerSample<std::uint32_t> numbers;
      const auto rows = std::span(numbers.data(), outputs.samples);
      std::iota(rows.begin(), rows.end(), static_cast<std::uint32_t>(first));
      ScoredTile scored;
      scorer.score({kActor, rows, outputs, weights_.data(), nullptr}, scored);
      std::copy_n(scored.log_prob.data(), outputs.samples, &out[first]);
    });
  }

  void predict_values(Mirrors mirrors, std::span<float> out) {
    predict(kCritic, mirrors, out.size(), [&](std::size_t first, const HeadTile& outputs) {
      std::copy_n(outputs.values.data, outputs.samples, &out[first]);
    });
  }

  Layout layout_;
  Team team_;
  Floats weights_;
  /// Empty unless the model's head has a target.
  Floats target_;
  Adam adam_;
  StagedBatch batch_;
  Backpropagation gradient_;
  Totals totals_;
  AdvantageMetrics advantages_;

  /// These keep their memory from step to step.
  std::vector<float> last_layer_, target_scores_, current_scores_;
  Columns q_terms_;
};

}  // namespace

std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, int threads,
                                      const std::string& instruction_set) {
  return std::make_unique<FusedTrainer>(spec, std::max(threads, 1), kernels_for(instruction_set));
}

}  // namespace rollq::fused
