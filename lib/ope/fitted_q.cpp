#include "lib/ope/fitted_q.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "lib/backends/backend.h"
#include "lib/batch/rows.h"
#include "lib/core/moments.h"
#include "lib/ope/q_scales.h"
#include "lib/ope/settling.h"

namespace rollq {
namespace {

/// A round takes as long whatever the log's size: it learns from so many rows, or for wide
/// observations from fewer.
constexpr std::size_t kRoundRows = 4096;
constexpr std::size_t kMinRoundRows = 512;
constexpr std::size_t kRoundInputs = std::size_t{1} << 22;
constexpr std::size_t kFitMinibatch = 128;
constexpr std::size_t kLongestPiece = 128;
/// First states, and as many from anywhere, whose values show whether the fit still moves.
constexpr std::size_t kProbes = 128;
/// A reward travels back a few steps in each round, so a far horizon takes longer to show calm.
constexpr double kShortestWindow = 20;
constexpr double kWindowPerStep = 0.2;
/// With continuous actions it travels back only one.
constexpr double kContinuousWindowPerStep = 1;

/// Steps `first` to `first + steps - 1` of an episode.
struct Piece {
  std::size_t episode = 0;
  std::size_t first = 0;
  std::size_t steps = 0;
};

struct Problem {
  const LoggedEpisodes& episodes;
  const JudgedPolicy& policy;
  const QScales& scales;
  double gamma;
  const EstimateSettings& settings;
  const std::stop_token& stop;
  std::vector<float> emphasis;
  /// It standardises continuous actions.
  ObservationFilter action_filter;

  /// A network takes a continuous action as inputs, and has an output for each choice.
  std::size_t inputs() const {
    return scales.inputs() + (policy.is_continuous() ? policy.actions : 0);
  }
  std::size_t outputs() const { return policy.is_continuous() ? 1 : policy.actions; }

  std::size_t row_of(const Piece& piece) const {
    return episodes.spans()[piece.episode].begin + piece.first;
  }
  bool goes_on(const Piece& piece) const {
    return piece.first + piece.steps < episodes.spans()[piece.episode].length();
  }
};

std::vector<Piece> pieces_of(const LoggedEpisodes& episodes, std::span<const std::size_t> chosen) {
  std::vector<Piece> pieces;
  for (const std::size_t episode : chosen) {
    const std::size_t length = episodes.spans()[episode].length();
    for (std::size_t first = 0; first < length; first += kLongestPiece) {
      pieces.push_back({episode, first, std::min(kLongestPiece, length - first)});
    }
  }
  return pieces;
}

ObservationFilter filter_of_actions(const JudgedPolicy& policy) {
  ObservationFilter filter;
  if (!policy.is_continuous()) return filter;
  Moments moments(policy.actions);
  moments.add(policy.logged);
  for (std::size_t i = 0; i < policy.actions; ++i) {
    filter.mean.push_back(static_cast<float>(moments.mean(i)));
    filter.scale.push_back(static_cast<float>(moments.inverse_deviation(i)));
  }
  return filter;
}

/// One network, and the slots in which it is shown logged steps. With continuous actions each slot
/// has a second row of inputs, after all the first ones, with the policy's action.
class ValueNetwork {
 public:
  ValueNetwork(const Problem& problem, std::uint64_t seed)
      : problem_(problem),
        random_(seed),
        rewards_(problem.episodes.log().rows.get<float>(row::kReward)),
        round_rows_(std::clamp(kRoundInputs / problem.scales.inputs(), kMinRoundRows, kRoundRows)) {
    const ModelSpec model{.inputs = {{.size = static_cast<int>(problem.inputs())}},
                          .hidden = problem.settings.hidden,
                          .heads = {{Head::action_values, static_cast<int>(problem.outputs())}},
                          .activation = Activation::relu};
    trainer_ = make_trainer(model, {Backend::fused});
    trainer_->load(initial_weights(model, seed));
    const auto slots = static_cast<std::int64_t>(2 * kProbes + round_rows_ + kLongestPiece + 1);
    const bool is_continuous = problem.policy.is_continuous();
    if (!is_continuous) actions_ = problem.episodes.log().rows.get<std::int32_t>(row::kAction);
    const std::int64_t rows = is_continuous ? 2 * slots : slots;
    inputs_ = staged_.add<float>(staged::kObservation, {rows, model.input().size});
    staged_actions_ = staged_.add<std::int32_t>(staged::kAction, {slots});
    targets_ = staged_.add<float>(staged::kValueTarget, {slots});
    weights_ = staged_.add<float>(staged::kWeight, {slots});
    outputs_.resize(slots * problem.outputs());
    values_.q_t.resize(slots);
    values_.v_t.resize(slots);
  }

