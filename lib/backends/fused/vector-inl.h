// What all kernels share. Like every *-inl.h here, this is a part of kernels.cpp, which includes it
// once for each instruction set, inside that set's namespace.
//
// Every instruction set must give the same bits. So kernels use only operations whose results
// IEEE 754 fixes, and add across lanes only as LineSum and dot_rows do. Min and Max treat NaN
// differently on each processor, so kernels compare and select instead.

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
using IndexTag = hn::RebindToSigned<Tag>;

constexpr Tag kTag;
constexpr std::size_t kLanes = hn::MaxLanes(kTag);
static_assert(kLine % kLanes == 0);

HWY_INLINE Vector splat(float value) { return hn::Set(kTag, value); }
HWY_INLINE Vector zeros() { return hn::Zero(kTag); }
HWY_INLINE Vector load(const float* from) { return hn::Load(kTag, from); }
HWY_INLINE void store(Vector values, float* to) { hn::Store(values, kTag, to); }

/// The sum of a long row. Element i goes to partial sum i mod kLine, however wide a vector is.
class LineSum {
 public:
  HWY_INLINE LineSum() {
    for (Vector& part : parts_) part = zeros();
  }

  /// `first` is the index in the row of the vector's first lane.
  HWY_INLINE void add(std::size_t first, Vector values) {
    part_at(first) = hn::Add(part_at(first), values);
  }
  HWY_INLINE void add_squares(std::size_t first, Vector values) {
    part_at(first) = hn::MulAdd(values, values, part_at(first));
  }

  HWY_INLINE float total() const {
    alignas(kLineBytes) std::array<float, kLine> sums;
    for (std::size_t i = 0; i < kLine; i += kLanes) store(parts_[i / kLanes], &sums[i]);
#pragma GCC unroll 4
    for (std::size_t half = kLine / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) sums[i] += sums[half + i];
    }
    return sums[0];
  }

 private:
  HWY_INLINE Vector& part_at(std::size_t first) { return parts_[first % kLine / kLanes]; }

  Vector parts_[kLine / kLanes];
};

/// Zero in all lanes but the first `count`, which may be more than there are.
HWY_INLINE Vector keep_first(std::size_t count, Vector values) {
  return hn::IfThenElseZero(hn::FirstN(kTag, std::min(count, kLanes)), values);
}

/// The coefficients start with the constant one.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// exp(x) = power * (1 + excess), for x between -87 and 88.
struct SplitExp {
  Vector power;
  Vector excess;
};

HWY_INLINE SplitExp split_exp(Vector x) {
  // Adding this rounds to a whole number, and leaves that as a biased exponent in the low bits.
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vector twos = hn::Sub(rounded, rounder);
  // ln 2 in two parts, of which the first multiplies exactly.
  constexpr float kCoarse = 0.693359375F;
  constexpr auto kFine = static_cast<float>(std::numbers::ln2 - kCoarse);
  const Vector rest = hn::NegMulAdd(twos, splat(kFine), hn::NegMulAdd(twos, splat(kCoarse), x));
  return {hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(IndexTag(), rounded))),
          hn::Mul(rest, polynomial(rest, 1, 0.5F, 0.16666543F, 0.041666282F, 0.0083665871F,
                                   0.00139464519F))};
}

/// Below this exp gives zero, which keeps slow subnormal numbers out of what follows.
constexpr float kLowestExponent = -60;

HWY_INLINE Vector exp_of(Vector x) {
  const SplitExp parts = split_exp(x);
  const Vector value = hn::IfThenZeroElse(hn::Lt(x, splat(kLowestExponent)),
                                          hn::MulAdd(parts.power, parts.excess, parts.power));
  return hn::IfThenElse(hn::Gt(x, splat(88.37F)), splat(std::numeric_limits<float>::infinity()),
                        value);
}

/// For an x that is positive and normal, or NaN. Highway's Log may change with its version.
HWY_INLINE Vector log_of(Vector x) {
  // x = 2^twos * rest, with rest between sqrt(1/2) and sqrt(2).
  const IndexTag tag;
  const auto bits = hn::BitCast(tag, hn::Abs(x));
  const auto least = hn::Set(tag, std::bit_cast<std::int32_t>(std::numbers::sqrt2_v<float> / 2));
  const auto twos = hn::ShiftRight<23>(hn::Sub(bits, least));
  const Vector rest = hn::BitCast(kTag, hn::Sub(bits, hn::ShiftLeft<23>(twos)));
  // log(rest) = 2 atanh(s), by its Taylor series.
  const Vector s = hn::Div(hn::Sub(rest, splat(1)), hn::Add(rest, splat(1)));
  const Vector series = polynomial(hn::Mul(s, s), 2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Vector value =
      hn::MulAdd(hn::ConvertTo(kTag, twos), splat(std::numbers::ln2_v<float>), hn::Mul(s, series));
  // NaN has been read as a large number, and a product with zero brings it back.
  return hn::MulAdd(x, zeros(), value);
}
