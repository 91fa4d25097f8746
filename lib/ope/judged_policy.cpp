#include "lib/ope/judged_policy.h"

#include <cmath>
#include <numeric>

#include "lib/backends/backend.h"
#include "lib/batch/clipped_actions.h"
#include "lib/batch/rows.h"
#include "lib/model/finite.h"
#include "lib/model/scores.h"

namespace rollq {
namespace {

/// Episodes that are replayed side by side: at most so many, with so many inputs together.
constexpr std::size_t kWidestReplay = 256;
constexpr std::size_t kMaxReplayedInputs = std::size_t{1} << 21;

/// `mask` is empty if all actions are legal.
void mix_in_exploration(std::span<float> probabilities, ByteView mask, double epsilon) {
  const double legal = static_cast<double>(probabilities.size() - std::ranges::count(mask, 0));
  for (std::size_t action = 0; action < probabilities.size(); ++action) {
    if (!mask.empty() && mask[action] == 0) continue;
    probabilities[action] =
        static_cast<float>((1 - epsilon) * probabilities[action] + epsilon / legal);
  }
}

/// Shows an actor the steps of some episodes, side by side.
class EpisodeFeeder {
 public:
  EpisodeFeeder(const Policy& policy, const LoggedEpisodes& episodes, std::size_t width)
      : policy_(policy),
        episodes_(episodes),
        actor_(make_actor(policy.model, {})),
        inputs_(episodes.inputs()),
        actions_(policy.model.outputs()),
        numbers_(policy.model.input().bytes ? 0 : width * inputs_),
        bytes_(policy.model.input().bytes ? width * inputs_ : 0),
        memory_(width * policy.model.memory_size()),
        choices_(width),
        log_probs_(width),
        scores_(width * actions_) {
    actor_->load(policy.weights);
    if (const Column* masks = episodes.log().rows.find(row::kMask)) logged_masks_ = masks->bytes();
  }

  ByteView mask_of(std::size_t row) const {
    return logged_masks_.empty() ? ByteView() : logged_masks_.subspan(row * actions_, actions_);
  }

  /// The scores of the choices at step `t`, or the continuous actions, which are drawn if there are
  /// random streams. `live` is the start of what it was at the step before.
  std::span<float> step(std::span<const std::size_t> live, std::size_t t,
                        std::span<RandomStream> random) {
    if (t == 0) std::ranges::fill(memory_, 0.0F);
    const bool is_image = policy_.model.input().bytes;
    const std::size_t count = live.size();
    masks_.clear();
    for (std::size_t i = 0; i < count; ++i) {
      if (is_image) {
        episodes_.observe(live[i], t, std::span(bytes_).subspan(i * inputs_, inputs_));
      } else {
        episodes_.observe(live[i], t, std::span(numbers_).subspan(i * inputs_, inputs_));
      }
      const ByteView mask = mask_of(episodes_.spans()[live[i]].begin + t);
      masks_.insert(masks_.end(), mask.begin(), mask.end());
    }
    const auto numbers = std::span(numbers_).first(is_image ? 0 : count * inputs_);
    const auto memory = std::span(memory_).first(count * policy_.model.memory_size());
    const auto scores = std::span(scores_).first(count * actions_);
    policy_.filter.apply(numbers, numbers);
    ActorOutput out{.log_probs = std::span(log_probs_).first(count), .memory = memory};
    if (policy_.model.has_one_choice()) {
      out.choices = std::span(choices_).first(count);
      out.scores = scores;
    } else {
      out.values = scores;
    }
    actor_->act({.observations = numbers,
                 .random = random,
                 .bytes = std::span(bytes_).first(is_image ? count * inputs_ : 0),
                 .masks = masks_,
                 .memory = memory,
                 .exploration = policy_.exploration},
                out);
    if (!all_finite(scores)) {
      throw Error(
          "the policy's outputs are NaN or infinite on the log's observations; check that they are "
          "in the units that it learnt from");
    }
    return scores;
  }