  /// Adds its rounds, and whether it settled, to `fit`.
  void learn(std::vector<Piece> pieces, FittedQ& fit) {
    show_probes(pieces);
    const QScales& scales = problem_.scales;
    const double per_step =
        problem_.policy.is_continuous() ? kContinuousWindowPerStep : kWindowPerStep;
    const double window = std::max(kShortestWindow, per_step * scales.steps_left(0));
    Settling settling(static_cast<int>(window), -scales.output_for(0));
    std::size_t next = 0;
    int rounds = 0;
    for (; !settling.is_settled() && rounds < problem_.settings.max_rounds; ++rounds) {
      shown_.resize(2 * kProbes);
      std::vector<Piece> drawn;
      for (; shown_.size() < 2 * kProbes + round_rows_; next = (next + 1) % pieces.size()) {
        if (next == 0) random_.shuffle(std::span(pieces));
        show(drawn.emplace_back(pieces[next]));
        if (problem_.goes_on(drawn.back())) {
          show({drawn.back().episode, drawn.back().first + drawn.back().steps, 1});
        }
      }
      evaluate();
      const double loss = regress(set_targets(drawn), problem_.settings.lr * settling.rate_share());
      settling.add({probed_value(0), probed_value(kProbes), loss});
    }
    fit.settled = fit.settled && settling.is_settled();
    fit.rounds = std::max(fit.rounds, rounds);
  }

  void predict(std::span<const Piece> pieces, RowValues& values) {
    for (std::size_t next = 0; next < pieces.size();) {
      shown_.clear();
      while (next < pieces.size() && shown_.size() < round_rows_) show(pieces[next++]);
      evaluate();
      for (std::size_t slot = 0; slot < shown_.size(); ++slot) {
        values.q_t[shown_[slot].row] = values_.q_t[slot];
        values.v_t[shown_[slot].row] = values_.v_t[slot];
      }
    }
  }

 private:
  struct Shown {
    std::size_t row = 0;
    std::size_t t = 0;
  };

  /// Fills the next slots.
  void show(const Piece& piece) {
    const std::size_t width = problem_.inputs();
    for (std::size_t step = 0; step < piece.steps; ++step) {
      const Shown shown{problem_.row_of(piece) + step, piece.first + step};
      problem_.scales.write_inputs(
          piece.episode, shown.t, inputs_.subspan(shown_.size() * width, problem_.scales.inputs()));
      if (problem_.policy.is_continuous()) {
        show_actions(shown_.size(), shown.row);
      } else {
        staged_actions_[shown_.size()] = actions_[shown.row];
      }
      shown_.push_back(shown);
    }
  }

  void show_actions(std::size_t slot, std::size_t row) {
    const JudgedPolicy& policy = problem_.policy;
    const std::size_t width = problem_.inputs();
    const std::span<float> first = inputs_.subspan(slot * width, width);
    const std::span<float> second = inputs_.subspan((targets_.size() + slot) * width, width);
    std::ranges::copy(first, second.begin());
    const auto put = [&](std::span<const float> actions, std::span<float> inputs) {
      problem_.action_filter.apply(actions.subspan(row * policy.actions, policy.actions),
                                   inputs.last(policy.actions));
    };
    put(policy.logged, first);
    put(policy.chosen, second);
  }

