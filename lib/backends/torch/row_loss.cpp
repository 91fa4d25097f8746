#include "lib/backends/torch/row_loss.h"

#include <ATen/TensorOperators.h>

#include "lib/backends/torch/action_values.h"

namespace rollq::nn {
namespace {

LossSums loss_sums(const RowLoss& loss, const Network& network, const Outputs& outputs,
                   const Minibatch& rows) {
  if (const auto* policy = std::get_if<PolicyGradientLoss>(&loss)) {
    return policy_gradient_sums(*policy, score_actions(network, outputs.actor, rows),
                                outputs.values, rows);
  }
  if (const auto* difference = std::get_if<TemporalDifferenceLoss>(&loss)) {
    return temporal_difference_sums(*difference,
                                    scores_of(network.spec(), outputs.actor, rows.mask), rows);
  }
  return {.loss = (outputs.actor * only_counted(rows.grad.t(), rows.counted).t()).sum()};
}

}  // namespace

std::vector<Term> terms_of(const RowLoss& loss, const ModelSpec& spec, const StagedBatch& batch) {
  if (std::holds_alternative<BackwardLoss>(loss)) return {{staged::kGradOutput, &Minibatch::grad}};
  const bool of_policy = std::holds_alternative<PolicyGradientLoss>(loss);
  std::vector<Term> terms{{staged::kAction, &Minibatch::action}};
  if (batch.has(staged::kMask)) terms.push_back({staged::kMask, &Minibatch::mask});
  if (of_policy) {
    terms.push_back({staged::kProximalLogProb, &Minibatch::proximal_log_prob});
    terms.push_back({staged::kAdvantage, &Minibatch::advantage});
    if (spec.critic && std::get<PolicyGradientLoss>(loss).value_clip > 0) {
      terms.push_back({staged::kProximalValue, &Minibatch::proximal_value});
    }
  }
  if (of_policy || batch.has(staged::kWeight))
    terms.push_back({staged::kWeight, &Minibatch::weight});
  if (!of_policy || spec.critic) terms.push_back({staged::kValueTarget, &Minibatch::value_target});
  return terms;
}

Minibatch gather_terms(std::span<const Term> terms, const StagedBatch& batch,
                       const Selection& selection) {
  Minibatch rows;
  for (const auto& [column, member] : terms) rows.*member = batch.rows_of(column, selection);
  return rows;
}

GradientSums gradient_sums(const RowLoss& loss, const Network& network, const Inputs& inputs,
                           const Minibatch& rows) {
  const LossSums sums = loss_sums(loss, network, network.forward(inputs), rows);
  return {network.gradient_of(sums.loss), sums.statistics, sums.errors};
}

}  // namespace rollq::nn