 private:
  const Policy& policy_;
  const LoggedEpisodes& episodes_;
  std::unique_ptr<Actor> actor_;
  std::size_t inputs_;
  std::size_t actions_;
  ByteView logged_masks_;
  std::vector<float> numbers_;
  Bytes bytes_;
  Bytes masks_;
  std::vector<float> memory_;
  std::vector<std::int32_t> choices_;
  std::vector<float> log_probs_;
  std::vector<float> scores_;
};

std::vector<std::size_t> longest_first(std::span<const EpisodeSpan> spans) {
  std::vector<std::size_t> order(spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return spans[i].length(); });
  return order;
}

/// Calls `take` with each logged row, what EpisodeFeeder::step gave for it, and its mask.
template <class Take>
void reenact(const Policy& policy, const Deployment& deployment, const LoggedEpisodes& episodes,
             const std::stop_token& stop, const Take& take) {
  const auto actions = static_cast<std::size_t>(policy.model.outputs());
  const bool draws = !deployment.greedy && !policy.model.has_one_choice();
  const std::span<const EpisodeSpan> spans = episodes.spans();
  const std::vector<std::size_t> order = longest_first(spans);
  const auto width =
      std::clamp<std::size_t>(kMaxReplayedInputs / episodes.inputs(), 1, kWidestReplay);
  EpisodeFeeder feeder(policy, episodes, width);
  for (std::size_t first = 0; first < order.size(); first += width) {
    auto live = std::span(order).subspan(first, std::min(width, order.size() - first));
    std::vector<RandomStream> random;
    random.reserve(live.size());
    for (const std::size_t episode : live) {
      random.emplace_back(derive_key(deployment.seed, Purpose::action, episode));
    }
    for (std::size_t t = 0; t < spans[live.front()].length(); ++t) {
      if (stop.stop_requested()) throw EstimateStopped();
      while (spans[live.back()].length() <= t) live = live.first(live.size() - 1);
      const auto all = feeder.step(live, t, std::span(random).first(draws ? live.size() : 0));
      for (std::size_t i = 0; i < live.size(); ++i) {
        const std::size_t row = spans[live[i]].begin + t;
        take(row, all.subspan(i * actions, actions), feeder.mask_of(row));
      }
    }
  }
}

JudgedPolicy judge_continuous(const Policy& policy, const Deployment& deployment,
                              const LoggedEpisodes& episodes, const std::stop_token& stop) {
  const Log& log = episodes.log();
  const auto logged = log.rows.get<float>(row::kAction);
  JudgedPolicy judged{.actions = log.seat.action.size(),
                      .log_k_t = std::vector<double>(log.steps(), -INFINITY),
                      .logged = {logged.begin(), logged.end()},
                      .chosen = {logged.begin(), logged.end()}};
  reenact(policy, deployment, episodes, stop, [&](std::size_t row, std::span<float> own, ByteView) {
    std::ranges::copy(own, &judged.chosen[row * judged.actions]);
  });
  clip_actions(log.seat.action, judged.logged);
  clip_actions(log.seat.action, judged.chosen);
  return judged;
}

}  // namespace

JudgedPolicy judge_policy(const Policy& policy, const Deployment& deployment,
                          const LoggedEpisodes& episodes, const std::stop_token& stop) {
  if (!policy.model.has_one_choice()) return judge_continuous(policy, deployment, episodes, stop);
  const auto logged = episodes.log().rows.get<std::int32_t>(row::kAction);
  const auto log_probs = episodes.log().rows.get<float>(row::kLogProb);
  const auto actions = static_cast<std::size_t>(policy.model.outputs());
  JudgedPolicy judged{actions, std::vector<float>(logged.size() * actions),
                      std::vector<double>(logged.size())};
  const auto take = [&](std::size_t row, std::span<float> own, ByteView mask) {
    to_probabilities(policy.model, {deployment.greedy, policy.exploration}, own);
    mix_in_exploration(own, mask, deployment.epsilon);
    std::ranges::copy(own, &judged.probabilities[row * actions]);
    judged.log_k_t[row] = std::log(double{own[logged[row]]}) - log_probs[row];
  };
  reenact(policy, deployment, episodes, stop, take);
  return judged;
}

}  // namespace rollq