  void show_probes(std::span<const Piece> pieces) {
    for (std::size_t probe = 0; probe < 2 * kProbes; ++probe) {
      const Piece& piece = pieces[random_.below(pieces.size())];
      show({piece.episode, probe < kProbes ? 0 : piece.first + random_.below(piece.steps), 1});
    }
  }

  double probed_value(std::size_t first) const {
    const auto values = std::span(values_.v_t).subspan(first, kProbes);
    return problem_.scales.output_for(std::accumulate(values.begin(), values.end(), 0.0) / kProbes);
  }

  /// Sets `values_` for the slots that are filled.
  void evaluate() {
    if (problem_.stop.stop_requested()) throw EstimateStopped();
    trainer_->stage(staged_);
    problem_.policy.is_continuous() ? evaluate_continuous() : evaluate_choices();
  }

  /// A one-step target needs only V, the value of the policy's action.
  void evaluate_continuous() {
    trainer_->forward(
        {.scores = std::span(outputs_).first(shown_.size()), .first_scored = targets_.size()});
    for (std::size_t slot = 0; slot < shown_.size(); ++slot) {
      values_.v_t[slot] =
          static_cast<float>(problem_.scales.value_of(outputs_[slot], shown_[slot].t));
    }
  }

  void evaluate_choices() {
    const std::size_t actions = problem_.policy.actions;
    trainer_->forward({.scores = std::span(outputs_).first(shown_.size() * actions)});
    for (std::size_t slot = 0; slot < shown_.size(); ++slot) {
      const auto [row, t] = shown_[slot];
      const auto q = [&, t = t](std::size_t action) {
        return problem_.scales.value_of(outputs_[slot * actions + action], t);
      };
      double value = 0;
      for (std::size_t action = 0; action < actions; ++action) {
        value += problem_.policy.probabilities[row * actions + action] * q(action);
      }
      values_.q_t[slot] = static_cast<float>(q(actions_[row]));
      values_.v_t[slot] = static_cast<float>(value);
    }
  }

  /// For the pieces that were shown after the probes. Returns the slots that have one.
  std::vector<std::uint32_t> set_targets(std::span<const Piece> pieces) {
    std::vector<std::uint32_t> slots;
    std::size_t first = 2 * kProbes;
    for (const Piece& piece : pieces) {
      const std::size_t row = problem_.row_of(piece);
      const std::size_t end = first + piece.steps;
      const bool goes_on = problem_.goes_on(piece);
      retrace_targets(rewards_.subspan(row, piece.steps),
                      std::span(problem_.policy.log_k_t).subspan(row, piece.steps),
                      std::span(values_.q_t).subspan(first, piece.steps),
                      std::span(values_.v_t).subspan(first, piece.steps),
                      goes_on ? values_.v_t[end] : 0, problem_.gamma,
                      targets_.subspan(first, piece.steps));
      for (std::size_t slot = first; slot < end; ++slot) {
        targets_[slot] = static_cast<float>(problem_.scales.output_for(targets_[slot]));
        weights_[slot] = problem_.emphasis[shown_[slot].row];
        if (weights_[slot] > 0) slots.push_back(static_cast<std::uint32_t>(slot));
      }
      first = end + (goes_on ? 1 : 0);
    }
    return slots;
  }

