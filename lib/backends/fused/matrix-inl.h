// Matrix products.

/// A block of the result stays in registers: 24 of 32, or 12 of 16.
constexpr std::size_t kBlockRows = 6;
constexpr std::size_t kBlockVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;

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
    const Vector grad = Function::backward(load(unit), sums[r][v]);
    store(grad, unit);
    totals[v] = hn::Add(r == 0 ? load(unit_sums + v * kLanes) : totals[v], grad);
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

template <std::size_t Rows, std::size_t Vectors>
HWY_INLINE void start_block(const Product& p, Vector (&sums)[Rows][Vectors], std::size_t row,
                            std::size_t column) {
  if (p.start.data == nullptr) {
    ROLLQ_FOR_BLOCK sums[r][v] = zeros();
  } else {
    const ConstMatrix start = p.start.from(row, column);
    ROLLQ_FOR_BLOCK sums[r][v] = load(start.row(r) + v * kLanes);
  }
}

/// As a call of its own, each block has all the general registers for its rows' addresses.
template <std::size_t Rows, std::size_t Vectors>
HWY_NOINLINE void multiply_block(const Product& p, std::size_t row, std::size_t column) {
  Vector sums[Rows][Vectors];
  start_block(p, sums, row, column);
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

template <std::size_t Vectors>
HWY_INLINE void multiply_columns(const Product& p, std::size_t column,
                                 std::span<const float> ahead) {
  std::size_t row = 0;
  // A few lines for each block, since the processor can have only so many under way.
  const std::size_t share = ahead.empty() ? 0 : whole_lines(ahead.size() * kBlockRows / p.rows);
  for (std::size_t fetched = 0; row + kBlockRows <= p.rows; row += kBlockRows) {
    for (const std::size_t end = std::min(fetched + share, ahead.size()); fetched < end;
         fetched += kLine) {
      __builtin_prefetch(&ahead[fetched], 0, 2);
    }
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

inline void multiply_dense(const Product& p) {
  const std::size_t vectors = divide_up(p.columns, kLanes);
  std::size_t v = 0;
  for (; v + kBlockVectors <= vectors; v += kBlockVectors) {
    multiply_columns<kBlockVectors>(p, v * kLanes, v == 0 ? p.ahead : std::span<const float>());
  }
  for (; v + 2 <= vectors; v += 2) multiply_columns<2>(p, v * kLanes, {});
  if (v < vectors) multiply_columns<1>(p, v * kLanes, {});
  if (p.finish != Finish::activate) return;

  if (p.activation == Activation::tanh) activate<Tanh>(p.out, p.rows, p.columns);
  if (p.activation == Activation::elu) activate<Elu>(p.out, p.rows, p.columns);
  // An infinite input times the zero weights of the padding has left NaN there.
  for (std::size_t r = 0; p.columns % kLanes != 0 && r < p.rows; ++r) {
    float* last = p.out.row(r) + (vectors - 1) * kLanes;
    store(keep_first(p.columns % kLanes, load(last)), last);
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
  for (const Vector& sum : sums) opaque = hn::GetLane(hn::SumOfLanes(kTag, sum));
  return 2.0 * kLanes * kChains * static_cast<double>(rounds);
}
