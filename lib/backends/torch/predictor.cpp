#include "lib/backends/torch/predictor.h"

#include <c10/core/GradMode.h>

#include <mutex>
#include <optional>

#include "lib/backends/torch/action_values.h"
#include "lib/backends/torch/device.h"
#include "lib/backends/torch/policy_gradient.h"

namespace rollq::nn {

void Predictor::for_rows(std::int64_t first, std::int64_t count,
                         const std::function<void(const Selection&)>& use) {
  const std::vector<std::uint32_t> units = batch_.units_of(first, first + count);
  const std::vector<Chunk> chunks = chunks_.split(units, batch_);
  chunks_.for_each(chunks.size(), [&](std::size_t i) {
    const Selection part = batch_.select(chunks[i], first + count);
    std::optional<TimedConvolutions> timed;
    if (part.index.is_cuda() && std::ssize(part.rows) == chunks_.rows()) timed.emplace();
    use(part);
  });
}

Predicted Predictor::predict(std::int64_t log_probs, std::int64_t values) {
  if (network_.spec().shared_critic) return predict_together(log_probs, values);
  return {predict_together(log_probs, 0).log_probs, predict_together(0, values).values};
}

Predicted Predictor::predict_together(std::int64_t log_probs, std::int64_t values) {
  const std::int64_t end = std::max(log_probs, values);
  if (end == 0) return {};
  // A sequence may reach past the end. Such rows all go to one spare place.
  const auto room_for = [&](std::int64_t rows) {
    return rows > 0 ? network_.flat().new_zeros({end + 1}) : at::Tensor();
  };
  const at::Tensor of_actor = room_for(log_probs);
  const at::Tensor of_critic = room_for(values);
  std::mutex mutex;
  for_rows(0, end, [&](const Selection& part) {
    const c10::NoGradGuard no_gradient;
    const Outputs outputs = network_.forward(part.inputs, {log_probs > 0, values > 0});
    const at::Tensor scored =
        log_probs > 0 ? log_probs_of(part, outputs.actor, log_probs) : at::Tensor();
    const at::Tensor places = part.index.clamp_max(end);
    const std::lock_guard lock(mutex);
    if (log_probs > 0) of_actor.index_copy_(0, places, scored);
    if (values > 0) of_critic.index_copy_(0, places, outputs.values);
  });
  return {log_probs > 0 ? of_actor.narrow(0, 0, log_probs) : at::Tensor(),
          values > 0 ? of_critic.narrow(0, 0, values) : at::Tensor()};
}

at::Tensor Predictor::later_values(std::int64_t count, const Network& choosing,
                                   const Network& valuing) {
  const at::Tensor values = network_.flat().new_empty({count});
  for_rows(count, count, [&](const Selection& part) {
    const at::Tensor valued = scores(valuing, part);
    values.narrow(0, part.rows.front() - count, std::ssize(part.rows))
        .copy_(value_of_best(&choosing == &valuing ? valued : scores(choosing, part), valued));
  });
  return values;
}

at::Tensor Predictor::scores(const Network& network, const Selection& part) const {
  const c10::NoGradGuard no_gradient;
  return scores_of(network.spec(), network.forward(part.inputs, {.values = false}).actor,
                   batch_.rows_if_staged(staged::kMask, part));
}

at::Tensor Predictor::log_probs_of(const Selection& part, const at::Tensor& outputs,
                                   std::int64_t end) const {
  const at::Tensor index = part.index.clamp_max(end - 1);
  Minibatch rows{.action = batch_.column(staged::kAction, end).index_select(0, index)};
  if (batch_.has(staged::kMask)) {
    rows.mask = batch_.column(staged::kMask, end).index_select(0, index);
  }
  return score_actions(network_, outputs, rows).log_prob;
}

}  // namespace rollq::nn
