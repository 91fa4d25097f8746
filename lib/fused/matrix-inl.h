// Matrix products.

/// A block of the result stays in registers: 24 of 32, or 12 of 16.
constexpr std::size_t kBlockRows = 6;
constexpr std::size_t kBlockVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// A panel of `right` this deep stays in the first cache, and this many rows of `left` in the
/// second.
constexpr std::size_t kPanelDepth = 128;
constexpr std::size_t kPanelRows = 48 * kBlockRows;
constexpr std::size_t kPanelColumns = kBlockVectors * kLanes;

/// Rows this far apart crowd each other out of the first cache, and no processor fetches them
/// ahead. So they are copied side by side, where enough work will follow.
constexpr std::size_t kWideRow = 8 * kLine;
constexpr std::size_t kWorthPacking = 32;

/// A loop over the rows r and vectors v of a block, unrolled so that the block can stay in
/// registers.
#define ROLLQ_FOR_BLOCK                                          \
  _Pragma("GCC unroll 8") for (std::size_t r = 0; r < Rows; ++r) \
      _Pragma("GCC unroll 8") for (std::size_t v = 0; v < Vectors; ++v)

template <class Function, std::size_t Rows, std::size_t Vectors>
HWY_INLINE void finish_backward(Vector (&sums)[Rows][Vectors], Matrix units, float* unit_sums) {
  Vector totals[Vectors];
  ROLLQ_FOR_BLOCK {
    float* unit = units.row(r) + v * kLanes;
    const Vector slope = Function::backward(load(unit), sums[r][v]);
    store(slope, unit);
    totals[v] = hn::Add(r == 0 ? load(unit_sums + v * kLanes) : totals[v], slope);
    if (r == Rows - 1) store(totals[v], unit_sums + v * kLanes);
  }
}

/// Of the other activations, unrolled copies would cost more than a second pass does.
template <std::size_t Rows, std::size_t Vectors>
HWY_INLINE void finish_block(const Product& p, Vector (&sums)[Rows][Vectors], std::size_t row,
                             std::size_t column) {
  if (p.finish == Finish::backward) {
    const Matrix units = p.units.from(row, column);
    float* unit_sums = p.unit_sums + column;
    if (p.activation == Activation::tanh) return finish_backward<Tanh>(sums, units, unit_sums);
    if (p.activation == Activation::relu) return finish_backward<Relu>(sums, units, unit_sums);
    return finish_backward<Elu>(sums, units, unit_sums);
  }
  const Matrix out = p.out.from(row, column);
  if (p.finish == Finish::activate && p.activation == Activation::relu) {
    ROLLQ_FOR_BLOCK store(Relu::value(sums[r][v]), out.row(r) + v * kLanes);
  } else {
    ROLLQ_FOR_BLOCK store(sums[r][v], out.row(r) + v * kLanes);
  }
}

/// As a call of its own, each block has all the general registers for its rows' addresses.
template <std::size_t Rows, std::size_t Vectors>
HWY_NOINLINE void multiply_block(const Product& p, std::size_t row, std::size_t column) {
  Vector sums[Rows][Vectors];
  if (p.start.data == nullptr) {
    ROLLQ_FOR_BLOCK sums[r][v] = zeros();
  } else {
    const ConstMatrix start = p.start.from(row, column);
    ROLLQ_FOR_BLOCK sums[r][v] = load(start.row(r) + v * kLanes);
  }

  const float* left = p.left + row * p.left_row_step;
  const float* right = p.right.data + column;
  const float* const end = right + p.depth * p.right.stride;
  do {
    ROLLQ_FOR_BLOCK {
      sums[r][v] =
          hn::MulAdd(splat(left[r * p.left_row_step]), load(right + v * kLanes), sums[r][v]);
    }
    left += p.left_depth_step;
    right += p.right.stride;
  } while (right != end);
  finish_block(p, sums, row, column);
}

#undef ROLLQ_FOR_BLOCK

/// From `row` on.
template <std::size_t Vectors>
HWY_INLINE void multiply_panel(const Product& p, std::size_t column, std::size_t row = 0) {
  for (; row + kBlockRows <= p.rows; row += kBlockRows) {
    multiply_block<kBlockRows, Vectors>(p, row, column);
  }
  if (row + 4 <= p.rows) {
    multiply_block<4, Vectors>(p, row, column);
    row += 4;
  }
  if (row + 2 <= p.rows) {
    multiply_block<2, Vectors>(p, row, column);
    row += 2;
  }
  if (row < p.rows) multiply_block<1, Vectors>(p, row, column);
}

/// Asks the second cache for one panel's part of these rows.
HWY_INLINE void fetch_ahead(ConstMatrix from, std::size_t rows) {
  for (std::size_t r = 0; r < rows; ++r) {
    for (std::size_t c = 0; c < kPanelColumns; c += kLine)
      __builtin_prefetch(from.row(r) + c, 0, 2);
  }
}

