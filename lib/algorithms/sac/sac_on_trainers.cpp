// The step of sac_update.h, with the squashed Gaussian's gradient worked out by hand.
#include <numeric>

#include "lib/algorithms/sac/sac_update.h"
#include "lib/algorithms/twin_critics.h"
#include "lib/backends/backend.h"
#include "lib/model/squashed.h"

namespace rollq {
namespace {

class SacOnTrainers final : public ActorCriticUpdate {
 public:
  SacOnTrainers(const ActorCriticParts& parts, Temperature& temperature)
      : count_(parts.replay.minibatch),
        size_(parts.actor.outputs()),
        tau_(parts.tau),
        policy_delay_(parts.policy_delay),
        temperature_(temperature),
        actor_(make_trainer(parts.actor, parts.backend)),
        critics_(parts.actor, count_, parts.backend),
        rows_(count_),
        scores_(2 * count_ * 2 * size_),
        draws_(2 * count_ * size_),
        actions_(2 * count_ * size_),
        log_probs_(2 * count_),
        targets_(count_) {
    std::iota(rows_.begin(), rows_.end(), 0U);
    grads_ = actor_terms_.add<float>(staged::kGradOutput,
                                     {parts.replay.minibatch, parts.actor.last_width()});
  }

  Checkpointable& actor() override { return *actor_; }
  Checkpointable& critic(std::size_t which) override { return critics_[which]; }

  void step(const GradientStep& step) override {
    actor_->stage(step.drawn.staged);
    const bool with_actor = (step.number + 1) % policy_delay_ == 0;
    draw_actions(step.random, with_actor ? 0 : count_);
    train_critics(step);
    if (with_actor) {
      policy_loss_ += train_actor(step);
      const double entropy =
          -std::accumulate(log_probs_.begin(), log_probs_.begin() + count_, 0.0) / count_;
      entropy_ += entropy;
      temperature_.tune(entropy, step.adam);
      ++actor_steps_;
    }
    critics_.update_targets(tau_);
  }

  Metrics take_metrics() override {
    const double steps = std::exchange(actor_steps_, 0);
    Metrics metrics = critics_.take_metrics();
    if (steps == 0) return metrics;
    metrics.insert({{"policy_loss", std::exchange(policy_loss_, 0) / steps},
                    {"entropy", std::exchange(entropy_, 0) / steps},
                    {"gradient_norm", actor_->take_metrics().gradient_norm}});
    return metrics;
  }

 private:
  SquashedGaussian gaussian(std::size_t row, std::size_t element) const {
    return {scores_[2 * row * size_ + element], scores_[(2 * row + 1) * size_ + element]};
  }

  /// The actor draws anew for each staged row from `first` on. The later observations come second.
  void draw_actions(RandomStream random, std::size_t first) {
    actor_->forward(
        {.scores = std::span(scores_).subspan(first * 2 * size_), .first_scored = first});
    // The rows before them have their noise in any case, of two words for each element.
    random = RandomStream(random.key(), random.position() + 2 * first * size_);
    for (std::size_t row = first; row < 2 * count_; ++row) {
      log_probs_[row] = 0;
      for (std::size_t i = 0, at = row * size_; i < size_; ++i, ++at) {
        draws_[at] = gaussian(row, i).draw(random.normal());
        actions_[at] = static_cast<float>(draws_[at].action);
        log_probs_[row] += draws_[at].log_prob;
      }
    }
  }

  void train_critics(const GradientStep& step) {
    const Transitions& drawn = step.drawn;
    const auto later = critics_.target_values(drawn, std::span(actions_).subspan(count_ * size_));
    const double temperature = temperature_.value();
    for (std::size_t row = 0; row < count_; ++row) {
      const double soft_value = later[row] - temperature * log_probs_[count_ + row];
      targets_[row] = static_cast<float>(drawn.rewards[row] + drawn.discounts[row] * soft_value);
    }
    critics_.learn(step, targets_);
  }

  /// Returns the actor's loss.
  double train_actor(const GradientStep& step) {
    const auto [values, by_action] = critics_.differentiate(
        step.drawn, std::span(actions_).first(count_ * size_), TwinCritics::Climbed::lower);
    const double temperature = temperature_.value();
    double loss = 0;
    for (std::size_t row = 0; row < count_; ++row) {
      loss += temperature * log_probs_[row] - values[row];
      for (std::size_t i = 0, at = row * size_; i < size_; ++i, ++at) {
        const SquashedGrads by = gaussian(row, i).grads(draws_[at], -by_action[at], temperature);
        grads_[2 * row * size_ + i] = static_cast<float>(by.mean);
        grads_[(2 * row + 1) * size_ + i] = static_cast<float>(by.log_std);
      }
    }
    actor_->stage(actor_terms_);
    actor_->apply(actor_->gradient(BackwardLoss(), rows_), step.adam);
    return loss / count_;
  }

  /// The transitions in a minibatch, and the elements in an action.
  std::size_t count_;
  std::size_t size_;
  float tau_;
  int policy_delay_;
  Temperature& temperature_;
  std::unique_ptr<Trainer> actor_;
  TwinCritics critics_;

  /// These are sums over the actor's steps since take_metrics.
  double policy_loss_ = 0;
  double entropy_ = 0;
  int actor_steps_ = 0;

  /// These belong to the step under way. From scores_ to log_probs_ they hold the later rows too.
  std::vector<std::uint32_t> rows_;
  std::vector<float> scores_;
  std::vector<SquashedDraw> draws_;
  std::vector<float> actions_;
  std::vector<double> log_probs_;
  std::vector<float> targets_;
  Columns actor_terms_;
  /// The elements of actor_terms_.
  std::span<float> grads_;
};

}  // namespace

std::unique_ptr<ActorCriticUpdate> sac_on_trainers(const ActorCriticParts& parts,
                                                   Temperature& temperature) {
  return std::make_unique<SacOnTrainers>(parts, temperature);
}

}  // namespace rollq
