// What moves numbers between lanes: dot products along rows, and transposition.

/// The even and the odd lanes of two vectors laid end to end.
struct Unzipped {
  Vector even;
  Vector odd;
};

HWY_INLINE Unzipped unzip(Vector low, Vector high) {
#if HWY_TARGET == HWY_SCALAR
  return {low, high};
#else
  return {hn::ConcatEven(kTag, high, low), hn::ConcatOdd(kTag, high, low)};
#endif
}

/// As dot_rows, but takes from each line only the vector that starts at `lane`.
template <std::size_t Rows>
HWY_INLINE Vector dot_lanes(const ConstPanels& in, std::size_t first, const ConstPanels& weights,
                            std::size_t output, std::size_t lane) {
  Vector sums[Rows];
#pragma GCC unroll 16
  for (Vector& sum : sums) sum = zeros();
  for (std::size_t panel = 0; panel < in.columns; panel += kPanel) {
    const ConstMatrix rows = in.from(first, panel);
    const float* factors = weights.from(output, panel).data;
    for (std::size_t c = lane; c < std::min(kPanel, in.columns - panel); c += kLine) {
      const Vector factor = load(factors + c);
#pragma GCC unroll 16
      for (std::size_t r = 0; r < Rows; ++r) {
        sums[r] = hn::MulAdd(load(rows.row(r) + c), factor, sums[r]);
      }
    }
  }
#pragma GCC unroll 4
  for (std::size_t summed = 2; summed <= kLanes; summed *= 2) {
    const std::size_t pairs = divide_up(Rows, summed);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < pairs; ++i) {
      const Unzipped halves = unzip(sums[2 * i], summed <= Rows ? sums[2 * i + 1] : zeros());
      sums[i] = hn::Add(halves.even, halves.odd);
    }
  }
  return sums[0];
}

/// Lane i holds the dot product of row `first` + i and one of `weights`. Column c goes to partial
/// sum c mod kLine, and then neighbours are added in pairs until one sum is left. That order is the
/// same for all i, for any number of Rows, and for any width of vector.
template <std::size_t Rows>
HWY_INLINE Vector dot_rows(const ConstPanels& in, std::size_t first, const ConstPanels& weights,
                           std::size_t output) {
  Vector sums[kLine / kLanes];
#pragma GCC unroll 1
  for (std::size_t lane = 0; lane < kLine; lane += kLanes) {
    sums[lane / kLanes] = dot_lanes<Rows>(in, first, weights, output, lane);
  }
  for (std::size_t pairs = kLine / kLanes / 2; pairs > 0; pairs /= 2) {
    for (std::size_t i = 0; i < pairs; ++i) sums[i] = hn::Add(sums[2 * i], sums[2 * i + 1]);
  }
  return sums[0];
}

inline void project(const ConstPanels& in, const ConstPanels& weights, const float* bias,
                    const HeadTile& out) {
  constexpr std::size_t kFew = std::clamp<std::size_t>(kLanes / 2, 1, 4);
  for (std::size_t s = 0; s < out.samples; s += kLanes) {
    for (std::size_t o = 0; o < out.outputs; ++o) {
      const Vector dots = out.samples - s <= kFew ? dot_rows<kFew>(in, s, weights, o)
                                                  : dot_rows<kLanes>(in, s, weights, o);
      store(hn::Add(dots, splat(bias[o])), out.values.row(o) + s);
    }
  }
}

inline void add_output_sums(const HeadTile& tile, float* sums) {
  for (std::size_t o = 0; o < tile.outputs; ++o) {
    LineSum sum;
    for (std::size_t s = 0; s < tile.samples; s += kLanes) {
      sum.add(s, keep_first(tile.samples - s, load(tile.values.row(o) + s)));
    }
    sums[o] += sum.total();
  }
}

/// Unzipping moves the lowest bit of an element's index to the top, so log2(kLanes) rounds of it
/// swap row and column.
HWY_INLINE void transpose_square(ConstMatrix from, Matrix to) {
  Vector rows[kLanes];
#pragma GCC unroll 16
  for (std::size_t r = 0; r < kLanes; ++r) rows[r] = hn::LoadU(kTag, from.row(r));
#pragma GCC unroll 4
  for (std::size_t round = 1; round < kLanes; round *= 2) {
    Vector next[kLanes];
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kLanes / 2; ++i) {
      const Unzipped halves = unzip(rows[2 * i], rows[2 * i + 1]);
      next[i] = halves.even;
      next[i + kLanes / 2] = halves.odd;
    }
#pragma GCC unroll 16
    for (std::size_t r = 0; r < kLanes; ++r) rows[r] = next[r];
  }
#pragma GCC unroll 16
  for (std::size_t r = 0; r < kLanes; ++r) hn::StoreU(rows[r], kTag, to.row(r));
}

inline void transpose(ConstMatrix from, std::size_t rows, std::size_t columns, Matrix to) {
  const std::size_t square_rows = rows - rows % kLanes;
  const std::size_t square_columns = columns - columns % kLanes;
  for (std::size_t r = 0; r < square_rows; r += kLanes) {
    for (std::size_t c = 0; c < square_columns; c += kLanes) {
      transpose_square(from.from(r, c), to.from(c, r));
    }
  }
  for (std::size_t r = 0; r < rows; ++r) {
    for (std::size_t c = r < square_rows ? square_columns : 0; c < columns; ++c) {
      to.row(c)[r] = from.row(r)[c];
    }
  }
}