  /// One pass. Returns its loss, which is squared: Huber's would fit something short of the mean.
  double regress(std::vector<std::uint32_t> slots, double lr) {
    constexpr TemporalDifferenceLoss kLoss{.huber = TemporalDifferenceLoss::kSquared};
    if (slots.empty()) return 0;
    trainer_->stage(staged_);
    random_.shuffle(std::span(slots));
    const std::size_t parts = std::max<std::size_t>(slots.size() / kFitMinibatch, 1);
    for (std::size_t part = 0; part < parts; ++part) {
      const std::span rows(slots.data() + part * slots.size() / parts,
                           slots.data() + (part + 1) * slots.size() / parts);
      trainer_->apply(trainer_->gradient(kLoss, rows), {.lr = static_cast<float>(lr)});
    }
    const double loss = trainer_->take_metrics().value_loss;
    if (std::isfinite(loss)) return loss;
    throw Error(
        fmt::format("fitted Q evaluation became NaN or infinite; lower estimate.lr (now {})",
                    problem_.settings.lr));
  }

  const Problem& problem_;
  RandomStream random_;
  std::span<const float> rewards_;
  std::span<const std::int32_t> actions_;
  std::size_t round_rows_;
  std::unique_ptr<Trainer> trainer_;

  /// These have a row for each slot.
  std::vector<Shown> shown_;
  Columns staged_;
  std::span<float> inputs_;
  std::span<std::int32_t> staged_actions_;
  std::span<float> targets_;
  std::span<float> weights_;
  std::vector<float> outputs_;
  RowValues values_;
};

}  // namespace

void retrace_targets(std::span<const float> r_t, std::span<const double> log_k_t,
                     std::span<const float> q_t, std::span<const float> v_t, double v_after,
                     double gamma, std::span<float> targets) {
  double rest = v_after;
  for (std::size_t t = r_t.size(); t-- > 0;) {
    const double target = r_t[t] + gamma * rest;
    targets[t] = static_cast<float>(target);
    rest = v_t[t] + (log_k_t[t] >= 0 ? 1 : std::exp(log_k_t[t])) * (target - q_t[t]);
  }
}

std::vector<float> emphasis_of(std::span<const EpisodeSpan> episodes,
                               std::span<const double> log_k_t, double gamma) {
  std::vector<float> emphasis(log_k_t.size());
  double sum = 0;
  double rows = 0;
  for (const auto& [begin, end] : episodes) {
    double last = 0;
    for (std::size_t row = begin; row < end; ++row) {
      last = std::min(limited_weight(log_k_t[row]) * (1 + gamma * last), kMaxEmphasis);
      emphasis[row] = static_cast<float>(last);
      sum += last;
      rows += last > 0 ? 1 : 0;
    }
  }
  for (float& weight : emphasis) weight = weight > 0 ? static_cast<float>(weight * rows / sum) : 0;
  return emphasis;
}

FittedQ fit_q(const LoggedEpisodes& episodes, const JudgedPolicy& policy, double gamma,
              const EstimateSettings& settings, std::uint64_t seed, const std::stop_token& stop) {
  const QScales scales(episodes, gamma);
  const Problem problem{episodes,
                        policy,
                        scales,
                        gamma,
                        settings,
                        stop,
                        policy.is_continuous()
                            ? std::vector(policy.log_k_t.size(), 1.0F)
                            : emphasis_of(episodes.spans(), policy.log_k_t, gamma),
                        filter_of_actions(policy)};
  std::vector<std::size_t> order(episodes.spans().size());
  std::iota(order.begin(), order.end(), 0);
  RandomStream(derive_key(seed, Purpose::shuffle)).shuffle(std::span(order));
  const std::array halves{pieces_of(episodes, std::span(order).first(order.size() / 2)),
                          pieces_of(episodes, std::span(order).subspan(order.size() / 2))};
  FittedQ fit;
  fit.values.q_t.resize(policy.log_k_t.size());
  fit.values.v_t.resize(policy.log_k_t.size());
  for (std::size_t half = 0; half < halves.size(); ++half) {
    if (halves[half].empty()) continue;
    const std::vector<Piece>& other = halves[1 - half];
    ValueNetwork network(problem, derive_key(seed, Purpose::weights, half));
    network.learn(other.empty() ? halves[half] : other, fit);
    network.predict(halves[half], fit.values);
  }
  return fit;
}

}  // namespace rollq
