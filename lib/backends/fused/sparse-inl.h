// Products that skip the zeros of their left factor. The other terms are added in the same order,
// so finite factors give the bits of a whole product.

constexpr std::size_t kPanelVectors = kPanel / kLanes;

/// Such a product keeps a row of a panel in registers, and loads a vector for each multiply-add.
/// Eight sums keep both multipliers busy, four only one, and sixteen do not fit.
constexpr float kSparseBelow = kLanes == 8 ? 0.7F : (kLanes == 16 ? 0.35F : 0);

inline std::size_t find_nonzeros(ConstMatrix panel, std::size_t rows, std::size_t columns,
                                 std::uint64_t* nonzeros) {
  const std::uint64_t within = ~std::uint64_t{0} >> (kPanel - columns);
  std::size_t count = 0;
  for (std::size_t r = 0; r < rows; ++r) {
    std::uint64_t zero = 0;
#pragma GCC unroll 8
    for (std::size_t c = 0; c < kPanel; c += kLanes) {
      if (c >= columns) break;
      std::array<std::uint8_t, sizeof(std::uint64_t)> bits{};
      hn::StoreMaskBits(kTag, hn::Eq(load(panel.row(r) + c), zeros()), bits.data());
      // Reading more bytes than were just stored would stall the processor.
      zero |= (kLanes > 8 ? std::uint64_t{bits[1]} << 8 | bits[0] : bits[0]) << c;
    }
    nonzeros[r] = ~zero & within;
    count += hwy::PopCount(nonzeros[r]);
  }
  return count;
}

/// `Step` is the product's left_depth_step.
template <std::size_t Step>
HWY_NOINLINE void multiply_sparse(const Product& given) {
  // This is a copy, which the stores below cannot be taken to change.
  const Product p = given;
  for (std::size_t row = 0; row < p.rows; ++row) {
    if (row * kPanel < p.ahead.size()) {
#pragma GCC unroll 4
      for (std::size_t c = 0; c < kPanel; c += kLine)
        __builtin_prefetch(p.ahead.data() + row * kPanel + c, 0, 2);
    }
    Vector sums[1][kPanelVectors];
    start_block(p, sums, row, 0);
    const float* left = p.left + row * p.left_row_step;
    for (std::uint64_t rest = p.nonzeros[row]; rest != 0; rest &= rest - 1) {
      const std::size_t k = hwy::Num0BitsBelowLS1Bit_Nonzero64(rest);
      const Vector factor = splat(left[k * Step]);
      const float* right = p.right.data + k * kPanel;
#pragma GCC unroll 8
      for (std::size_t v = 0; v < kPanelVectors; ++v) {
        sums[0][v] = hn::MulAdd(factor, load(right + v * kLanes), sums[0][v]);
      }
    }
    finish_block(p, sums, row, 0);
  }
}

inline void multiply(const Product& p) {
  if constexpr (kSparseBelow > 0) {
    if (p.nonzeros != nullptr && p.columns == kPanel) {
      return p.left_depth_step == 1 ? multiply_sparse<1>(p) : multiply_sparse<kPanel>(p);
    }
  }
  multiply_dense(p);
}
