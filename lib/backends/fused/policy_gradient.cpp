#include "lib/backends/fused/policy_gradient.h"

#include <algorithm>
#include <cmath>

namespace rollq::fused {
namespace {

HeadTile some_outputs(const HeadTile& tile, std::size_t first, std::size_t count) {
  return {tile.values.from(first, 0), count, tile.samples};
}

}  // namespace

ActionScorer::ActionScorer(const Layout& layout, const StagedBatch& batch, std::size_t end)
    : layout_(layout),
      mask_size_(layout.spec().mask_size()),
      action_size_(layout.spec().action_size()) {
  if (layout.spec().has_one_choice()) {
    choices_ = batch.get<std::int32_t>(staged::kAction, end);
  } else {
    actions_ = batch.get<float>(staged::kAction, end);
  }
  if (batch.has(staged::kMask)) masks_ = batch.get<std::uint8_t>(staged::kMask, end);
}

void ActionScorer::apply_masks(const LossTile& tile) const {
  for (std::size_t s = 0; s < tile.rows.size(); ++s) {
    const std::uint8_t* mask = masks_ + tile.rows[s] * mask_size_;
    for (std::size_t o = 0; o < mask_size_; ++o) {
      float& logit = tile.outputs.values.row(o)[s];
      logit = mask[o] != 0 ? logit : kMaskedLogit;
    }
  }
}

void ActionScorer::gather_part(const LossTile& tile, std::size_t part,
                               PerSample<std::int32_t>& choices) const {
  choices.fill(0);
  for (std::size_t s = 0; s < tile.rows.size(); ++s) {
    choices[s] = static_cast<std::int32_t>(actions_[tile.rows[s] * action_size_ + part]);
  }
}

void ActionScorer::score_gaussians(const LossTile& tile, const Scores& out) const {
  const HeadTile means = some_outputs(tile.outputs, mask_size_, layout_.log_std_size());
  const float* drawn = actions_ + layout_.spec().parts().size();
  for (std::size_t o = 0; o < means.outputs; ++o) {
    float* row = means.values.row(o);
    for (std::size_t s = 0; s < tile.rows.size(); ++s) {
      row[s] = drawn[tile.rows[s] * action_size_ + o] - row[s];
    }
  }
  layout_.kernels().score_gaussian(means, tile.weights + layout_.log_std_offset(), out);
}

void ActionScorer::score(const LossTile& tile, ScoredTile& out) const {
  const Scores scores{out.log_prob.data(), out.entropy.data()};
  if (masks_ != nullptr) apply_masks(tile);
  if (choices_ != nullptr) {
    out.choices.gather(choices_, tile.rows);
    layout_.kernels().score_categorical(tile.outputs, out.choices.data(), scores);
    return;
  }
  score_gaussians(tile, scores);
  const std::span<const HeadSpec> parts = layout_.spec().parts();
  for (std::size_t part = 0, first = 0; part < parts.size(); first += parts[part++].size) {
    ScoredTile one;
    gather_part(tile, part, one.choices);
    layout_.kernels().score_categorical(some_outputs(tile.outputs, first, parts[part].size),
                                        one.choices.data(),
                                        {one.log_prob.data(), one.entropy.data()});
    for (std::size_t s = 0; s < tile.rows.size(); ++s) {
      out.log_prob[s] += one.log_prob[s];
      out.entropy[s] += one.entropy[s];
    }
  }
}

void ActionScorer::backward(const LossTile& tile, const ScoredTile& scored,
                            const ScoreGrads& grads) const {
  const Kernels& kernels = layout_.kernels();
  if (choices_ != nullptr) {
    kernels.categorical_backward(tile.outputs, scored.choices.data(), scored.entropy.data(), grads);
    return;
  }
  const std::size_t log_std = layout_.log_std_offset();
  kernels.gaussian_backward(some_outputs(tile.outputs, mask_size_, layout_.log_std_size()),
                            tile.weights + log_std, grads, tile.gradient + log_std);
  const std::span<const HeadSpec> parts = layout_.spec().parts();
  for (std::size_t part = 0, first = 0; part < parts.size(); first += parts[part++].size) {
    // Scoring log-probabilities leaves them as they are, and gives this part's own entropy again.
    const HeadTile log_probs = some_outputs(tile.outputs, first, parts[part].size);
    ScoredTile one;
    gather_part(tile, part, one.choices);
    kernels.score_categorical(log_probs, one.choices.data(),
                              {one.log_prob.data(), one.entropy.data()});
    kernels.categorical_backward(log_probs, one.choices.data(), one.entropy.data(), grads);
  }
}

PolicyGradient::PolicyGradient(const PolicyGradientLoss& settings, const Layout& layout,
                               const StagedBatch& batch, std::size_t count, std::size_t end)
    : settings_(settings),
      kernels_(layout.kernels()),
      scorer_(layout, batch, end),
      scale_(1 / static_cast<float>(count)),
      columns_{.proximal_log_prob = batch.get<float>(staged::kProximalLogProb, end),
               .advantage = batch.get<float>(staged::kAdvantage, end),
               .weight = batch.get<float>(staged::kWeight, end)},
      value_targets_(layout.spec().critic ? batch.get<float>(staged::kValueTarget, end) : nullptr) {
  if (layout.spec().critic && settings.value_clip > 0) {
    proximal_values_ = batch.get<float>(staged::kProximalValue, end);
  }
}

void PolicyGradient::differentiate(const LossTile& tile, LossStatistics& sums) const {
  if (tile.network == kActor) {
    differentiate_actor(tile, sums);
  } else {
    differentiate_critic(tile, sums);
  }
}

void PolicyGradient::differentiate_actor(const LossTile& tile, LossStatistics& sums) const {
  PerSample<float> proximal_log_prob;
  PerSample<float> advantage;
  PerSample<float> weight;
  proximal_log_prob.gather(columns_.proximal_log_prob, tile.rows);
  advantage.gather(columns_.advantage, tile.rows);
  weight.gather(columns_.weight, tile.rows);

  ScoredTile scored;
  scorer_.score(tile, scored);
  kernels_.policy_objective(settings_, {proximal_log_prob.data(), advantage.data(), weight.data()},
                            {scored.log_prob.data(), scored.entropy.data()}, tile.rows.size(),
                            scale_, sums);
  scorer_.backward(tile, scored,
                   {.log_prob = scored.log_prob.data(), .entropy = -settings_.entropy * scale_});
}

double PolicyGradient::clip_values(const LossTile& tile, PerSample<float>& targets) const {
  double sum = 0;
  for (std::size_t s = 0; s < tile.rows.size(); ++s) {
    const float value = tile.outputs.values.data[s];
    const float proximal = proximal_values_[tile.rows[s]];
    const float error =
        std::clamp(value, proximal - settings_.value_clip, proximal + settings_.value_clip) -
        targets[s];
    if (std::abs(error) > std::abs(value - targets[s])) {
      sum += error * error;
      targets[s] = value;
    }
  }
  return sum;
}

void PolicyGradient::differentiate_critic(const LossTile& tile, LossStatistics& sums) const {
  PerSample<float> targets;
  targets.gather(value_targets_, tile.rows);
  if (proximal_values_ != nullptr) sums.value_loss += clip_values(tile, targets);
  sums.value_loss += kernels_.squared_error(tile.outputs.values.data, targets.data(),
                                            tile.rows.size(), settings_.value * scale_);
}

}  // namespace rollq::fused
