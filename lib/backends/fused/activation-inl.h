// Activations and their derivatives, which are all functions of the activation's own result.

struct Tanh {
  /// A ratio of polynomials fitted to 4e-7 of tanh on [0, 9], beyond which it rounds to 1.
  static HWY_INLINE Vector value(Vector x) {
    const Vector square = hn::Mul(x, x);
    const Vector above = polynomial(square, 1, 0.128414476F, 0.00286102649F, 1.04761634e-05F);
    const Vector below =
        polynomial(square, 1, 0.461745885F, 0.0234458851F, 0.000226051623F, 2.16026669e-07F);
    return hn::IfThenElse(hn::Gt(square, splat(81)), hn::CopySignToAbs(splat(1), x),
                          hn::Div(hn::Mul(x, above), below));
  }
  static HWY_INLINE Vector backward(Vector y, Vector grad) {
    return hn::Mul(grad, hn::NegMulAdd(y, y, splat(1)));
  }
};

struct Relu {
  static HWY_INLINE Vector value(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, zeros()), x); }
  static HWY_INLINE Vector backward(Vector y, Vector grad) {
    return hn::IfThenZeroElse(hn::Le(y, zeros()), grad);
  }
};

struct Elu {
  static HWY_INLINE Vector value(Vector x) {
    const Vector lowest = splat(kLowestExponent);
    const SplitExp parts = split_exp(hn::IfThenElse(hn::Lt(x, lowest), lowest, x));
    const Vector below = hn::MulAdd(parts.power, parts.excess, hn::Sub(parts.power, splat(1)));
    return hn::IfThenElse(hn::Lt(x, zeros()), below, x);
  }
  static HWY_INLINE Vector backward(Vector y, Vector grad) {
    return hn::IfThenElse(hn::Gt(y, zeros()), grad, hn::MulAdd(y, grad, grad));
  }
};

template <class Function>
HWY_NOINLINE void activate(Matrix units, std::size_t rows, std::size_t width) {
  // Rows with no gap between them are one long row.
  if (width == units.stride) width *= std::exchange(rows, 1);
  for (std::size_t r = 0; r < rows; ++r) {
    float* row = units.row(r);
#pragma GCC unroll 2
    for (std::size_t c = 0; c < width; c += kLanes) store(Function::value(load(row + c)), row + c);
  }
}

inline void activate_panel(Activation activation, Matrix sums, std::size_t rows) {
  if (activation == Activation::tanh) return activate<Tanh>(sums, rows, kPanel);
  if (activation == Activation::relu) return activate<Relu>(sums, rows, kPanel);
  activate<Elu>(sums, rows, kPanel);
}

template <class Function>
void backward(ConstMatrix sums, std::size_t rows, Matrix units, float* unit_sums) {
  Vector totals[kPanel / kLanes];
  for (std::size_t c = 0; c < kPanel; c += kLanes) totals[c / kLanes] = load(unit_sums + c);
  for (std::size_t r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (std::size_t c = 0; c < kPanel; c += kLanes) {
      const Vector grad = Function::backward(load(units.row(r) + c), load(sums.row(r) + c));
      store(grad, units.row(r) + c);
      totals[c / kLanes] = hn::Add(totals[c / kLanes], grad);
    }
  }
  for (std::size_t c = 0; c < kPanel; c += kLanes) store(totals[c / kLanes], unit_sums + c);
}

inline void backward_panel(Activation activation, ConstMatrix sums, std::size_t rows, Matrix units,
                           float* unit_sums) {
  if (activation == Activation::tanh) return backward<Tanh>(sums, rows, units, unit_sums);
  if (activation == Activation::relu) return backward<Relu>(sums, rows, units, unit_sums);
  backward<Elu>(sums, rows, units, unit_sums);
}
