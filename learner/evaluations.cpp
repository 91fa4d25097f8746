#include "learner/evaluations.h"

#include <fmt/format.h>

#include <ranges>

#include "learner/checkpoint_writer.h"
#include "lib/core/statistics.h"

namespace rollq {
namespace {

constexpr std::string_view kPendingSections = "pending_evaluation/";

}  // namespace

Evaluations::Evaluations(std::optional<double> best_return, std::int64_t best_update) {
  if (best_return) best_.emplace(*best_return, best_update);
}

bool Evaluations::has_room() const {
  if (pending_.empty()) return true;
  const std::size_t each = size_in_bytes(*pending_.begin()->second);
  return pending_.size() < kMaxPending && pending_.size() * each < kMaxPendingBytes;
}

void Evaluations::add(Shared checkpoint) {
  const std::int64_t update = checkpoint->updates;
  if (!checkpoint->replays.empty()) {
    // It would keep batches in memory that replay has dropped, and the best has no use for them.
    auto lighter = std::make_shared<Checkpoint>(*checkpoint);
    lighter->replays.clear();
    checkpoint = std::move(lighter);
  }
  pending_[update] = std::move(checkpoint);
}

Evaluations::Outcome Evaluations::finish(const Evaluated& evaluated) {
  const Shared checkpoint = pending_.at(evaluated.update);
  pending_.erase(evaluated.update);
  const Episodes& episodes = evaluated.episodes;
  Outcome outcome{{evaluated.update, checkpoint->steps, wall_time(), episodes.metric_sums.means()}};
  Metrics& metrics = outcome.row.values;
  if (!episodes.returns.empty()) {
    metrics.insert({{"return_mean", mean_of(episodes.returns)},
                    {"return_std", deviation_of(episodes.returns)},
                    {"length_mean", mean_of(episodes.lengths)},
                    {"episodes", static_cast<double>(episodes.returns.size())}});
  }
  // Others were played in their place, so the return leaves out whatever made them fail.
  if (episodes.interrupted > 0) {
    metrics["episodes_interrupted"] = static_cast<double>(episodes.interrupted);
  }
  // An evaluation function need not give one.
  if (!metrics.contains(score_metric_)) return outcome;
  const double mean = metrics.at(score_metric_);
  outcome.score = mean;
  if (best_ >= std::pair(mean, evaluated.update)) return outcome;
  best_.emplace(mean, evaluated.update);
  auto best = std::make_shared<Checkpoint>(*checkpoint);
  best->evaluation_return = mean;
  outcome.best = std::move(best);
  return outcome;
}

void Evaluations::save_into(Checkpoint& checkpoint) const {
  std::size_t carried = 0;
  for (const auto& [update, pending] : std::views::reverse(pending_)) {
    if (update > checkpoint.updates) continue;
    carried += size_in_bytes(*pending);
    if (carried > kMaxCarriedBytes) return;
    checkpoint.sections[fmt::format("{}{}", kPendingSections, update)] =
        encode_checkpoint(*pending);
  }
}

void Evaluations::load_from(const Checkpoint& checkpoint) {
  for (const auto& [name, data] : checkpoint.sections) {
    if (name.starts_with(kPendingSections))
      add(std::make_shared<Checkpoint>(decode_checkpoint(data)));
  }
}

}  // namespace rollq
