// Distributions over actions: from a network's outputs to scores, and derivatives back again.

/// `values` where the sample chose `output`, and zero elsewhere.
HWY_INLINE Vector where_chosen(const std::int32_t* choices, std::size_t output, Vector values) {
  const IndexTag tag;
  const auto chosen =
      hn::Eq(hn::Load(tag, choices), hn::Set(tag, static_cast<std::int32_t>(output)));
  return hn::IfThenElseZero(hn::RebindMask(kTag, chosen), values);
}

inline void score_categorical(const HeadTile& tile, const std::int32_t* choices,
                              const Scores& out) {
  for (std::size_t s = 0; s < tile.samples; s += kLanes) {
    const Matrix logits = tile.values.from(0, s);
    // A NaN that Max drops comes back in the total.
    Vector largest = load(logits.row(0));
    for (std::size_t o = 1; o < tile.outputs; ++o) largest = hn::Max(largest, load(logits.row(o)));

    Vector total = zeros();
    Vector weighted = zeros();
    for (std::size_t o = 0; o < tile.outputs; ++o) {
      const Vector shifted = hn::Sub(load(logits.row(o)), largest);
      const Vector odds = exp_of(shifted);
      total = hn::Add(total, odds);
      weighted = hn::MulAdd(odds, shifted, weighted);
    }
    const Vector log_total = log_of(total);

    Vector chosen = zeros();
    for (std::size_t o = 0; o < tile.outputs; ++o) {
      const Vector log_prob = hn::Sub(hn::Sub(load(logits.row(o)), largest), log_total);
      store(log_prob, logits.row(o));
      chosen = hn::Add(chosen, where_chosen(choices + s, o, log_prob));
    }
    store(chosen, out.log_prob + s);
    store(hn::Sub(log_total, hn::Div(weighted, total)), out.entropy + s);
  }
}

/// By logit o, log p[a] has the derivative [o = a] - p[o], and the entropy H has -p[o] (log p[o] +
/// H).
inline void categorical_backward(const HeadTile& tile, const std::int32_t* choices,
                                 const float* entropy, const ScoreGrads& grads) {
  for (std::size_t o = 0; o < tile.outputs; ++o) {
    float* row = tile.values.row(o);
    for (std::size_t s = 0; s < tile.samples; s += kLanes) {
      const Vector log_prob = load(row + s);
      const Vector grad = load(grads.log_prob + s);
      const Vector shared =
          hn::MulAdd(splat(grads.entropy), hn::Add(log_prob, load(entropy + s)), grad);
      store(hn::NegMulAdd(exp_of(log_prob), shared, where_chosen(choices + s, o, grad)), row + s);
    }
  }
}

inline void score_gaussian(const HeadTile& tile, const float* log_std, const Scores& out) {
  constexpr float kHalfLogTwoPi = 0.918938533F;
  float log_normalizer = 0;
  for (std::size_t o = 0; o < tile.outputs; ++o) log_normalizer += log_std[o] + kHalfLogTwoPi;
  for (std::size_t s = 0; s < tile.samples; s += kLanes) {
    store(splat(-log_normalizer), out.log_prob + s);
    store(splat(log_normalizer + 0.5F * static_cast<float>(tile.outputs)), out.entropy + s);
  }
  for (std::size_t o = 0; o < tile.outputs; ++o) {
    const Vector precision = splat(portable::exp(-log_std[o]));
    float* row = tile.values.row(o);
    for (std::size_t s = 0; s < tile.samples; s += kLanes) {
      const Vector noise = hn::Mul(load(row + s), precision);
      store(noise, row + s);
      store(hn::MulAdd(hn::Mul(noise, splat(-0.5F)), noise, load(out.log_prob + s)),
            out.log_prob + s);
    }
  }
}

/// With z = (action - mean) / std, log p has the derivatives z / std by the mean and z^2 - 1 by
/// log_std. The entropy has 1 by log_std.
inline void gaussian_backward(const HeadTile& tile, const float* log_std, const ScoreGrads& grads,
                              float* log_std_gradient) {
  for (std::size_t o = 0; o < tile.outputs; ++o) {
    const Vector precision = splat(portable::exp(-log_std[o]));
    float* row = tile.values.row(o);
    LineSum sum;
    for (std::size_t s = 0; s < tile.samples; s += kLanes) {
      const Vector noise = load(row + s);
      const Vector grad = load(grads.log_prob + s);
      store(hn::Mul(grad, hn::Mul(noise, precision)), row + s);
      const Vector by_log_std = hn::Mul(grad, hn::MulSub(noise, noise, splat(1)));
      sum.add(s, keep_first(tile.samples - s, by_log_std));
    }
    log_std_gradient[o] += sum.total() + grads.entropy * static_cast<float>(tile.samples);
  }
}
