// Passes over all of a model's parameters.

inline float add_parts(Matrix parts, std::size_t count, std::size_t size) {
  LineSum squares;
  for (std::size_t line = 0; line < size; line += kLine) {
    // Unrolled, each partial sum stays in a register.
#pragma GCC unroll 4
    for (std::size_t lane = 0; lane < kLine; lane += kLanes) {
      const Matrix values = parts.from(0, line + lane);
      Vector sum = load(values.data);
      for (std::size_t part = 1; part < count; ++part) sum = hn::Add(sum, load(values.row(part)));
      store(sum, values.data);
      squares.add_squares(lane, sum);
    }
  }
  return squares.total();
}

/// The moments of an unused weight would decay into subnormal numbers, which are slow.
HWY_INLINE Vector drop_tiny(Vector x) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(x), splat(1e-32F)), x);
}

inline void adam(const AdamFactors& given, const AdamArrays& arrays, std::size_t size) {
  // Copies, which the stores below cannot be taken to change.
  const AdamFactors factors = given;
  const auto [weights, means, mean_squares, gradients] = arrays;
  for (std::size_t i = 0; i < size; i += kLanes) {
    const Vector gradient = hn::Mul(load(gradients + i), splat(factors.gradient_scale));
    const Vector before = load(means + i);
    const Vector mean =
        drop_tiny(hn::MulAdd(hn::Sub(gradient, before), splat(1 - factors.beta1), before));
    const Vector mean_square =
        drop_tiny(hn::MulAdd(hn::Mul(gradient, splat(1 - factors.beta2)), gradient,
                             hn::Mul(load(mean_squares + i), splat(factors.beta2))));
    const Vector scale =
        hn::MulAdd(hn::Sqrt(mean_square), splat(factors.root_scale), splat(factors.epsilon));
    store(mean, means + i);
    store(mean_square, mean_squares + i);
    store(hn::NegMulAdd(splat(factors.step_size), hn::Div(mean, scale), load(weights + i)),
          weights + i);
  }
}

inline void blend(const float* from, float share, float* to, std::size_t size) {
  for (std::size_t i = 0; i < size; i += kLanes) {
    const Vector before = load(to + i);
    store(hn::MulAdd(hn::Sub(load(from + i), before), splat(share), before), to + i);
  }
}
