#include "producer/drivers/batch.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/rollout/gradient_report.h"

namespace rollq {
namespace {

Platform platform_in(const wire::FragmentT& fragment) {
  if (fragment.platform_names.size() != fragment.platform_kinds.size()) {
    throw FormatError("damaged fragment: each part of its platform needs a name and a kind");
  }
  Platform platform;
  for (std::size_t at = 0; at < fragment.platform_names.size(); ++at) {
    platform[fragment.platform_names[at]] = fragment.platform_kinds[at];
  }
  return platform;
}

}  // namespace

void Episodes::add(const Episodes& more) {
  returns.insert(returns.end(), more.returns.begin(), more.returns.end());
  lengths.insert(lengths.end(), more.lengths.begin(), more.lengths.end());
  metric_sums.add(more.metric_sums);
  moved += more.moved;
  interrupted += more.interrupted;
}

Episodes episodes_in(wire::FragmentT& fragment) {
  const auto finite = [](double value) { return std::isfinite(value); };
  if (fragment.episode_returns.size() != fragment.episode_lengths.size() ||
      !std::ranges::all_of(fragment.episode_returns, finite)) {
    throw FormatError("damaged fragment: each episode needs a finite return and a length");
  }
  return {std::move(fragment.episode_returns), std::move(fragment.episode_lengths),
          MetricSums(fragment), std::max(fragment.moved_episodes, 0),
          std::max(fragment.interrupted_episodes, 0)};
}

std::vector<Columns> gradients_in(const wire::FragmentT& fragment, std::span<const RowForm> forms) {
  if (fragment.gradients.size() != forms.size()) {
    throw FormatError(fmt::format("damaged fragment: it has the gradients of {} policies, not {}",
                                  fragment.gradients.size(), forms.size()));
  }
  std::vector<Columns> gradients(forms.size());
  for (std::size_t policy = 0; policy < forms.size(); ++policy) {
    if (fragment.gradients[policy]->rows.empty()) continue;
    gradients[policy] = decode_columns(fragment.gradients[policy]->rows);
    check_gradient_report(gradients[policy], forms[policy].model);
  }
  return gradients;
}

Batch batch_of(wire::FragmentT fragment, std::span<const RowForm> forms, LaneHistory history) {
  if (fragment.other_rows.size() + 1 != forms.size()) {
    throw FormatError(fmt::format("damaged fragment: it has the rows of {} policies, not {}",
                                  fragment.other_rows.size() + 1, forms.size()));
  }
  Batch batch;
  for (std::size_t policy = 0; policy < forms.size(); ++policy) {
    const Bytes& encoded = policy == 0 ? fragment.rows : fragment.other_rows[policy - 1]->rows;
    Columns& rows = batch.rows.emplace_back();
    if (encoded.empty()) continue;
    rows = decode_columns(encoded);
    check_rows(rows, forms[policy].seat, forms[policy].memory);
    batch.steps += static_cast<std::int64_t>(rows.at(row::kReward).rows());
  }
  batch.steps = fragment.steps.value_or(batch.steps);
  batch.episodes = episodes_in(fragment);
  history.extend(std::move(fragment.history_part), fragment.history_needed);
  batch.lane_states.push_back({std::move(fragment.lane_state), std::move(history)});
  batch.provenances.push_back({"", platform_in(fragment), std::move(fragment.irreproducible)});
  batch.times = {fragment.env_seconds, fragment.inference_seconds};
  batch.usage = Usage::of(fragment.usage);
  batch.moments = normalizers_from(fragment.moments);
  return batch;
}

Batch join_lanes(std::int64_t number, std::vector<Batch> lanes) {
  Batch batch{.number = number};
  const double share = 1.0 / static_cast<double>(lanes.size());
  for (Batch& lane : lanes) {
    batch.steps += lane.steps;
    batch.episodes.add(lane.episodes);
    batch.usage += lane.usage;
    merge_normalizers(batch.moments, lane.moments);
    batch.lane_states.push_back(std::move(lane.lane_states.front()));
    batch.provenances.push_back(std::move(lane.provenances.front()));
    batch.times.environment += share * lane.times.environment;
    batch.times.inference += share * lane.times.inference;
    batch.times.queue += share * lane.times.queue;
    batch.times.transfer += share * lane.times.transfer;
  }
  for (std::size_t policy = 0; policy < lanes.front().rows.size(); ++policy) {
    std::vector<Columns> parts;
    for (Batch& lane : lanes) {
      if (!lane.rows[policy].empty()) parts.push_back(std::move(lane.rows[policy]));
    }
    batch.rows.push_back(concatenate(parts));
  }
  return batch;
}

}  // namespace rollq
