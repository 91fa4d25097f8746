// Losses of one number for each sample, with their derivatives.

struct Objective {
  Vector value;
  /// By the log-probability.
  Vector grad;
};

/// Schulman et al. 2017, equation 7. NaN fails each comparison, and so reaches both results.
HWY_INLINE Objective clipped_objective(Vector ratio, Vector advantage, float clip) {
  const Vector low = splat(1 - clip);
  const Vector high = splat(1 + clip);
  const Vector clamped =
      hn::IfThenElse(hn::Lt(ratio, low), low, hn::IfThenElse(hn::Gt(ratio, high), high, ratio));
  const Vector unbounded = hn::Mul(ratio, advantage);
  const Vector bounded = hn::Mul(clamped, advantage);
  const auto binds = hn::Lt(bounded, unbounded);
  return {hn::IfThenElse(binds, bounded, unbounded), hn::IfThenZeroElse(binds, unbounded)};
}

inline void policy_objective(const PolicyGradientLoss& loss, const ObjectiveTerms& terms,
                             const Scores& scores, std::size_t samples, float scale,
                             LossStatistics& sums) {
  LineSum gain;
  LineSum entropy;
  LineSum kl;
  LineSum clipped;
  for (std::size_t s = 0; s < samples; s += kLanes) {
    const Vector log_prob = load(scores.log_prob + s);
    const Vector advantage = load(terms.advantage + s);
    const Vector weight = load(terms.weight + s);
    const Vector log_ratio = hn::Sub(log_prob, load(terms.proximal_log_prob + s));
    const Vector ratio = exp_of(log_ratio);
    const Objective objective = loss.objective == PolicyGradientLoss::Objective::clipped
                                    ? clipped_objective(ratio, advantage, loss.clip)
                                    : Objective{hn::Mul(log_prob, advantage), advantage};
    store(hn::Mul(hn::Mul(weight, splat(-scale)), objective.grad), scores.log_prob + s);

    const std::size_t left = samples - s;
    const Vector change = hn::Sub(ratio, splat(1));
    const Vector beyond = hn::IfThenElseZero(hn::Gt(hn::Abs(change), splat(loss.clip)), splat(1));
    gain.add(s, keep_first(left, hn::Mul(weight, objective.value)));
    entropy.add(s, keep_first(left, load(scores.entropy + s)));
    kl.add(s, keep_first(left, hn::Sub(change, log_ratio)));
    clipped.add(s, keep_first(left, beyond));
  }
  sums.policy_loss -= gain.total();
  sums.entropy += entropy.total();
  sums.kl += kl.total();
  sums.clip_fraction += clipped.total();
}

inline float squared_error(float* values, const float* targets, std::size_t samples, float scale) {
  LineSum sum;
  for (std::size_t s = 0; s < samples; s += kLanes) {
    const Vector error = keep_first(samples - s, hn::Sub(load(values + s), load(targets + s)));
    store(hn::Mul(error, splat(2 * scale)), values + s);
    sum.add_squares(s, error);
  }
  return sum.total();
}
