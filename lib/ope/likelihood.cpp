#include "lib/ope/likelihood.h"

#include <numeric>

#include "lib/backends/backend.h"
#include "lib/batch/rows.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxScoredInputs = std::size_t{1} << 21;

Column rows_from(const Column& column, std::size_t first, std::size_t count) {
  Shape shape = column.shape();
  shape.front() = static_cast<std::int64_t>(count);
  Column part(column.dtype(), shape);
  const std::size_t size = part.bytes().size();
  std::ranges::copy(column.bytes().subspan(first * (size / count), size), part.bytes().begin());
  return part;
}

/// Steps `first` to `first + count - 1` of an episode, as a trainer takes them.
Columns staged_steps(const Policy& policy, const LoggedEpisodes& episodes, std::size_t episode,
                     std::size_t first, std::size_t count) {
  const ModelSpec& model = policy.model;
  const auto rows = static_cast<std::int64_t>(count);
  const auto observe_all = [&](auto all) {
    for (std::size_t i = 0; i < count; ++i) {
      episodes.observe(episode, first + i, all.subspan(i * model.input().size, model.input().size));
    }
    return all;
  };
  Columns steps;
  if (model.input().bytes) {
    observe_all(steps.add<std::uint8_t>(
        staged::kObservation,
        {rows * model.input().frames, model.input().size / model.input().frames}));
    const auto frames = steps.add<std::int32_t>(staged::kFrames, {rows, model.input().frames});
    std::iota(frames.begin(), frames.end(), 0);
  } else {
    const auto numbers =
        observe_all(steps.add<float>(staged::kObservation, {rows, model.input().size}));
    policy.filter.apply(numbers, numbers);
  }
  const Columns& logged = episodes.log().rows;
  const std::size_t row = episodes.spans()[episode].begin + first;
  steps.set(staged::kAction, rows_from(logged.at(row::kAction), row, count));
  if (const Column* masks = logged.find(row::kMask)) {
    steps.set(staged::kMask, rows_from(*masks, row, count));
  }
  return steps;
}

}  // namespace

double mean_log_likelihood(const Policy& policy, const Log& log, const std::stop_token& stop) {
  const LoggedEpisodes episodes(log);
  const auto trainer = make_trainer(policy.model, {});
  trainer->load(policy.weights);
  const auto most = std::max<std::size_t>(kMaxScoredInputs / episodes.inputs(), 1);
  double sum = 0;
  double rows = 0;
  for (std::size_t episode = 0; episode < episodes.spans().size(); ++episode) {
    const std::size_t length = episodes.spans()[episode].length();
    for (std::size_t first = 0; first < length; first += most) {
      if (stop.stop_requested()) throw EstimateStopped();
      std::vector<float> log_probs(std::min(most, length - first));
      trainer->stage(staged_steps(policy, episodes, episode, first, log_probs.size()));
      trainer->forward({.log_probs = log_probs});
      sum = std::accumulate(log_probs.begin(), log_probs.end(), sum);
    }
    rows += static_cast<double>(length);
  }
  return sum / rows;
}

}  // namespace rollq
