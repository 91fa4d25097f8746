#include <numeric>

#include "lib/algorithms/q_update.h"
#include "lib/backends/backend.h"

namespace rollq {
namespace {

class QOnTrainer final : public QUpdate {
 public:
  QOnTrainer(const QParts& parts, const Script& loss)
      : loss_(parts.loss),
        choosing_(parts.choosing),
        trainer_(make_trainer(parts.model, parts.backend, loss)) {}

  Checkpointable& network() override { return *trainer_; }

  void step(const Transitions& drawn, const AdamStep& adam, std::span<float> errors) override {
    if (rows_.size() != drawn.size()) {
      rows_.resize(drawn.size());
      std::iota(rows_.begin(), rows_.end(), 0U);
      weights_ = terms_.add<float>(staged::kWeight, {std::ssize(rows_)});
    }
    std::ranges::copy(drawn.weights, weights_.begin());
    trainer_->stage(drawn.staged);
    trainer_->stage(terms_);
    trainer_->compute_targets(QTargets{drawn.rewards, drawn.discounts, choosing_});
    trainer_->apply(trainer_->gradient(loss_.with_errors_in(errors), rows_), adam);
  }

  void copy_to_target() override { trainer_->update_target(1); }
  TrainerMetrics take_metrics() override { return trainer_->take_metrics(); }

 private:
  TemporalDifferenceLoss loss_;
  WeightSet choosing_;
  std::unique_ptr<Trainer> trainer_;

  /// Kept from step to step for their memory.
  Columns terms_;
  std::vector<std::uint32_t> rows_;
  /// The elements of terms_.
  std::span<float> weights_;
};

}  // namespace

std::unique_ptr<QUpdate> q_on_trainer(const QParts& parts, const Script& loss) {
  return std::make_unique<QOnTrainer>(parts, loss);
}

}  // namespace rollq
