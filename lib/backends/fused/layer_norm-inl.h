// Layer normalisation: each row's sums get mean 0 and variance 1.

/// Where the line that starts at `column` lies in a matrix of this shape.
HWY_INLINE std::size_t line_at(const ConstPanels& shape, std::size_t row, std::size_t column) {
  return (column - column % kPanel) * shape.rows + row * shape.stride() + column % kPanel;
}

/// A loop over the vectors of a row: `c` is the column of each, `at` its place in the matrix and
/// `lane` its place in its line. Unrolled, the parts of a LineSum stay in registers.
#define ROLLQ_FOR_ROW(shape, row)                                                         \
  for (std::size_t line = 0; line < (shape).columns; line += kLine)                       \
  _Pragma("GCC unroll 4") for (std::size_t lane = 0; lane < kLine;                        \
                               lane += kLanes) if (const std::size_t c = line + lane,     \
                                                   at = line_at(shape, row, line) + lane; \
                                                   c < (shape).columns)

template <class Function>
void normalize_rows(const NormalizedTile& tile, float* units) {
  const Panels sums = tile.normalized;
  const float share = 1 / static_cast<float>(sums.columns);
  for (std::size_t r = 0; r < tile.rows; ++r) {
    LineSum total;
    ROLLQ_FOR_ROW(sums, r) total.add(lane, load(sums.data + at));
    const Vector mean = splat(total.total() * share);
    LineSum squares;
    ROLLQ_FOR_ROW(sums, r)
    squares.add_squares(lane, keep_first(sums.columns - c, hn::Sub(load(sums.data + at), mean)));
    tile.scales[r] = 1 / std::sqrt(squares.total() * share + kLayerNormEpsilon);
    const Vector scale = splat(tile.scales[r]);
    ROLLQ_FOR_ROW(sums, r) {
      const Vector x =
          keep_first(sums.columns - c, hn::Mul(hn::Sub(load(sums.data + at), mean), scale));
      store(x, sums.data + at);
      store(Function::value(x), units + at);
    }
  }
}

inline void normalize(Activation activation, const NormalizedTile& tile, float* units) {
  if (activation == Activation::tanh) return normalize_rows<Tanh>(tile, units);
  if (activation == Activation::relu) return normalize_rows<Relu>(tile, units);
  normalize_rows<Elu>(tile, units);
}

/// With g the derivatives by the normalised sums x, those by the sums are
/// scale * (g - mean(g) - x * mean(g x)).
inline void normalize_backward(const NormalizedTile& tile, float* grads, float* unit_sums) {
  const Panels x = tile.normalized;
  const float share = 1 / static_cast<float>(x.columns);
  for (std::size_t r = 0; r < tile.rows; ++r) {
    LineSum total;
    LineSum weighted;
    ROLLQ_FOR_ROW(x, r) {
      total.add(lane, load(grads + at));
      weighted.add(lane, hn::Mul(load(grads + at), load(x.data + at)));
    }
    const Vector mean = splat(total.total() * share);
    const Vector weighted_mean = splat(weighted.total() * share);
    const Vector scale = splat(tile.scales[r]);
    ROLLQ_FOR_ROW(x, r) {
      const Vector centred =
          hn::NegMulAdd(load(x.data + at), weighted_mean, hn::Sub(load(grads + at), mean));
      const Vector grad = keep_first(x.columns - c, hn::Mul(centred, scale));
      store(grad, grads + at);
      store(hn::Add(load(unit_sums + c), grad), unit_sums + c);
    }
  }
}

#undef ROLLQ_FOR_ROW