inline HWY_NOINLINE void multiply_wide_panel(const Product& whole, std::size_t column) {
  alignas(kLineBytes) float packed[kPanelDepth][kPanelColumns];
  for (std::size_t k = 0; k < whole.depth; ++k) {
    for (std::size_t c = 0; c < kPanelColumns; c += kLanes) {
      store(load(whole.right.row(k) + column + c), &packed[k][c]);
    }
  }
  Product p = whole;
  p.right = {packed[0], kPanelColumns};
  if (p.start.data != nullptr) p.start = whole.start.from(0, column);
  p.out = whole.out.from(0, column);
  if (p.finish == Finish::backward) {
    p.units = whole.units.from(0, column);
    p.unit_sums += column;
  }

  const bool has_next_panel = column + 2 * kPanelColumns <= whole.columns;
  const std::size_t depth_share = whole.depth / (p.rows / kBlockRows);
  std::size_t row = 0;
  for (std::size_t k = 0; row + 2 * kBlockRows <= p.rows; row += kBlockRows, k += depth_share) {
    fetch_ahead(p.out.from(row + kBlockRows, 0), kBlockRows);
    if (p.finish == Finish::backward) fetch_ahead(p.units.from(row, 0), kBlockRows);
    if (has_next_panel) fetch_ahead(whole.right.from(k, column + kPanelColumns), depth_share);
    multiply_block<kBlockRows, kBlockVectors>(p, row, 0);
  }
  multiply_panel<kBlockVectors>(p, 0, row);
}

inline bool is_worth_packing(const Product& p, std::size_t step) {
  return step > kWideRow && std::min({p.rows, p.depth, p.columns}) >= kWorthPacking;
}

inline void multiply_panels(const Product& p) {
  const std::size_t vectors = divide_up(p.columns, kLanes);
  const bool is_wide = is_worth_packing(p, p.right.stride);
  std::size_t v = 0;
  for (; v + kBlockVectors <= vectors; v += kBlockVectors) {
    is_wide ? multiply_wide_panel(p, v * kLanes) : multiply_panel<kBlockVectors>(p, v * kLanes);
  }
  for (; v + 2 <= vectors; v += 2) multiply_panel<2>(p, v * kLanes);
  if (v < vectors) multiply_panel<1>(p, v * kLanes);
  if (p.finish != Finish::activate) return;

  if (p.activation == Activation::tanh) activate<Tanh>(p.out, p.rows, p.columns);
  if (p.activation == Activation::elu) activate<Elu>(p.out, p.rows, p.columns);
  // An infinite input times the zero weights of the padding has left NaN there.
  for (std::size_t r = 0; p.columns % kLanes != 0 && r < p.rows; ++r) {
    float* last = p.out.row(r) + (vectors - 1) * kLanes;
    store(keep_first(p.columns % kLanes, load(last)), last);
  }
}

/// For a `left` whose rows run down the columns of a wide matrix.
inline HWY_NOINLINE void multiply_turned(Product p) {
  alignas(kLineBytes) float turned[kPanelRows][stride_for(kPanelDepth)];
  const Matrix left{turned[0], stride_for(kPanelDepth)};
  transpose({p.left, p.left_depth_step}, p.depth, p.rows, left);
  p.left = left.data;
  p.left_row_step = left.stride;
  p.left_depth_step = 1;
  multiply_panels(p);
}

inline void multiply_part(const Product& p) {
  const bool turns = p.left_row_step == 1 && is_worth_packing(p, p.left_depth_step);
  turns ? multiply_turned(p) : multiply_panels(p);
}

inline void multiply(const Product& whole) {
  if (whole.rows <= kPanelRows && whole.depth <= kPanelDepth) return multiply_part(whole);
  for (std::size_t row = 0; row < whole.rows; row += kPanelRows) {
    Product part = whole;
    part.rows = std::min(kPanelRows, whole.rows - row);
    part.out = whole.out.from(row, 0);
    part.start = whole.start.from(row, 0);
    part.units = whole.units.from(row, 0);
    for (std::size_t k = 0; k < whole.depth; k += kPanelDepth) {
      part.depth = std::min(kPanelDepth, whole.depth - k);
      part.left = whole.left + row * whole.left_row_step + k * whole.left_depth_step;
      part.right = whole.right.from(k, 0);
      part.finish = k + part.depth == whole.depth ? whole.finish : Finish::store;
      multiply_part(part);
      part.start = part.out;
    }
  }
}

inline double saturate(std::size_t rounds) {
  constexpr std::size_t kChains = kBlockRows * kBlockVectors;
  volatile float opaque = 0.5F;
  const Vector factor = splat(opaque);
  Vector sums[kChains];
#pragma GCC unroll 24
  for (Vector& sum : sums) sum = splat(opaque);
  for (std::size_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
#pragma GCC unroll 24
  for (const Vector& sum : sums) opaque = sum_of(sum);
  return 2.0 * kLanes * kChains * static_cast<double>(rounds);
}
