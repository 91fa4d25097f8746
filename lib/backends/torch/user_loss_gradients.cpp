#include "lib/backends/torch/user_loss_gradients.h"

#include <ATen/TensorOperators.h>

#include <utility>

#include "lib/backends/torch/device.h"
#include "lib/backends/torch/row_loss.h"

namespace rollq::nn {

at::Tensor UserLossGradients::of(const PolicyGradientLoss& built_in, Chunk units,
                                 std::uint64_t seed, Totals& totals) {
  const Selection selection = batch_.select(units);
  const Minibatch rows =
      gather_terms(terms_of(built_in, network_.spec(), batch_), batch_, selection);
  const Outputs outputs = network_.forward(selection.inputs);
  const ActionScores scores = score_actions(network_, outputs.actor, rows);
  const std::int64_t count = std::ssize(selection.rows);
  totals.add_sums(policy_gradient_sums(built_in, scores, outputs.values, rows).statistics);
  totals.count_rows(count);

  NamedTensors out{{"log_prob", scores.log_prob}, {"entropy", scores.entropy},
                   {"value", outputs.values},     {"logits", scores.logits},
                   {"mean", scores.mean},         {"log_std", network_.log_std()}};
  std::erase_if(out, [](const auto& entry) { return !entry.second.defined(); });
  const NamedTensors numbers = loss_.loss(own_batch(built_in, selection, rows), out, seed);
  at::Tensor gradient =
      in_script(loss_.script(), [&] { return network_.gradient_of(numbers.at("loss")); });
  for (const auto& [name, number] : numbers) {
    Total& total = totals_[name];
    const at::Tensor part = number.detach().to(at::kDouble) * count;
    total.sum = total.sum.defined() ? total.sum + part : part;
    total.rows += count;
  }
  return gradient;
}

void UserLossGradients::send_for_means(const AsyncReadback& readback) {
  means_on_host_.clear();
  for (const auto& [name, total] : std::exchange(totals_, {})) {
    means_on_host_[name] = readback.bring_back(total.sum / total.rows);
  }
}

Metrics UserLossGradients::take_means() {
  Metrics means;
  for (const auto& [name, mean] : std::exchange(means_on_host_, {})) {
    means[name] = mean.item<double>();
  }
  return means;
}

NamedTensors UserLossGradients::own_batch(const PolicyGradientLoss& built_in,
                                          const Selection& selection, const Minibatch& rows) const {
  const ModelSpec& spec = network_.spec();
  const auto number = [&](float value) { return rows.weight.new_full({}, value); };
  NamedTensors batch{{"observation", shaped_observations(spec, selection.inputs.observations)},
                     {"action", spec.has_one_choice() ? rows.action.to(at::kLong) : rows.action},
                     {"proximal_log_prob", rows.proximal_log_prob},
                     {"advantage", rows.advantage},
                     {"weight", rows.weight},
                     {"entropy_weight", number(built_in.entropy)}};
  if (rows.mask.defined()) batch["mask"] = rows.mask != 0;
  if (spec.critic) {
    batch.insert({{"value_target", rows.value_target},
                  {"value_weight", number(built_in.value)},
                  {"clip", number(built_in.clip)}});
  }
  for (const auto& [name, column] : batch_.columns()) {
    if (!name.starts_with(staged::kUserPrefix)) continue;
    batch[name.substr(staged::kUserPrefix.size())] = batch_.rows_of(name, selection);
  }
  return batch;
}

}  // namespace rollq::nn
